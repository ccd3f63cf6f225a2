import itertools

import numpy as np
import pytest

from envkit import specs, transforms


def with_many_bounds(dtype):
    ends = [*itertools.product(np.arange(-199, 1, 3) / 10, [*np.arange(1, 200, 5) / 10, 255])]
    low, high = np.array(ends, dtype).T
    return specs.BoundedArray(low.shape, dtype, low, high), np.stack([low, high])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("kind", "start"), [(transforms.UnitScale, 0), (transforms.Canonical, -1)])
def test_the_ends_of_any_range_land_exactly(kind, start, dtype):
    spec, ends = with_many_bounds(dtype)
    rescale = kind(spec)
    assert ([start, 1] == rescale(ends).T).all()
    assert np.array_equal(rescale.inverse(rescale(ends)), ends)


@pytest.mark.extras
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_jax_compiles_a_division_that_stays_within_the_new_bounds(dtype):
    import jax

    spec, ends = with_many_bounds(dtype)
    with jax.enable_x64(True):
        assert np.abs(jax.jit(transforms.Canonical(spec).__call__)(ends)).max() == 1
        assert not np.isnan(jax.jit(transforms.Tanh(spec).__call__)(ends)).any()
