"""Which vector environments `from_gymnasium` takes, and what it says of the others."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.wrappers import vector as theirs

from envkit import UnsupportedError, batch
from envkit_tests.batch.test_gymnasium import MODES, vector

# Gymnasium 1.0 has one mode, and only the core's tests run on it.
needs_modes = pytest.mark.extras


class Levels(gymnasium.Env):
    """Shows the number of its episode."""

    action_space = spaces.Discrete(2)

    def __init__(self, length=50, top=99):
        self.observation_space = spaces.Box(0, top, (1,))
        self.length, self.level = length, -1

    def reset(self, *, seed=None, options=None):
        self.level, self.left = self.level + 1, self.length
        return np.float32([self.level]), {"level": self.level}

    def step(self, action):
        self.left -= 1
        return np.float32([self.level]), 1.0, not self.left, False, {"left": self.left}


def levels(mode="NextStep"):
    return vector([lambda: Levels(2), Levels], mode)


def levels_played(env):
    steps = [env.step([0, 0]) for _ in range(10)]
    return [step.observation[0, 0] for step in steps if step.first()[0]]


def test_next_step_mode_plays_every_episode():
    assert levels_played(batch.from_gymnasium(levels())) == [0, 1, 2, 3]


@needs_modes
@pytest.mark.parametrize("mode", ["SameStep", "Disabled"])
def test_other_modes_skip_episodes_only_with_consent(mode):
    with pytest.raises(UnsupportedError, match=f"{mode} mode.*skip_episodes=True"):
        batch.from_gymnasium(levels(mode))
    assert levels_played(batch.from_gymnasium(levels(mode), skip_episodes=True)) == [0, 2, 4, 6]


class Native(VectorEnv):
    """Counts its steps in one buffer, ends member 0 on each, and ignores `reset_mask`."""

    num_envs = 2
    single_observation_space = single_action_space = spaces.Discrete(9)

    def __init__(self, **attributes):
        vars(self).update(attributes, count=np.zeros(2, int))

    def reset(self, *, seed=None, options=None):
        self.count[:] = 0
        return self.count, {"walls": np.arange(3), "names": ("a", "b"), "round": 4}

    def step(self, actions):
        self.count += 1
        return self.count, np.ones(2), np.array([True, False]), np.zeros(2, bool), {}


def test_a_mode_must_be_declared(monkeypatch):
    # As ALE's vector does, to the metadata that every vector inherits.
    monkeypatch.setitem(VectorEnv.metadata, "autoreset_mode", "NextStep")
    for quiet in (Native(), Native(metadata={})):
        with pytest.raises(UnsupportedError, match="Native declares no autoreset mode"):
            batch.from_gymnasium(quiet)
    for said in ({"autoreset_mode": "NextStep"}, {"metadata": {"autoreset_mode": "NextStep"}}):
        assert batch.from_gymnasium(Native(**said)).reset().observation.tolist() == [0, 0]


def test_another_librarys_vector_is_caught_ignoring_the_mask():
    env = batch.from_gymnasium(Native(autoreset_mode="NextStep"))
    env.reset()
    assert env.step([0, 0]).observation.tolist() == [1, 1]
    with pytest.raises(UnsupportedError, match="Native ignores reset_mask"):
        env.reset([0])


def test_same_step_mode_needs_the_last_observation():
    env = batch.from_gymnasium(Native(autoreset_mode="SameStep"), skip_episodes=True)
    env.reset()
    with pytest.raises(UnsupportedError, match="no final_obs for member 0"):
        env.step([0, 0])


def test_an_info_without_a_row_for_each_member_is_shared():
    env = batch.from_gymnasium(Native(autoreset_mode="NextStep"))
    env.reset()
    np.testing.assert_equal(env.get_info([1]), [{"walls": [0, 1, 2], "names": "b", "round": 4}])


@pytest.mark.parametrize("mode", MODES)
def test_infos_that_are_a_list(mode):
    env = batch.from_gymnasium(theirs.DictInfoToList(levels(mode)), skip_episodes=True)
    env.reset()
    assert env.get_info() == [{"level": 0}, {"level": 0}]
    env.step([0, 0])
    assert env.step([0, 0]).observation.tolist() == [[0], [0]]
    assert env.get_info() == [{"left": 0}, {"left": 48}]


@pytest.mark.parametrize("wrapper", [VectorWrapper, theirs.FlattenObservation])
def test_members_with_different_bounds_are_refused(wrapper):
    def source(top):
        return SyncVectorEnv([Levels, lambda: Levels(top=top)], observation_mode="different")

    with pytest.raises(UnsupportedError, match="not its single_observation_space"):
        batch.from_gymnasium(wrapper(source(100)))
    assert batch.from_gymnasium(wrapper(source(99))).observation_spec().maximum == 99


@pytest.mark.parametrize("field", ["observation", "action"])
def test_a_wrapper_that_changes_only_the_batched_space_is_refused(field):
    source = VectorWrapper(levels())
    setattr(source, f"{field}_space", spaces.Box(0, 1, (2, 3)))
    with pytest.raises(UnsupportedError, match=f"not its single_{field}_space"):
        batch.from_gymnasium(source)


@pytest.mark.parametrize(
    "name", ["NormalizeObservation", "NormalizeReward", "RecordEpisodeStatistics"]
)
def test_wrappers_that_reset_all_members_refuse_to_reset_one(name):
    env = batch.from_gymnasium(getattr(theirs, name)(levels()))
    env.reset()
    with pytest.raises(UnsupportedError, match=f"{name} cannot reset chosen members.*batch.wrap"):
        env.reset([0])
    assert env.get("level") == [0, 0]


@needs_modes
def test_a_mode_that_needs_such_resets_is_refused_at_once():
    with pytest.raises(UnsupportedError, match="Disabled mode needs.*EpisodeStatisticsWrapper"):
        batch.from_gymnasium(theirs.RecordEpisodeStatistics(levels("Disabled")), skip_episodes=True)


@needs_modes
def test_a_noisy_wrapper_is_not_taken_to_ignore_the_mask():
    noise = iter([0.25, 0.5])
    env = batch.from_gymnasium(theirs.TransformObservation(levels(), lambda x: x + next(noise)))
    env.reset()
    assert env.reset([1]).observation.tolist() == [[1.5]]


@needs_modes
def test_an_observation_wrapper_is_refused_in_same_step_mode():
    source = theirs.TransformObservation(levels(), np.negative)
    source.env = levels("SameStep")  # The newest Gymnasium would not build this.
    with pytest.raises(UnsupportedError, match="final_obs"):
        batch.from_gymnasium(source, skip_episodes=True)


def test_a_closed_vector_is_refused():
    source = levels()
    source.close()
    with pytest.raises(UnsupportedError, match="SyncVectorEnv is closed"):
        batch.from_gymnasium(source)


@pytest.mark.extras
def test_ale_must_step_all_its_members():
    from ale_py import vector_env as ale

    with pytest.raises(UnsupportedError, match="only 2 of its 3 members"):
        batch.from_gymnasium(ale.AtariVectorEnv("breakout", 3, batch_size=2))
