"""`validate` on several bad leaves, under traces, and on tensors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import envkit
from envkit import specs
from envkit.specs import Array, BoundedArray, DiscreteArray, OneHotArray
from envkit.testing import strategies

ARM = {"arm": BoundedArray((2,), np.float32, -1, 1), "hot": OneHotArray(2)}


@pytest.mark.parametrize("batch_shape", [(), (3,)])
def test_every_bad_leaf_is_named(batch_shape):
    spec = {**ARM, "good": Array((), float), "leg": [DiscreteArray(3), Array((2,), bool)]}
    value = specs.sample(spec, 0, batch_shape)
    value["arm"] = value["arm"].astype(float)
    value["hot"] = np.ones_like(value["hot"])
    value["leg"] = [np.full(batch_shape, 3, np.int32), value["leg"][1][..., :1]]
    with pytest.raises(envkit.SpecError) as caught:
        specs.validate(spec, value, batch_shape)
    lines = str(caught.value).splitlines()
    assert [line.split(":")[0] for line in lines] == ["arm", "Also hot", "Also leg/0", "Also leg/1"]
    for line, word in zip(lines, ("float64", "one-hot", "[0, 2]", "shape"), strict=True):
        assert word in line
    assert caught.value.path == ("arm",)


@given(strategies.array_specs(), st.data())
def test_validate_agrees_with_dm_env(leaf, data):
    others = strategies.array_specs([leaf.dtype], [leaf.shape]) | strategies.array_specs()
    value = data.draw(others.flatmap(strategies.values))
    try:
        leaf.validate(value)
    except ValueError:
        with pytest.raises(envkit.SpecError):
            specs.validate(leaf, value)
    else:
        assert specs.validate(leaf, value) is value


def test_a_subclass_decides_what_is_valid():
    class AnyLength(Array):
        def validate(self, value):
            return value

    specs.validate(AnyLength((1,), float), np.zeros(5))


@pytest.mark.extras
@pytest.mark.parametrize("batch_shape", [(), (3,)])
def test_shapes_and_dtypes_are_checked_under_jit(batch_shape):
    import jax

    value = specs.sample(ARM, 0, batch_shape)
    check = jax.jit(lambda x: specs.validate(ARM, x, batch_shape))
    np.testing.assert_array_equal(check(value)["arm"], value["arm"])
    jax.grad(lambda x: specs.validate(ARM, x, batch_shape)["arm"].sum())(value)
    with pytest.raises(envkit.SpecError, match=r"(?s)arm: expected shape.*hot: expected dtype"):
        check({"arm": value["arm"][..., :1], "hot": value["hot"].astype(np.int32)})
    with pytest.raises(envkit.SpecError, match="arm: expected a value in"):
        specs.validate(ARM, jax.device_put({**value, "arm": value["arm"] + 5}), batch_shape)


@pytest.mark.extras
def test_a_dtype_that_jax_narrows_names_the_setting():
    import jax

    with pytest.raises(envkit.SpecError, match="got float32. Turn on jax_enable_x64"):
        jax.jit(lambda x: specs.validate(Array((2,), np.float64), x))(np.zeros(2))


@pytest.mark.engines
def test_tensors_that_need_gradients_are_checked_in_full():
    import torch

    value = {"arm": torch.zeros(3, 2, requires_grad=True), "hot": torch.eye(2)[[0, 1, 1]]}
    assert specs.validate(ARM, value, 3) is value
    torch.vmap(lambda x: specs.validate(ARM, x))(value)
    with pytest.raises(envkit.SpecError, match=r"(?s)arm: expected a value in.*hot: .*one-hot"):
        specs.validate(ARM, {"arm": value["arm"] + 5, "hot": value["arm"]}, 3)
    with pytest.raises(envkit.SpecError, match="expected dtype float32, got float64"):
        specs.validate(ARM["arm"], torch.zeros(2, dtype=torch.float64, device="meta"))
