import collections
import json
import pickle

import numpy as np
import pytest
import tree
from hypothesis import given
from hypothesis import strategies as st

import envkit
from envkit import specs, wrappers
from envkit.specs import Array, BoundedArray, DiscreteArray
from envkit.specs.structure import Structure
from envkit.testing import strategies

Point = collections.namedtuple("Point", "y x")
SPEC = {"arm": (BoundedArray((2,), np.float32, 0, 1), DiscreteArray(3)), "t": Array((), float)}
GOOD = {"arm": (np.zeros(2, np.float32), np.int32(2)), "t": 1.0}


@given(strategies.spec_trees(), st.integers(0, 99))
def test_samples_are_valid_finite_and_seeded(spec, seed):
    value = specs.sample(spec, seed)
    tree.assert_same_structure(spec, value)
    tree.map_structure(lambda leaf, item: leaf.validate(item), spec, value)
    assert all(np.isfinite(item).all() for item in tree.flatten(value))
    tree.map_structure(np.testing.assert_array_equal, value, specs.sample(spec, seed))


@given(strategies.spec_trees())
def test_leaves_come_in_dm_trees_order(spec):
    assert Structure(spec).items() == tree.flatten_with_path(spec)


def test_sampling_covers_bounds_and_ignores_huge_ones():
    rng = np.random.default_rng(0)
    assert {int(specs.sample(DiscreteArray(3), rng)) for _ in range(50)} == {0, 1, 2}
    uniform = specs.sample(BoundedArray((4000,), float, 2, 6), rng)
    assert (uniform.mean(), uniform.std()) == pytest.approx((4, 4 / 12**0.5), abs=0.06)
    assert specs.sample(BoundedArray((4000,), float, -1e10, 1e10), rng).std() == pytest.approx(
        1, 0.05
    )
    assert 0 < specs.sample(BoundedArray((99,), float, 5, np.inf), rng).min() - 5 < 1
    assert np.abs(specs.sample(Array((99,), np.int64), rng)).max() <= 100
    assert specs.sample(BoundedArray((), float, 2e10, 3e10), np.random.RandomState(0)) >= 2e10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"t": np.float32(1)}, "^t: expected dtype float64, got float32"),
        ({"t": np.ones(1)}, r"^t: expected shape \(\), got \(1,\)"),
        ({"t": None}, "^t: expected an array, got None"),
        (
            {"arm": (np.float32([0, 1.5]), np.int32(0))},
            r"^arm/0: .*\[0.0, 1.0\] at index \[1\], got 1.5",
        ),
        ({"arm": (np.float32([0, 1]), np.int32(3))}, r"^arm/1: .*\[0, 2\], got 3"),
        ({"arm": list(GOOD["arm"])}, "^arm: expected a tuple, got a list"),
        ({"arm": GOOD["arm"][:1]}, "^arm: expected a tuple of 2, got tuple of 1"),
        ({"u": 1}, r"unexpected keys \['u'\]"),
    ],
)
def test_validate_names_the_leaf_and_the_cause(change, message):
    assert specs.validate(SPEC, GOOD) is GOOD
    with pytest.raises(ValueError, match=message):
        specs.validate(SPEC, {**GOOD, **change})


def test_a_spec_error_pickles_with_its_layer():
    error = envkit.SpecError("bad", "Mend it.", ["a", 0]).within("Layer", "action")
    assert str(pickle.loads(pickle.dumps(error))) == "Layer: action/a/0: bad. Mend it."


def test_diff_names_each_leaf_that_differs():
    other = {
        "arm": (BoundedArray((2,), np.float32, 0, [1, 1.000001]), Array((), "int32")),
        "u": SPEC["t"],
    }
    assert specs.diff(SPEC, other) == [
        "arm/0: (2,) float32 0 to 1 -> (2,) float32 0 to (1 1)",
        "arm/1: () int32 discrete, 3 values -> () int32 any",
        "t: removed () float64 any",
        "u: added () float64 any",
    ]
    assert specs.diff(BoundedArray((), float, 0, 1), BoundedArray((), float, 0, 1.000001)) == [
        "maximum of element 0 1.0 -> 1.000001"
    ]
    assert specs.equal(BoundedArray((2,), float, 0, 1), BoundedArray((2,), float, [0, 0], 1, "x"))
    assert not specs.equal(Array((), float), Array((), float, "x"), names=True)
    assert not specs.equal((SPEC["t"],), [SPEC["t"]])


@given(strategies.environment_specs())
def test_json_keeps_everything(spec):
    text = specs.to_json(spec)
    json.loads(text, parse_constant=pytest.fail)
    back = specs.from_json(text, namedtuples=[strategies.Pair])
    assert type(back) is specs.EnvironmentSpec
    assert repr(back.observations).count("OrderedDict") == repr(spec.observations).count(
        "OrderedDict"
    )
    assert specs.diff(spec, back, names=True) == []
    tree.assert_same_structure(spec, back)


def test_json_makes_unknown_namedtuples_and_finds_known_ones():
    spec = Point(specs.StringArray((2,), bytes), {3: specs.OneHotArray(2)})
    back = pickle.loads(pickle.dumps(specs.from_json(specs.to_json(spec))))
    assert (type(back).__name__, back._fields, specs.equal(spec, back)) == (
        "Point",
        ("y", "x"),
        True,
    )
    oar = wrappers.OAR(*[SPEC["t"]] * 3)
    assert type(specs.from_json(specs.to_json(oar))) is wrappers.OAR


def test_json_of_format_1_opens():
    text = """{"version": 1, "spec": {"type": "dict", "items": [["x", {"type": "BoundedArray",
        "name": "x", "dtype": "float32", "shape": [2], "minimum": ["-inf", 0], "maximum": 1}]]}}"""
    assert specs.equal(specs.from_json(text), {"x": BoundedArray((2,), "float32", [-np.inf, 0], 1)})


@pytest.mark.parametrize(
    "spec",
    [
        {"type": "Array", "dtype": "O", "shape": []},
        {"type": "Array", "dtype": "float32", "shape": [10**6, 10**6]},
        {"type": "Array", "dtype": "float32", "shape": [-1]},
        {"type": "BoundedArray", "dtype": "uint8", "shape": [], "minimum": 0, "maximum": 300},
        {"type": "BoundedArray", "dtype": "int8", "shape": [], "minimum": 0.5, "maximum": 3},
        {"type": "namedtuple", "name": "__import__('os')", "items": []},
        {"type": "os.system"},
        [],
    ],
)
def test_bad_json_is_refused(spec):
    with pytest.raises(envkit.SpecError, match="not a valid spec"):
        specs.from_json(json.dumps({"version": 1, "spec": spec}))


@pytest.mark.parametrize("text", ["", "[]", "[" * 10**5, '{"version": 2, "spec": {}}'])
def test_text_that_is_no_spec_is_refused(text):
    with pytest.raises(envkit.SpecError, match="spec"):
        specs.from_json(text)


def test_nan_bounds_equal_themselves_and_nothing_else():
    spec = BoundedArray((9,), float, 0, [1] * 8 + [np.nan])
    assert specs.diff(spec, spec) == []
    assert specs.diff(spec, spec.replace(maximum=[1] * 8 + [2])) != []
    assert envkit.transforms.Chain(spec, envkit.transforms.Identity(spec)).spec.shape == (9,)
