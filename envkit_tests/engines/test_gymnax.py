import numpy as np
import pytest

import envkit
from envkit import batch, specs
from envkit_tests.trajectories import assert_first_ready_equals_lockstep

pytestmark = pytest.mark.engines


def test_the_last_observation_is_the_true_one():
    import gymnax
    import jax

    source, params = gymnax.make("CartPole-v1")
    env = envkit.load("gymnax:CartPole-v1", seed=0)
    timestep = env.reset()
    state = source.reset(key := jax.random.PRNGKey(0))[1]
    state = state.replace(
        **dict(zip(("x", "x_dot", "theta", "theta_dot"), timestep.observation, strict=True))
    )
    while not timestep.last():
        timestep = env.step(1)
        _, state, reward, terminated, _, info = source.step(key, state, 1, params)
        np.testing.assert_allclose(timestep.observation, info["final_observation"], atol=1e-5)
        assert (timestep.reward, timestep.last()) == (reward, terminated)
    assert timestep.discount == 0 and abs(timestep.observation[2]) > 0.2
    assert abs(env.step(1).observation).max() <= 0.05


def test_a_member_equals_the_task_loaded_with_its_seed():
    members = batch.make("gymnax:Pendulum-v1", 3, seed=1, max_steps_in_episode=4, g=3.0)
    alone = envkit.load(
        "gymnax:Pendulum-v1", batch.member_seed(1, 2), max_steps_in_episode=4, g=3.0
    )
    for step in range(12):
        rows, row = members.step(np.ones((3, 1))), alone.step([1])
        np.testing.assert_allclose(rows.observation[2], row.observation, atol=1e-5)
        assert rows.step_type[2] == row.step_type == [0, 1, 1, 1, 2][step % 5]
        assert rows.discount[2] == 1


@pytest.mark.parametrize(
    "task",
    [
        "Breakout-MinAtar",
        "DeepSea-bsuite",
        "FrozenLake-misc",
        "GaussianBandit-misc",
        "MemoryChain-bsuite",
        "MetaMaze-misc",
        "UmbrellaChain-bsuite",
    ],
)
def test_tasks_keep_to_their_specs(task):
    report = envkit.check(batch.make(f"gymnax:{task}", 16, seed=0))
    assert report.ok, report


def test_arguments_and_snapshots():
    env = envkit.make_environment("gymnax:Catch-bsuite", seed=0, rows=6)
    assert env.observation_spec().shape == (6, 5)
    assert specs.equal(env.action_spec(), specs.DiscreteArray(3, name="action"))
    env.reset()
    snapshot = env.snapshot()
    expected = [env.step(0).observation.tolist() for _ in range(15)]
    env.restore(snapshot)
    assert [env.step(0).observation.tolist() for _ in range(15)] == expected
    with pytest.raises(TypeError, match="no argument 'gravty'.*gravity"):
        envkit.load("gymnax:CartPole-v1", gravty=1)
    with pytest.raises(ValueError, match="no task 'Cartpole-v1'"):
        batch.make("gymnax:Cartpole-v1", 2)
    with pytest.raises(ValueError, match="gravity is"):
        batch.make("gymnax:CartPole-v1", 2).restore(
            batch.make("gymnax:CartPole-v1", 2, gravity=1.0).snapshot()
        )


@pytest.mark.parametrize("task", ["BinPack-v2", "Connector-v3"])
def test_jumanji_with_nested_records_and_with_several_agents(task):
    import jumanji
    from jumanji.specs import jumanji_specs_to_dm_env_specs as convert

    source = jumanji.make(task)
    spec = (source.observation_spec, source.action_spec, source.reward_spec, source.discount_spec)
    spec = specs.EnvironmentSpec(*map(convert, spec))
    env = batch.from_jax(source.reset, lambda s, a, _: source.step(s, a), spec, 2, seed=0)
    rng, seen = np.random.default_rng(0), [env.reset()]
    while not seen[-1].last().any():
        seen.append(env.step(env.sample_actions(rng)))
    specs.validate(env.batched_spec().observations, seen[-1].observation)
    assert seen[-1].reward.shape == (2, *source.reward_spec.shape)
    assert env.step(env.sample_actions(rng)).first().tolist() == seen[-1].last().tolist()


def test_members_that_stand_still_keep_their_state_and_their_key():
    env, twin = (batch.make("gymnax:CartPole-v1", 5, seed=0) for _ in range(2))
    assert_first_ready_equals_lockstep(env, twin, steps=60)


def registered(name, wrap):
    import gymnax

    if name not in gymnax.registered_envs:
        gymnax.register(name, lambda: wrap(gymnax.make("CartPole-v1")[0]))
    return f"gymnax:{name}"


def test_a_task_keeps_its_own_wrappers():
    from gymnax.wrappers import LogWrapper, StickyActionWrapper

    # It always sticks, so every action is the initial 0, and the cart goes left.
    name = registered("LoggedStuck-v0", lambda task: LogWrapper(StickyActionWrapper(task, 1.0)))
    env = envkit.load(name, seed=0, max_steps_in_episode=3)
    seen = [env.step(1) for _ in range(4)]
    speeds = [timestep.observation[1] for timestep in seen]
    np.testing.assert_allclose(np.diff(speeds), [-0.195] * 3, atol=0.005)
    assert seen[-1].last() and seen[-1].discount == 1
    assert env.get_info()["returned_episode_lengths"] == 3


def test_a_wrapper_that_forgets_the_last_observation_is_refused():
    from gymnax.wrappers.purerl import GymnaxWrapper

    class Doubled(GymnaxWrapper):
        def step(self, *arguments):
            observation, *rest = self._env.step(*arguments)
            return 2 * observation, *rest

    with pytest.raises(envkit.UnsupportedError, match="final_observation.*change both alike"):
        envkit.load(registered("Doubled-v0", Doubled))
