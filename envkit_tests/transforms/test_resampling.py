"""Resizing and greying in JAX and PyTorch, against the tolerances in docs/pixels.md."""

import functools
import pathlib

import numpy as np
import pytest

from envkit import specs, transforms

pytestmark = pytest.mark.extras
SCENE = pathlib.Path(__file__).parents[2] / "docs/images/dreamer-dmc.png"
DTYPES = ("uint8", "uint16", "int16", "float32", "float64")
SIZES = [
    ((210, 160), (84, 84)),
    ((48, 48), (24, 16)),
    ((30, 21), (70, 63)),
    ((90, 14), (25, 49)),
    ((37, 50), (1, 50)),
    ((1, 1), (3, 4)),
]
OPERATIONS = [
    *((method, dtype) for method in ("area", "bilinear", "nearest") for dtype in DTYPES),
    ("pillow", "uint8"),
    *(("grey", dtype) for dtype in DTYPES if dtype != "int16"),
]


def in_jax(transform, value):
    import jax

    with jax.enable_x64(value.dtype == np.float64):
        return np.asarray(jax.jit(jax.vmap(transform))(value))


def in_torch(transform, value):
    import torch

    result = torch.vmap(transform)(torch.tensor(value)).numpy()
    if value.dtype != np.uint16:
        return result
    # PyTorch holds uint16 as int32.
    assert result.dtype == np.int32 and 0 <= result.min() <= result.max() < 2**16
    return result.astype(np.uint16)


libraries = pytest.mark.parametrize(
    "run", [in_jax, pytest.param(in_torch, marks=pytest.mark.engines)]
)


def build(method, spec, size):
    return transforms.Grayscale(spec) if method == "grey" else transforms.Resize(spec, size, method)


def tolerance(method, dtype):
    if method == "nearest":
        return 0
    if dtype.startswith("float"):
        return 1e-6
    return 2 if (method, dtype) == ("grey", "uint16") else 1


@functools.cache
def pictures(sides, dtype):
    """Noise, black and white noise, a photograph and a rendered scene, over the dtype's range."""
    from matplotlib.cbook import get_sample_data
    from PIL import Image

    noise = np.random.default_rng(0).random((*sides, 3))
    found = [noise, noise.round()]
    for path in (get_sample_data("grace_hopper.jpg", asfileobj=False), SCENE):
        with Image.open(path) as image:
            found.append(np.array(image.convert("RGB").resize(sides[::-1])) / 255)
    if dtype.startswith("float"):
        return np.array(found, dtype)
    ends = np.iinfo(dtype)
    return np.interp(found, (0, 1), (ends.min, ends.max)).round().astype(dtype)


def difference(run, method, value, size):
    transform = build(method, specs.Array(value.shape[1:], value.dtype), size)
    found, expected = run(transform, value), transform(value)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    return np.abs(found.astype(float) - expected).max()


@libraries
@pytest.mark.parametrize(("method", "dtype"), OPERATIONS)
def test_results_are_within_the_stated_tolerance(run, method, dtype):
    for old, new in SIZES[:1] if method == "grey" else SIZES:
        assert difference(run, method, pictures(old, dtype), new) <= tolerance(method, dtype), old


@libraries
@pytest.mark.parametrize(("dtype", "most"), [("uint8", 1), ("float32", 0.002)])
def test_area_keeps_the_slivers_that_opencv_drops(run, dtype, most):
    assert difference(run, "area", pictures((9, 2003), dtype), (5, 1999)) <= most


@libraries
@pytest.mark.parametrize("method", ["area", "bilinear", "grey"])
@pytest.mark.parametrize(("dtype", "level"), [("float32", 0.7), ("uint16", 65535)])
def test_rounding_never_leaves_the_bounds(run, method, dtype, level):
    spec = specs.BoundedArray((3001, 17, 3), dtype, level, level)
    transform = build(method, spec, (2, 5))
    specs.validate(transform.spec, run(transform, spec.generate_value()[None])[0])


@libraries
@pytest.mark.parametrize("odd", [np.inf, np.nan])
def test_a_hole_in_a_depth_image_does_not_spread(run, odd):
    depth = np.ones((1, 9, 9), np.float32)
    depth[0, 0, 0] = odd
    expected = np.ones((1, 4, 4))
    expected[0, 0, 0] = odd
    found = run(transforms.Resize(specs.Array((9, 9), np.float32), 4), depth)
    np.testing.assert_allclose(found, expected, 1e-6)


def shrunk_and_grey():
    spec = specs.BoundedArray((4, 6, 3), np.float32, 0, 1)
    return transforms.Chain(spec, lambda s: transforms.Downsample(s, 2), transforms.Grayscale)


# That of a black image, which lies on its bound.
GRADIENT = np.broadcast_to(np.array([0.299, 0.587, 0.114]) / 4, (4, 6, 3))


def test_jax_has_gradients_and_any_leading_axes_with_no_callback():
    import jax

    chain, black = shrunk_and_grey(), np.zeros((4, 6, 3), np.float32)
    np.testing.assert_allclose(jax.grad(lambda x: chain(x).sum())(black), GRADIENT, 1e-6)
    assert "callback" not in str(jax.make_jaxpr(chain)(black))
    for lead in ((2, 5), (0,)):
        assert jax.jit(chain)(np.zeros(lead + black.shape, np.float32)).shape == (*lead, 2, 3)


@pytest.mark.engines
def test_tensors_keep_their_gradients_and_their_device():
    import torch

    chain, black = shrunk_and_grey(), torch.zeros(4, 6, 3, requires_grad=True)
    chain(black).sum().backward()
    np.testing.assert_allclose(black.grad, GRADIENT, 1e-6)
    assert chain(torch.zeros(2, 4, 6, 3, device="meta")).device.type == "meta"
