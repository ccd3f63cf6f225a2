import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envkit import wrappers
from envkit.specs import Array, BoundedArray, DiscreteArray
from envkit_tests.sources import Sloppy, acting, sent

Canonical = wrappers.CanonicalSpecWrapper
BOX = BoundedArray((2,), np.float64, [0, -4], [10, 0], "box")
ends = st.floats(-9e9, 9e9)


@given(ends, ends, st.floats(-1, 1), st.sampled_from(["f4", "f8"]), st.booleans())
def test_canonical_is_exact_at_the_ends_and_follows_the_formula(a, b, action, dtype, clip):
    spec = BoundedArray((3,), dtype, min(a, b), max(a, b))
    low, high = float(spec.minimum), float(spec.maximum)
    inner = sent(Canonical, spec, [-1, 1, action], clip=clip).tolist()
    assert inner[:2] == [low, high]
    slack = 4 * float(np.spacing(np.dtype(dtype).type(max(abs(low), abs(high)))))
    assert inner[2] == pytest.approx(low + (action + 1) / 2 * (high - low), abs=slack)


@pytest.mark.parametrize("clip", [False, True])
def test_canonical_over_open_and_fixed_bounds(clip):
    spec = BoundedArray((4,), float, [-np.inf, 0, 2, -1e10], [np.inf, np.inf, 2, 1e10])
    outer = Canonical(acting(spec), clip).action_spec()
    assert outer.minimum.tolist() == [-np.inf, 0, -1, -1e10]
    assert outer.maximum.tolist() == [np.inf, np.inf, 1, 1e10]
    assert sent(Canonical, spec, [-7, 7, 0.3, 5], clip).tolist() == [-7, 7, 2, 5]


def test_canonical_leaves_discrete_and_plain_leaves_alone():
    spec = {"move": BOX, "key": DiscreteArray(3), "free": Array((), float)}
    outer = Canonical(acting(spec)).action_spec()
    assert outer["key"] is spec["key"] and outer["free"] is spec["free"]
    assert outer["move"].name == "box"
    inner = sent(Canonical, spec, {"key": 2, "move": [0, 0.5], "free": 9})
    assert (inner["key"], inner["move"].tolist(), inner["free"]) == (2, [5, -1], 9)


@pytest.mark.parametrize(("clip", "expected"), [(False, [15, np.nan]), (True, [10, np.nan])])
def test_canonical_clips_only_when_asked_and_never_modifies_the_action(clip, expected):
    source = Sloppy(Array((), float), float, action_spec=BOX)
    env, action = Canonical(source, clip), np.array([2, np.nan])
    env.reset(), env.step(action)
    np.testing.assert_equal([source.actions[0], action], [expected, [2, np.nan]])


@pytest.mark.parametrize("action", [0.5, [0.5], [[0.5, 0.5]]])
def test_an_action_of_the_wrong_shape_is_never_broadcast(action):
    with pytest.raises(ValueError, match=r"CanonicalSpecWrapper: action: expected shape \(2,\)"):
        sent(Canonical, BOX, action)
