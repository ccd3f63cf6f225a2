import functools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import envkit
from envkit import batch, wrappers
from envkit.testing import fakes
from envkit_tests.batch.test_gymnasium import Tally
from envkit_tests.trajectories import assert_same

pytestmark = pytest.mark.engines


@pytest.fixture(autouse=True)
def one_thread():
    import torch

    torch.set_num_threads(1)


class Masked(gymnasium.Env):
    """Only the action that the observation shows is legal."""

    observation_space = action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.legal = int(self.np_random.integers(4))
        return self.legal, {}

    def step(self, action):
        assert action == self.legal
        return self.reset()[0], 1.0, False, False, {}

    def action_masks(self):
        return np.arange(4) == self.legal


def limited(kind):
    return gymnasium.wrappers.TimeLimit(kind(), 5)


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1", "FrozenLake-v1"])
def test_it_equals_stable_baselines_own(task):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

    ours = batch.make(f"gym:{task}", 3, max_episode_steps=15).to_sb3()
    theirs = DummyVecEnv([functools.partial(gymnasium.make, task, 15)] * 3)
    assert isinstance(ours, VecEnv) and ours.observation_space == theirs.observation_space
    for env in (ours, theirs):
        env.seed(4), env.set_options([{}, {"low": 0.01, "high": 0.02}, {}])
    assert_same(ours.reset(), theirs.reset())
    rng, cuts = np.random.default_rng(0), 0
    for _ in range(60):
        actions = ours.batch.sample_actions(rng)
        (*found, infos), (*expected, their_infos) = ours.step(actions), theirs.step(actions)
        assert_same(found, expected)
        np.testing.assert_equal(infos, their_infos)
        assert ours.reset_infos == theirs.reset_infos
        cuts += sum("terminal_observation" in info for info in infos)
    assert cuts >= 12


def test_dicts_attributes_and_frames():
    from stable_baselines3.common.monitor import Monitor

    env = batch.make(lambda index: Monitor(Tally(index)), 2, "process", workers=1).to_sb3()
    assert env.reset()["total"].shape == (2, 1)
    env.set_attr("length", 7, -1)
    assert env.get_attr("length") == [1, 7] and env.get_attr("render_mode", 0) == [None]
    assert env.has_attr("get_episode_rewards") and not env.has_attr("action_masks")
    assert env.env_is_wrapped(Monitor) == [True, True]
    assert env.env_is_wrapped(gymnasium.wrappers.TimeLimit, [1]) == [False]
    env.close()
    env = batch.make("gym:CartPole-v1", 2).to_sb3("rgb_array")
    env.reset(), env.step_async(np.zeros(2, int)), env.reset()
    assert env.render().shape == (800, 600, 3) and env.metadata["render_fps"] == 50


class Idle:
    def predict(self, observations, **_):
        return np.zeros(len(observations), int), None


@pytest.mark.parametrize("where", ["batch", "inline", "process"])
def test_episode_statistics_stand_for_a_monitor(where):
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.monitor import Monitor

    source = functools.partial(fakes.CountingEnvironment, 3)  # Pays 1, 2 and 3.
    if where == "batch":
        members = batch.make(source, 2)
        assert members.to_sb3().env_is_wrapped(Monitor) == [False, False]
        members = members.wrap(wrappers.EpisodeStatisticsWrapper)
    else:
        members = batch.make(source, 2, where, wrappers=[wrappers.EpisodeStatisticsWrapper])
    with members.wrap(wrappers.SignRewardWrapper) as signed:
        env = signed.to_sb3()
        assert env.env_is_wrapped(Monitor) == env.env_is_wrapped(wrappers.SignRewardWrapper)
        assert env.env_is_wrapped(Monitor, 1) == [True]
        assert evaluate_policy(Idle(), env, 4, return_episode_rewards=True) == ([6] * 4, [3] * 4)


def test_later_steps_and_resets_leave_an_observation_alone():
    env = batch.make(Tally, 2).to_sb3()
    actions = np.ones(2, int), np.zeros((2, 1))
    seen = [env.reset(), env.step(actions)[0], env.reset(), env.step(actions)[0]]
    seen.append(env.step(actions)[0])
    assert [item["step"].tolist() for item in seen] == [[0, 0], [0, 1], [0, 0], [0, 1], [0, 0]]


@pytest.mark.parametrize("name", ["gym:CartPole-v1", "envpool:CartPole-v1"])
def test_ppo_learns(name):
    from stable_baselines3 import PPO

    env = batch.make(name, 8, agent_ready=True).wrap(wrappers.EpisodeStatisticsWrapper)
    model = PPO("MlpPolicy", env.to_sb3(), 1e-3, n_steps=128, batch_size=256, seed=0).learn(16_000)
    # A random policy scores about 22.
    assert np.mean([episode["r"] for episode in list(model.ep_info_buffer)[-20:]]) > 120


@pytest.mark.parametrize("form", ["single", "batch"])
def test_masked_ppo_finds_the_masks(form):
    from sb3_contrib import MaskablePPO

    if form == "single":
        env = envkit.to_gymnasium(envkit.make_environment(limited(Masked)))
    else:
        env = batch.make(lambda: limited(Masked), 2).wrap(wrappers.SinglePrecisionWrapper).to_sb3()
    model = MaskablePPO("MlpPolicy", env, n_steps=32, batch_size=32, n_epochs=1, seed=0).learn(64)
    assert model.rollout_buffer.action_masks.sum(-1).max() == 1


@pytest.mark.parametrize("form", ["single", "batch"])
def test_her_asks_the_source_for_rewards(form):
    from stable_baselines3 import DQN, HerReplayBuffer
    from stable_baselines3.common.envs import BitFlippingEnv

    def source():
        return limited(lambda: BitFlippingEnv(4))

    single = envkit.to_gymnasium(envkit.make_environment(source()))
    env = single if form == "single" else batch.make(source, 2).to_sb3()
    model = DQN(
        "MultiInputPolicy", env, buffer_size=500, replay_buffer_class=HerReplayBuffer, seed=0
    )
    sample = model.learn(150).replay_buffer.sample(100)
    after = sample.next_observations
    reached = (after["achieved_goal"] == after["desired_goal"]).all(1)
    assert sample.rewards.ravel().tolist() == (reached.float() - 1).tolist()
    assert 10 < reached.sum() < 90


@pytest.mark.parametrize("mode", ["Disabled", "SameStep"])
@pytest.mark.parametrize("name", ["gym:CartPole-v1", "envpool:CartPole-v1"])
def test_torchrl_sees_whole_episodes(name, mode):
    from torchrl.envs import GymWrapper

    vector = batch.make(name, 3, seed=0).to_gymnasium(autoreset_mode=mode)
    env = GymWrapper(vector, categorical_action_encoding=True)
    env.set_seed(0)
    steps = env.rollout(
        80, lambda td: td.set("action", env.action_spec.zero()), break_when_any_done=False
    )
    done = steps["next", "terminated"][..., 0]
    assert done.sum() > 15
    assert (steps["next", "observation"][done][:, 2].abs() > 0.2).all()
    assert (steps["observation"][:, 1:][done[:, :-1]].abs() <= 0.05).all()
    assert (steps["next", "reward"] == 1).all()
