"""The older forms of `render`, `reset` and `step`, in gym and in PettingZoo."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import envkit
from envkit import wrappers
from envkit.core.stack import can_render


class Draws:
    metadata = {"render.modes": ["human", "rgb_array"]}

    def seed(self, seed):
        self.seeded = seed

    def render(self, mode="human"):
        return np.full((16, 16, 3), 200, np.uint8) if mode == "rgb_array" else mode


class Old(Draws):
    observation_space = action_space = spaces.Discrete(3)

    def reset(self):
        return 2

    def step(self, action):
        return 1, 1.0, True, {}


class Subclassed(Old, gymnasium.Env):
    """It inherits a `render_mode` of None."""


class Players(Draws):
    possible_agents = ["a", "b"]
    observation_spaces = action_spaces = dict.fromkeys("ab", spaces.Discrete(3))
    infos = {"a": {}, "b": {"TimeLimit.truncated": True}}


class OldParallel(Players):
    def reset(self):
        self.agents = ["a", "b"]
        return {"a": 1, "b": 2}

    def step(self, actions):
        self.agents = []
        return actions, {"a": 1, "b": 2}, {"a": True, "b": True}, self.infos


class OldTurns(Players):
    agent_iter = None

    def reset(self):
        self.agents, self.agent_selection, self.paid = ["a", "b"], "a", {"a": 0, "b": 0}
        self.rewards, self.dones = {"a": 0, "b": 0}, {"a": False, "b": False}

    def observe(self, agent):
        return 1

    def last(self, observe=True):
        agent = self.agent_selection
        return None, self.paid[agent], self.dones[agent], self.infos[agent]

    def step(self, action):
        if action is None:
            self.agents.pop(0)
            self.rewards, self.agent_selection = {}, "b"
        else:
            self.rewards = self.paid = {"a": 1, "b": 2}
            self.dones = {"a": True, "b": True}


@pytest.mark.parametrize("source", [Old, Subclassed, OldParallel, OldTurns])
def test_an_old_source_is_seeded_and_gives_frames(source):
    env = envkit.make_environment(source(), seed=7)
    env.reset()
    assert env.seeded == 7 and can_render(env) and (env.render() == 200).all()
    assert env.render("human") == env.render(mode="human") == "human"


@pytest.mark.extras
@pytest.mark.parametrize("source", [Old, Subclassed])
def test_old_frames_reach_pixels_videos_and_gymnasium(source, tmp_path):
    pixels = wrappers.PixelObservationWrapper(wrappers.GymWrapper(source()), 8, pixels_only=True)
    assert (pixels.reset().observation == 200).all()
    view = envkit.to_gymnasium(wrappers.GymWrapper(source()), render_mode="rgb_array")
    assert view.render().shape == (16, 16, 3)
    bridge = wrappers.GymWrapper(source())
    with wrappers.VideoWrapper(bridge, path=tmp_path, record_every=1) as env:
        env.reset(), env.step(0)
    assert len(env.video_paths) == 1


def test_a_source_that_lists_no_rgb_mode_gives_no_frames():
    source = Old()
    source.metadata = {"render.modes": ["human"]}
    env = wrappers.GymWrapper(source)
    assert not can_render(env) and env.render() == "human"


def test_old_dones_tell_termination_from_truncation():
    env = wrappers.PettingZooWrapper(OldParallel())
    assert env.reset().observation == {"a": 1, "b": 2}
    last = env.step({"a": 0, "b": 0})
    assert last.last() and (last.reward, last.discount) == ({"a": 1, "b": 2}, {"a": 0, "b": 1})
    env = wrappers.PettingZooAECWrapper(OldTurns())
    last = [env.step(0) for _ in range(2)][-1]
    assert last.last() and (last.reward.tolist(), last.discount.tolist()) == ([1, 2], [0, 1])


def test_a_reset_whose_info_is_none():
    class Terse(Old):
        def reset(self, seed=None):
            return 2, None

    env = wrappers.GymWrapper(Terse())
    assert (env.reset().observation, env.get_info()) == (2, {})


def test_an_old_wrapper_whose_reset_takes_no_seed():
    class Newer(Old):
        def reset(self, seed=None):
            return 2

    class Wrapper(Old):
        unwrapped = Newer()

    env = wrappers.GymWrapper(Wrapper(), seed=5)
    assert (env.reset().observation, env.seeded) == (2, 5)
