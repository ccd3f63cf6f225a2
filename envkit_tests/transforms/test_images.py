import pickle

import numpy as np
import pytest

from envkit import SpecError, specs, transforms

extras = pytest.mark.extras


def image(*shape, dtype=np.uint8, high=255):
    return specs.BoundedArray(shape, dtype, 0, high, "screen")


@extras
@pytest.mark.parametrize(
    ("method", "expected"),
    [("area", [30, 130]), ("bilinear", [30, 120]), ("nearest", [0, 90]), ("pillow", [38, 120])],
)
def test_resize_by_hand(method, expected):
    # Pillow weighs four pixels by 2, 3, 2, 1 out of 8 at an edge.
    row = [[0, 30, 60, 90, 120, 180]]
    assert transforms.Resize(image(1, 6), (1, 2), method)(row).tolist() == [expected]


@extras
@pytest.mark.parametrize("channels", [1, 3, 4, 7])
@pytest.mark.parametrize("method", ["area", "pillow"])
def test_channels_are_resized_apart(channels, method):
    value = specs.sample(image(9, 7, channels), 0)
    plane = transforms.Resize(image(9, 7), (4, 5), method)
    expected = np.stack([plane(value[..., index]) for index in range(channels)], -1)
    found = transforms.Resize(image(9, 7, channels), (4, 5), method)(value)
    np.testing.assert_array_equal(found, expected, strict=True)


@extras
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_never_leaves_the_bounds(dtype):
    spec = image(31, 17, 3, dtype=dtype, high=0.7)
    for transform in (transforms.Resize(spec, (7, 5)), transforms.Grayscale(spec)):
        specs.validate(transform.spec, transform(np.full(spec.shape, 0.7, dtype)))


@extras
def test_grey_and_downsample_by_hand():
    primaries = [[[255, 0, 0], [0, 255, 0], [0, 0, 255]]]
    assert transforms.Grayscale(image(1, 3, 3))(primaries).tolist() == [[76, 150, 29]]
    assert transforms.Grayscale(image(1, 3, 3), keep_channel=True).spec.shape == (1, 3, 1)
    assert transforms.Downsample(image(2, 4), 2)([[0, 2, 4, 6], [2, 4, 6, 8]]).tolist() == [[2, 6]]


def test_channels_first_and_float_have_inverses():
    value = specs.sample(image(4, 5, 3), 0)
    chain = transforms.Chain(image(4, 5, 3), transforms.ImageToFloat, transforms.ChannelsFirst)
    result = chain(value)
    assert result[2, 1, 3] == np.float32(value[1, 3, 2]) / np.float32(255)
    assert chain.spec == specs.BoundedArray((3, 4, 5), np.float32, 0, 1)
    np.testing.assert_array_equal(chain.inverse(result), value, strict=True)


@pytest.mark.parametrize(
    "build",
    [
        pytest.param(lambda spec: transforms.Resize(spec, 3), marks=extras),
        pytest.param(lambda spec: transforms.Downsample(spec, 2), marks=extras),
        pytest.param(transforms.Grayscale, marks=extras),
        transforms.ChannelsFirst,
        transforms.ImageToFloat,
    ],
)
def test_leading_axes_pickling_and_other_leaves(build):
    spec = {"image": image(6, 4, 3), "matrix": specs.Array((2, 2), float)}
    transform = pickle.loads(pickle.dumps(build(spec)))
    batch = {"image": specs.sample(image(2, 5, 6, 4, 3), 0), "matrix": np.ones((2, 5, 2, 2))}
    result = transform(batch)
    np.testing.assert_array_equal(result["matrix"], batch["matrix"], strict=True)
    one = transform({key: value[1, 3] for key, value in batch.items()})
    np.testing.assert_array_equal(result["image"][1, 3], one["image"], strict=True)
    empty = transform({key: value[:0] for key, value in batch.items()})
    assert empty["image"].shape == (0, 5, *one["image"].shape)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: transforms.Resize(image(4), 2), "expected an image"),
        (lambda: transforms.Resize({"a": image(4)}, 2), "no leaf is a uint8 image"),
        (lambda: transforms.Resize(image(4, 4, dtype=np.int64), 2), "CastWrapper"),
        (lambda: transforms.Grayscale({"a": image(4, 4)}), "a: expected RGB"),
        (lambda: transforms.Downsample(image(4, 4), 5), "leaves nothing"),
    ],
)
def test_unsuitable_specs_are_refused(build, message):
    with pytest.raises(SpecError, match=message):
        build()


@pytest.mark.parametrize("size", [0, 10**6, (1, 2, 3), "84", 2.5])
def test_absurd_sizes_are_refused(size):
    with pytest.raises(ValueError, match="size must be"):
        transforms.Resize(image(4, 4), size)
