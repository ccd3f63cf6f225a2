import itertools

import numpy as np
import pytest
from gymnasium import spaces

import envkit
from envkit import specs, transforms, wrappers
from envkit_tests.sources import Echo

SPACE = spaces.MultiDiscrete([3, 1, 2], start=[-1, 5, 0])
COMBINATIONS = [list(row) for row in itertools.product([-1, 0, 1], [5], [0, 1])]


def echo():
    return wrappers.GymWrapper(Echo(SPACE))


@pytest.mark.parametrize("bins", [None, 3])
def test_a_multidiscrete_is_one_index_with_the_last_element_fastest(bins):
    env = wrappers.DiscretizeActionWrapper(echo(), bins)
    assert env.action_spec() == specs.DiscreteArray(6)
    for index, expected in enumerate(COMBINATIONS):
        env.reset()
        assert env.step(index).observation.tolist() == expected
    env.reset()
    with pytest.raises(envkit.SpecError, match="from 0 to 5, got 6"):
        env.step(6)


def test_a_batch_and_a_saved_pipeline_agree(tmp_path):
    with envkit.batch.make(echo, 6).wrap(wrappers.DiscretizeActionWrapper) as batch:
        batch.reset()
        assert batch.step(np.arange(6)).observation.tolist() == COMBINATIONS
    envkit.Pipeline.of(wrappers.DiscretizeActionWrapper(echo())).save(tmp_path / "p.json")
    pipeline = envkit.Pipeline.load(tmp_path / "p.json")
    assert pipeline.act(pipeline.init((6,)), np.arange(6))[1].tolist() == COMBINATIONS


@pytest.mark.extras
def test_it_runs_under_jax():
    import jax

    pipeline = envkit.Pipeline.of(wrappers.DiscretizeActionWrapper(echo()))
    assert jax.jit(pipeline.act)(pipeline.init((6,)), np.arange(6))[1].tolist() == COMBINATIONS


def test_a_full_byte_goes_there_and_back():
    joint = transforms.Discretize(specs.BoundedArray((1, 2), np.int8, -128, 127))
    assert joint([[127, -128]]) == 255 * 256
    assert joint.inverse(255 * 256).tolist() == [[127, -128]]


def test_beside_a_continuous_leaf_it_stays_as_it_is():
    spec = {"keys": specs.from_space(SPACE), "force": specs.BoundedArray((), float, 0, 1)}
    assert transforms.Discretize(spec, 3).spec["keys"] == spec["keys"]
    with pytest.raises(ValueError, match="bins must be a whole number"):
        transforms.Discretize(spec)


@pytest.mark.parametrize(
    ("space", "joint", "message"),
    [
        (SPACE, False, "Pass joint=True"),
        (spaces.Discrete(3), True, "no leaf is continuous"),
        (spaces.MultiBinary(31), True, "too many combinations"),
    ],
)
def test_refusals(space, joint, message):
    with pytest.raises(envkit.SpecError, match=message):
        transforms.Discretize(specs.from_space(space), joint=joint)
