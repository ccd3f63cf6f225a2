"""Only the control suite is loaded here, since Playground clones a repository for the others."""

import types

import numpy as np
import pytest

import envkit
from envkit import batch
from envkit.errors import UnsupportedError

pytestmark = pytest.mark.engines


@pytest.fixture(autouse=True)
def no_robots(monkeypatch, tmp_path):
    from mujoco_playground._src import mjx_env

    monkeypatch.setattr(mjx_env, "MENAGERIE_PATH", tmp_path / "absent")
    monkeypatch.setattr(mjx_env, "ensure_menagerie_exists", lambda: pytest.fail("It would clone."))


@pytest.fixture
def walk(monkeypatch):
    """A task shaped as the robots' are. It moves by its action, and ends at position 2."""
    import jax.numpy as jnp
    from ml_collections import ConfigDict
    from mujoco_playground import State, dm_control_suite

    def make(config, config_overrides):
        scales = config.reward_config.scales

        def at(position):
            observation = {"state": position[None], "privileged_state": jnp.full(2, position)}
            reward, done = scales.alive + scales.far * position, jnp.float32(position >= 2)
            return State(position, observation, reward, done, {"far": position}, {})

        return types.SimpleNamespace(
            reset=lambda key: at(jnp.float32(0)),
            step=lambda state, action: at(state.data + action[0]),
            action_size=1,
            dt=0.1,
        )

    rewards = {"scales": {"alive": 1.0, "far": 0.0}}
    config = {"episode_length": 4, "action_repeat": 3, "reward_config": rewards}
    monkeypatch.setitem(dm_control_suite._envs, "Walk", make)
    monkeypatch.setitem(dm_control_suite._cfgs, "Walk", lambda: ConfigDict(config))
    return "playground:Walk"


def test_values_infos_and_bounds_are_those_of_playground():
    import jax
    from mujoco_playground import registry

    source = registry.load("CartpoleBalance", config_overrides={"impl": "jax"})
    env = envkit.load("playground:CartpoleBalance", seed=3, episode_length=3)
    spec = env.action_spec()
    assert [[spec.minimum, spec.maximum]] == source.mj_model.actuator_ctrlrange.tolist()
    state = jax.jit(source.reset)(jax.random.split(jax.random.PRNGKey(3))[1])
    np.testing.assert_allclose(env.reset().observation, state.obs, atol=1e-6)
    step = jax.jit(source.step)
    for index, action in enumerate(np.float32([[1], [-0.5], [0.25]])):
        state, timestep = step(state, action), env.step(action)
        env.observation_spec().validate(timestep.observation)
        np.testing.assert_allclose(timestep.observation, state.obs, atol=1e-6)
        assert timestep.reward == pytest.approx(float(state.reward))
        assert env.get_info() == pytest.approx(jax.tree.map(float, state.metrics))
        assert (timestep.last(), timestep.discount) == (index == 2, 1)
    assert env.step(action).first()


def test_a_real_task_restarts_inside_jit():
    import jax

    functions = batch.make("playground:PendulumSwingup", 2, episode_length=np.int64(2)).to_jax()

    @jax.jit
    def play(key, actions):
        return jax.lax.scan(functions.step, functions.reset(key)[0], actions)[1]

    timesteps = play(jax.random.key(0), np.zeros((5, 2, 1), np.float32))
    assert timesteps.step_type.T.tolist() == [[1, 2, 0, 1, 2]] * 2
    assert timesteps.discount[1].tolist() == [1, 1]


def test_a_repeat_stops_at_the_end_and_only_the_time_limit_is_a_truncation(walk):
    env, actions = batch.make(walk, 3, seed=0), np.float32([[0.25], [0.5], [1]])
    env.reset()
    timestep = env.step(actions)
    assert timestep.last().tolist() == [False, False, True]
    assert (timestep.reward.tolist(), timestep.discount.tolist()) == ([3, 3, 2], [1, 1, 0])
    assert timestep.observation["state"].tolist() == [[0.75], [1.5], [2]]
    timestep = env.step(actions)
    assert timestep.last().tolist() == [True, True, False]
    # The second member reaches its goal on the last step that the limit allows.
    assert (timestep.reward[:2].tolist(), timestep.discount[:2].tolist()) == ([1, 1], [1, 0])


def test_dict_observations_keep_to_their_specs(walk):
    report = envkit.check(batch.make(walk, 2, seed=0))
    assert report.ok, report


def test_a_nested_argument_changes_only_what_it_names(walk):
    env = envkit.load(walk, action_repeat="1", reward_config={"scales": {"far": "10"}})
    env.reset()
    assert env.step([0.5]).reward == 1 + 10 * 0.5


def test_robots_are_listed_and_never_downloaded_unasked():
    from mujoco_playground import registry

    assert envkit.suites.playground.SUITE.tasks() == sorted(registry.ALL_ENVS)
    for task in ("Go1JoystickFlatTerrain", "AeroCubeRotateZAxis"):
        with pytest.raises(FileNotFoundError, match="Menagerie.*ensure_menagerie_exists"):
            envkit.load(f"playground:{task}")


@pytest.mark.parametrize(
    "task, arguments, error, message",
    [
        ("walkerwalk", {}, ValueError, "no task 'walkerwalk'.*WalkerWalk"),
        ("WalkerWalk", {"episode_len": 1}, TypeError, "no argument 'episode_len'.*episode_length"),
        ("Go1Getup", {"reward_config": {"scale": {}}}, TypeError, "reward_config takes no.*scales"),
        ("WalkerWalk", {"episode_length": 0}, ValueError, "episode_length must be"),
        ("WalkerWalk", {"action_repeat": 0}, ValueError, "action_repeat must be"),
        ("WalkerWalk", {"impl": "warp"}, UnsupportedError, "impl='jax'"),
        ("CartpoleBalance", {"vision": True}, UnsupportedError, "vision=False"),
    ],
)
def test_what_cannot_work_is_refused_by_name(task, arguments, error, message):
    with pytest.raises(error, match=message):
        batch.make(f"playground:{task}", 2, **arguments)
