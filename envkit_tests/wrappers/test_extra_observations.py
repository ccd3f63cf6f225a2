import pytest

from envkit import wrappers
from envkit.specs import BoundedArray, DiscreteArray
from envkit_tests.sources import paying


def test_the_reward_as_an_observation():
    env = wrappers.RewardObservationWrapper(paying([2, 3], spec=BoundedArray((), float, 2, 3)))
    assert [env.step(0).observation["reward"] for _ in range(4)] == [0, 2, 3, 0]
    assert env.observation_spec()["reward"].minimum == 0
    assert env.step(0).observation["observation"] == 1
    with pytest.raises(ValueError, match="already has the key 'reward'"):
        wrappers.RewardObservationWrapper(env)


def test_info_as_an_observation():
    source = paying([0, 0], infos=[{}, {"lives": 3}, {"live": 2}])
    env = wrappers.InfoObservationWrapper(source, {"lives": DiscreteArray(4)})
    assert [env.step(0).observation["info_lives"] for _ in range(2)] == [0, 3]
    with pytest.raises(ValueError, match="InfoObservationWrapper: .*no key 'lives'.*'live'"):
        env.step(0)
