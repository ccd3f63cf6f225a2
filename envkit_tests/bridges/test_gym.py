import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import envkit
from envkit import specs, wrappers
from envkit_tests.sources import Echo, field


class Scripted(gymnasium.Env):
    observation_space = spaces.Box(-9, 9, (2,), np.float32)
    action_space = spaces.Box(-1, 1, (2,), np.float32)

    def __init__(self, *results):
        self.results, self.resets = iter(results), []

    def reset(self, *, seed=None, options=None):
        self.resets.append((seed, options))
        return np.zeros(2), {"from": "reset"}

    def step(self, action):
        action *= 0
        return next(self.results)


def last_of(*results, action=(0, 0)):
    env = wrappers.GymWrapper(Scripted(*results))
    env.reset()
    return [env.step(action) for _ in results][-1]


@pytest.mark.parametrize(
    ("end", "step_type", "discount"),
    [
        ((False, False, {}), "MID", 1),
        ((True, False, {}), "LAST", 0),
        ((False, True, {}), "LAST", 1),
        ((True, True, {}), "LAST", 0),
        ((True, {}), "LAST", 0),
        ((True, {"TimeLimit.truncated": True}), "LAST", 1),
        ((True, {"TimeLimit.truncated": False}), "LAST", 0),
        ((False, {}), "MID", 1),
    ],
)
def test_endings(end, step_type, discount):
    timestep = last_of(([0, 0], 0, *end))
    assert (timestep.step_type.name, timestep.discount) == (step_type, discount)


@pytest.mark.parametrize("reward", [1, True, np.float32(1), np.ones(1), np.ones((1, 1), int), [1]])
def test_sloppy_values_are_cast_to_their_specs(reward):
    assert wrappers.GymWrapper(Scripted()).reset().observation.dtype == np.float32
    timestep = last_of(([1, 2], reward, True, False, {}))
    assert (type(timestep.reward), timestep.reward) == (np.float64, 1)
    assert timestep.observation.dtype == np.float32


def test_wrong_shapes_are_never_broadcast_and_bounds_are_not_enforced():
    with pytest.raises(
        ValueError, match=r"GymWrapper: observation: expected shape \(2,\), got \(1,\)"
    ):
        last_of((np.ones(1), 0, False, False, {}))
    with pytest.raises(ValueError, match=r"GymWrapper: reward: expected shape \(\), got \(2,\)"):
        last_of((np.ones(2), np.ones(2), False, False, {}))
    np.testing.assert_equal(last_of(([99, np.nan], 0, False, False, {})).observation, [99, np.nan])


def test_a_reused_buffer_and_the_callers_action_are_safe():
    buffer, action = np.ones(2, np.float32), np.ones(2, np.float32)
    timestep = last_of((buffer, 0, False, False, {}), action=action)
    buffer[:] = 7
    assert timestep.observation.tolist() == action.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (3, "expected integers from 0 to 2, got 3"),
        (np.array(-1), "expected integers from 0 to 2, got -1"),
        (0.5, "expected whole numbers"),
        (np.nan, "expected whole numbers"),
        (2**70, "does not fit"),
        ([1], r"expected shape \(\), got \(1,\)"),
        (None, "expected numbers"),
        ("1", "expected numbers"),
    ],
)
def test_bad_actions_are_refused(action, message):
    env = wrappers.GymWrapper(Echo(spaces.Discrete(3)))
    assert env.step(action).first()
    with pytest.raises(ValueError, match=f"GymWrapper: action: .*{message}"):
        env.step(action)
    assert env.step(1.0).observation == 1


@pytest.mark.extras
def test_jax_arrays_are_actions():
    import jax.numpy as jnp

    env = envkit.make_environment("gym:Pendulum-v1", seed=0)
    rewards = []
    for action in ([0.5], jnp.array([0.5]), jnp.array([0.5], jnp.bfloat16)):
        env.reseed(0), env.reset()
        rewards.append(env.step(action).reward)
    assert rewards[0] == rewards[1] == rewards[2]


def test_the_seed_goes_to_the_first_reset_and_options_to_all():
    source = Scripted(([0, 0], 0, True, False, {"from": "step"}))
    env = wrappers.GymWrapper(source, seed=3, options={"hard": True})
    env.reseed(4)
    assert (source.resets, env.get_info()) == ([], {})
    infos = [(env.step([0, 0]), env.get_info()["from"])[1] for _ in range(3)]
    assert infos == ["reset", "step", "reset"]
    assert source.resets == [(4, {"hard": True}), (None, {"hard": True})]


def test_an_info_that_was_handed_out_never_changes():
    info = {"x": np.zeros(1)}
    env = wrappers.GymWrapper(Scripted(([0, 0], 0, False, False, info)))
    env.reset(), env.step([0, 0])
    kept = env.get_info()
    info["x"][0] = info["y"] = 1
    assert kept == {"x": 0}


def test_a_seed_fixes_the_run_and_episodes_differ():
    def starts():
        env = wrappers.GymWrapper(gymnasium.make("CartPole-v1"), seed=3)
        return [env.reset().observation.tolist() for _ in range(2)]

    assert starts() == starts()
    assert starts()[0] != starts()[1]
    assert starts()[0] == gymnasium.make("CartPole-v1").reset(seed=3)[0].tolist()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lambda: gymnasium.make_vec("CartPole-v1", 2, "sync"), "SyncVectorEnv is a vector env"),
        (lambda: gymnasium.make_vec("CartPole-v1", 2), "CartPoleVectorEnv is a vector env"),
        (lambda: "CartPole-v1", "envkit.load"),
        (lambda: envkit.load("gym:CartPole-v1"), "already a dm_env"),
    ],
)
def test_what_is_not_one_gym_environment_is_refused(source, message):
    with pytest.raises(TypeError, match=message):
        wrappers.GymWrapper(source())


def test_render_and_close_reach_the_source():
    env = wrappers.GymWrapper(gymnasium.make("CartPole-v1", render_mode="rgb_array"))
    env.reset()
    assert env.render().shape == (400, 600, 3)
    env.close()
    assert not env.unwrapped.isopen


@pytest.mark.extras
def test_an_old_gym_environment():
    import gym

    class Old(gym.Env):
        # What its reset returns looks like (observation, info).
        observation_space = gym.spaces.Tuple(
            [gym.spaces.Discrete(99), gym.spaces.Dict(x=gym.spaces.MultiDiscrete([2, 3]))]
        )
        action_space = gym.spaces.Discrete(2)

        def seed(self, seed):
            self.start = seed

        def reset(self):
            return self.start, {"x": [1, 2]}

        def step(self, action):
            return [action, {"x": [0, 0]}], 1, True, {"TimeLimit.truncated": True}

    env = wrappers.GymWrapper(Old(), seed=42)
    first = specs.validate(env.observation_spec(), env.reset().observation)
    assert (first[0], first[1]["x"].tolist()) == (42, [1, 2])
    assert field(env, "discount", 3) == [1, None, 1]
    with pytest.raises(TypeError, match="takes no options"):
        wrappers.GymWrapper(Old(), options={})


@pytest.mark.extras
def test_gyms_own_cartpole_equals_gymnasiums():
    from gym.envs.classic_control import CartPoleEnv

    old, new = wrappers.GymWrapper(CartPoleEnv(), seed=1), envkit.load("gym:CartPole-v1", seed=1)
    assert field(old, "observation", 30) == field(new, "observation", 30)
