"""Stand-ins for what highway-env, rware and MO-Gymnasium do."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import envkit
from envkit import wrappers
from envkit_tests.models.runs import CLONES, assert_restores, run
from envkit_tests.sources import Echo


class Configured(Echo):
    """Makes its spaces anew at each reset."""

    def __init__(self, make):
        super().__init__(make(5))
        self.make, self.sizes = make, {"observation": 5, "action": 5}

    def reset(self, *, seed=None, options=None):
        self.observation_space, self.action_space = map(self.make, self.sizes.values())
        return super().reset(seed=seed)


@pytest.mark.parametrize("field", ["observation", "action"])
@pytest.mark.parametrize(
    ("bridge", "make"),
    [
        (wrappers.GymWrapper, spaces.Discrete),
        (wrappers.MultiAgentGymWrapper, lambda n: spaces.Tuple([spaces.Discrete(n)] * 3)),
    ],
)
def test_a_space_that_changes_is_an_error_at_that_reset(bridge, make, field):
    env = bridge(source := Configured(make))
    assert env.reset().first() and env.reset().first()
    source.sizes[field] = 9
    for _ in range(2):
        with pytest.raises(envkit.SpecError, match=f"changed its {field}_space.*before you wrap"):
            env.reset()


class Team(Echo):
    def reset(self, *, seed=None, options=None):
        return (0, 0), {}

    def step(self, action):
        return super().step(action)[0], [1.0, 2.0], False, False, {}


@pytest.mark.parametrize(("space", "container"), [(spaces.Tuple, tuple), (list, list)])
def test_agents_actions_come_in_the_sources_own_container(space, container):
    env = wrappers.MultiAgentGymWrapper(source := Team(space([spaces.Discrete(2)] * 2)))
    env.reset(), env.step({"0": 0, "1": 1})
    assert source.actions == [container([0, 1])]


def test_a_list_of_spaces_gets_the_bridge_for_agents():
    env = envkit.make_environment(Team([spaces.Discrete(2)] * 2))
    env.reset()
    assert env.step({"0": 0, "1": 1}).reward == {"0": 1, "1": 2}
    with pytest.raises(TypeError, match="Use MultiAgentGymWrapper"):
        wrappers.GymWrapper(Team([spaces.Discrete(2)] * 2))


def test_a_reward_for_each_agent_names_that_bridge():
    env = envkit.make_environment(Team(spaces.Tuple([spaces.Discrete(2)] * 2)))
    env.reset()
    with pytest.raises(envkit.SpecError, match="put MultiAgentGymWrapper on the source"):
        env.step((0, 1))


class Walk(gymnasium.Env, gymnasium.utils.EzPickle):
    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)

    def __init__(self, depth=0):
        gymnasium.utils.EzPickle.__init__(self, depth)
        self.inner = Walk(depth - 1) if depth else None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = {0.0}
        return self.inner.reset(seed=seed) if self.inner else (np.float32([0]), {})

    def step(self, action):
        self.seen.add(self.np_random.normal() + (self.inner.step(0)[1] if self.inner else 0))
        return np.float32([max(self.seen)]), min(self.seen), len(self.seen) > 9, False, {}


@pytest.mark.parametrize("depth", [0, 1])
def test_a_plain_source_with_ezpickle_is_saved_and_copied_exactly(depth):
    env, twin = (wrappers.GymWrapper(Walk(depth), seed=seed) for seed in (0, 1))
    assert_restores(env, twin=twin)
    copies = [clone(env) for clone in CLONES]
    assert [run(item, 20) for item in copies] == [run(env, 20)] * len(copies)


def test_an_ezpickle_that_a_copy_would_build_anew_is_refused():
    env = wrappers.GymWrapper(source := Walk())
    env.reset()
    source.helpers = {"walk": Walk()}
    with pytest.raises(envkit.UnsupportedError, match="Walk.helpers holds a Walk"):
        env.snapshot()


@pytest.mark.extras
def test_a_restore_leaves_the_place_of_images_that_are_not_drawn_yet():
    import pygame

    drawn, fresh = Walk(), Walk()
    drawn.images, fresh.images = [pygame.Surface((1, 1))], []
    wrappers.GymWrapper(fresh).restore(wrappers.GymWrapper(drawn).snapshot())
    assert fresh.images == []
