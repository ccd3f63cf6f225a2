import pickle

import numpy as np
import pytest
from gymnasium import spaces

import envkit
from envkit import specs, wrappers
from envkit_tests.sources import Echo

SPACES = [
    spaces.Box(-1, 2, (2, 3), np.float32),
    spaces.Box(np.array([-np.inf, 0]), np.array([1, np.inf]), dtype=np.float64),
    spaces.Box(0, 255, (4, 4, 3), np.uint8),
    spaces.Box(-3, 3, (), np.int32),
    spaces.Box(0, 1, (2,), np.int8),
    spaces.Box(0, 1, (2,), bool),
    spaces.Discrete(5),
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([[2, 3], [4, 5]]),
    spaces.MultiDiscrete([2, 3], np.int16, start=[-1, 5]),
    spaces.MultiBinary(3),
    spaces.MultiBinary((2, 2)),
    spaces.Text(6, min_length=2, charset="xyz"),
    spaces.Tuple([spaces.Discrete(2), spaces.Dict(z=spaces.Box(0, 1), a=spaces.Text(3))]),
    spaces.Dict(k=spaces.OneOf([spaces.Discrete(2), spaces.Box(1, 2, (2,))])),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_a_space_survives_specs_json_and_pickle(space):
    spec = specs.from_space(space)
    for copy in (spec, specs.from_json(specs.to_json(spec)), pickle.loads(pickle.dumps(spec))):
        assert specs.to_space(copy) == space


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_valid_actions_are_in_the_space_and_its_values_fit_the_spec(space):
    source = Echo(space)
    env = wrappers.GymWrapper(source, seed=0)
    specs.validate(env.observation_spec(), env.reset().observation)
    for seed in range(10):
        timestep = env.step(specs.sample(env.action_spec(), seed))
        assert space.contains(source.actions[-1])
        specs.validate(env.observation_spec(), timestep.observation)


def test_the_kinds_of_spec():
    assert type(specs.from_space(spaces.Discrete(5))) is specs.DiscreteArray
    assert type(specs.from_space(spaces.Box(0, 1))) is specs.BoundedArray
    assert isinstance(specs.from_space(spaces.Text(5)), specs.StringArray)
    spec = specs.from_space(spaces.MultiDiscrete([2, 3], np.int16, start=[-1, 5]))
    assert (spec.dtype, spec.minimum.tolist(), spec.maximum.tolist()) == ("int16", [-1, 5], [0, 7])


def test_an_offset_discrete_reaches_the_source_and_the_spec_says_how():
    source = Echo(spaces.Discrete(3, start=-1))
    env = wrappers.GymWrapper(source)
    assert (env.action_spec().minimum, env.action_spec().maximum) == (-1, 1)
    env.reset()
    for action in (-1, 0, np.array(1)):
        env.step(action)
    assert [(type(a), a) for a in source.actions] == [(int, -1), (int, 0), (int, 1)]


@pytest.mark.parametrize(
    "space", [spaces.Sequence(spaces.Discrete(2)), spaces.Graph(spaces.Box(0, 1), None)]
)
def test_spaces_of_varying_size_are_refused_by_name(space):
    message = f"GymWrapper: observation/x: the space {type(space).__name__}.*register_space"
    with pytest.raises(envkit.SpecError, match=message):
        wrappers.GymWrapper(Echo(spaces.Dict(x=space)))


def test_a_registered_space_converts_both_ways():
    class Colour(spaces.Space):
        def sample(self):
            return "red"

    names = ["red", "green"]
    specs.register_space(
        Colour,
        lambda space: specs.DiscreteArray(2),
        encode=lambda space, value: names.index(value),
        decode=lambda space, value: names[value],
    )
    source = Echo(spaces.Dict(paint=Colour()))
    env = wrappers.GymWrapper(source)
    assert env.reset().observation == {"paint": 0}
    assert env.step({"paint": 1}).observation == {"paint": 1}
    assert source.actions == [{"paint": "green"}]


def test_plain_specs_get_the_spaces_that_users_expect():
    assert specs.to_space(specs.BoundedArray((), np.int64, 2, 5)) == spaces.Discrete(4, start=2)
    assert specs.to_space(specs.Array((2,), np.uint8)) == spaces.Box(0, 255, (2,), np.uint8)
    assert specs.to_space([specs.Array((), float)]) == spaces.Tuple(
        [spaces.Box(-np.inf, np.inf, (), float)]
    )
    assert "any words at all!" in specs.to_space(specs.StringArray(()))
    one_hot = specs.to_space(specs.OneHotArray(3))
    assert one_hot.sample().sum() == 1
    assert np.full(3, 0.5, np.float32) not in one_hot
