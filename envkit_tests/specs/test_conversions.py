"""Equality by meaning, and specs taken to other libraries and back."""

import collections
import dataclasses
import types

import gymnasium
import numpy as np
import pytest
import tree
from hypothesis import example, given
from hypothesis import strategies as st

import envkit
from envkit import recording, specs, wrappers
from envkit.specs import Array, BoundedArray, DiscreteArray, OneHotArray, StringArray
from envkit.testing import fakes, strategies

ONE_HOTS = st.builds(OneHotArray, st.integers(1, 4), st.sampled_from(["float32", "int64", "bool"]))
LEAVES = strategies.array_specs() | ONE_HOTS
TREES = strategies.spec_trees(LEAVES)
SAME = [
    (Array((3,), np.float32), BoundedArray((3,), np.float32, -np.inf, np.inf)),
    (Array((3,), np.int8), BoundedArray((3,), np.int8, -128, 127)),
    (Array((), np.uint64), BoundedArray((), np.uint64, 0, 2**64 - 1)),
    (Array((3,), bool), BoundedArray((3,), bool, False, True)),
    (DiscreteArray(3, np.int64), BoundedArray((), np.int64, 0, 2)),
    (BoundedArray((2, 2), float, 0, [1, 2]), BoundedArray((2, 2), float, -0.0, [[1, 2], [1, 2]])),
]


def environment(leaf):
    rewards, discounts = Array((), float), BoundedArray((), float, 0, 1)  # As from Gymnasium.
    spec = specs.EnvironmentSpec({"x": leaf}, DiscreteArray(2, np.int64), rewards, discounts)
    return fakes.Environment(spec)


def unbounded(spec, batch_shape=()):
    return tree.map_structure(lambda leaf: Array(batch_shape + leaf.shape, leaf.dtype), spec)


@pytest.mark.parametrize(("first", "second"), SAME)
def test_leaves_that_hold_the_same_values_are_one_task(first, second, tmp_path):
    assert specs.diff(first, second) == specs.diff(second, first) == []
    ours, theirs = (wrappers.FrameStackingWrapper(environment(x), 2) for x in (first, second))
    ours.reset()
    theirs.restore(ours.snapshot())
    seen = envkit.Pipeline.of(ours).wrap(environment(second)).reset().observation
    assert seen["x"].shape == (*first.shape, 2)
    for leaf in (first, second):
        with recording.EpisodeRecorder(environment(leaf), tmp_path) as env:
            while not env.step(0).last():
                pass
    assert len(recording.load_episodes(tmp_path)) == 2


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (Array((), np.float32), BoundedArray((), np.float32, -np.inf, np.finfo("f").max)),
        (Array((), np.int64), BoundedArray((), np.int64, -(2**63), 2**63 - 2)),
        (Array((2,), bool), BoundedArray((2,), bool, [False, True], True)),
        (Array((), complex), BoundedArray((), complex, 0, 1)),
        (OneHotArray(3), BoundedArray((3,), np.float32, 0, 1)),
    ],
)
def test_leaves_that_hold_other_values_differ(first, second):
    assert len(specs.diff(first, second)) == len(specs.diff(second, first)) == 1


@pytest.mark.parametrize(
    "leaf", [Array((3,), np.float32), Array((3,), np.int32), Array((3,), bool), OneHotArray(3)]
)
def test_a_pipeline_wraps_its_own_task_in_gymnasium(leaf):
    pipeline = envkit.Pipeline.of(wrappers.FrameStackingWrapper(environment(leaf), 2))
    robot = envkit.to_gymnasium(environment(leaf))
    assert pipeline.wrap(robot).reset().observation["x"].shape == (3, 2)


@given(TREES)
@example((BoundedArray((), np.int8, 0, 5), OneHotArray(3, np.int64)))
def test_leaves_go_round_gymnasium(spec):
    leaves = tuple(tree.flatten(spec))
    for leaf, back in zip(leaves, specs.from_space(specs.to_space(leaves)), strict=True):
        if gymnasium.__version__.startswith("1.0") and back.dtype == np.int64 != leaf.dtype:
            leaf = BoundedArray((), np.int64, leaf.minimum, leaf.maximum)  # Its only Discrete.
        assert specs.diff(leaf, back) == []


@given(TREES)
def test_specs_go_round_arrays(spec):
    assert specs.diff(specs.from_arrays(specs.sample(spec, 0)), unbounded(spec)) == []


@pytest.mark.extras
@given(TREES, st.sampled_from([(), (4,), (4, 2)]))
def test_specs_go_round_jax(spec, batch_shape):
    back = specs.from_arrays(specs.to_jax(spec, batch_shape))
    assert specs.diff(back, unbounded(spec, batch_shape)) == []


@pytest.mark.extras
def test_jax_traces_with_the_shapes():
    import jax

    shapes = specs.to_jax({"arm": BoundedArray((3,), np.float32, 0, 1)}, 8)
    result = jax.eval_shape(lambda x: [x["arm"].argmax(-1)], shapes)
    assert specs.equal(specs.from_arrays(result), [Array((8,), np.int32)])
    with pytest.raises(envkit.SpecError, match="name: no JAX array holds"):
        specs.to_jax({"name": StringArray(())})
    with pytest.raises(envkit.SpecError, match="key: NumPy has no dtype"):
        specs.from_arrays({"key": jax.random.key(0)})


def test_from_arrays_takes_dataclasses_scalars_and_text():
    state = dataclasses.make_dataclass("State", ["t", "name", "parts"])
    parts = types.MappingProxyType({"raw": np.array([b"a", b"b"], object), "on": True})
    expected = {
        "t": Array((), np.float64),
        "name": StringArray(()),
        "parts": {"raw": StringArray((2,), bytes), "on": Array((), bool)},
    }
    assert specs.diff(specs.from_arrays(state(0.5, "arm", parts)), expected) == []


@pytest.mark.parametrize(
    ("leaf", "message"),
    [
        (None, "a shape and a dtype"),
        (np.array([None]), "numbers or text"),
        (types.SimpleNamespace(shape=(None, 2), dtype=float), "varies"),
    ],
)
def test_from_arrays_names_a_leaf_that_has_no_spec(leaf, message):
    with pytest.raises(envkit.SpecError, match=f"^arm/0: .*{message}"):
        specs.from_arrays({"arm": [leaf]})


@pytest.mark.engines
class TestTorchRL:
    @given(TREES)
    @example({"b": StringArray((2,), bytes), "a": StringArray(())})
    @example([BoundedArray((2,), dtype, 1, [2, 3]) for dtype in ("uint16", "uint32", "uint64")])
    @example(
        [
            Array((2,), "uint64"),
            BoundedArray((2, 0), float, 0, 1),
            BoundedArray((0, 2), float, 0, 1),
        ]
    )
    def test_leaves_go_round(self, spec):
        back = specs.from_torchrl(specs.to_torchrl(spec))
        found = dict(tree.flatten_with_path(back))
        assert len(found) == len(tree.flatten(spec))
        for path, leaf in tree.flatten_with_path(spec):
            assert specs.diff(leaf, found[tuple(map(str, path))]) == []

    @given(TREES)
    def test_torchrl_accepts_samples(self, spec):
        import torch

        for leaf in tree.flatten(spec):
            assert specs.to_torchrl(leaf).is_in(torch.as_tensor(specs.sample(leaf, 0)))

    def test_each_class_has_its_counterpart(self):
        import torch
        from torchrl import data

        spaces = gymnasium.spaces
        for ours, theirs in [
            (Array((2,), np.float64), data.Unbounded(2, dtype=torch.float64)),
            (BoundedArray((2,), np.float32, -1, [1, 2]), data.Bounded(-1, [1, 2], (2,))),
            (DiscreteArray(3, np.int64), data.Categorical(3)),
            (OneHotArray(3, bool), data.OneHot(3)),
            (Array((1,), bool), data.Binary(1, dtype=torch.bool)),
            (specs.from_space(spaces.MultiBinary(3)), data.Binary(3)),
            (specs.from_space(spaces.MultiDiscrete([2, 5])), data.MultiCategorical([2, 5])),
            ({"a": {"b": Array((1,), "f")}}, data.Composite({("a", "b"): data.Unbounded(1)})),
        ]:
            assert specs.to_torchrl(ours) == theirs
            assert specs.diff(specs.from_torchrl(theirs), ours) == []
            assert specs.to_torchrl(specs.from_torchrl(theirs)) == theirs

    def test_a_batched_spec_keeps_its_axes(self):
        from torchrl import data

        parts = {"a": data.OneHot(3), "b": data.Categorical(4), "c": data.MultiOneHot([2, 3])}
        batched = data.Composite(**parts, d=data.Bounded(0, [1, 2], (2,)), e=None).expand(8)
        expected = {
            "a": BoundedArray((8, 3), bool, 0, 1),
            "b": BoundedArray((8,), np.int64, 0, 3),
            "c": BoundedArray((8, 5), bool, 0, 1),
            "d": BoundedArray((8, 2), np.float32, 0, [1, 2]),
        }
        assert specs.diff(specs.from_torchrl(batched), expected) == []
        assert specs.equal(specs.from_torchrl(batched[0])["a"], OneHotArray(3, bool))
        assert specs.diff(specs.from_arrays(batched.rand()), unbounded(expected)) == []

    def test_what_has_no_counterpart_is_refused(self):
        from torchrl import data

        for theirs, message in [
            (data.Unbounded((-1, 2)), "varies"),
            (data.Categorical(-1), "varies"),
            (data.NonTensor(), "NonTensor has no conversion"),
            (data.Choice([data.Unbounded(1), data.Unbounded(1)]), "Choice has no conversion"),
        ]:
            with pytest.raises(envkit.SpecError, match=f"^x: .*{message}"):
                specs.from_torchrl(data.Composite(x=theirs))
        leaf = Array((), float)
        with pytest.raises(envkit.SpecError, match="both '1'"):
            specs.to_torchrl(collections.OrderedDict([(1, leaf), ("1", leaf)]))
        with pytest.raises(envkit.SpecError, match="refuses the key 'shape'"):
            specs.to_torchrl({"shape": leaf})
