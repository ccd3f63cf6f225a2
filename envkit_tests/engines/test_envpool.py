import copy
import os
import warnings

import gymnasium
import numpy as np
import pytest
import tree

import envkit
from envkit import batch, specs, wrappers
from envkit.core.extraction import has_only_transforms
from envkit_tests.contract.catalogue import all_cases
from envkit_tests.trajectories import assert_first_ready_equals_lockstep, assert_same

pytestmark = pytest.mark.engines
CARTPOLE, PENDULUM, CHEETAH = (f"envpool:{x}-v1" for x in ("CartPole", "Pendulum", "CheetahRun"))


def pool(name, size, seed=0, **arguments):
    import envpool

    seeds = [batch.member_seed(seed, index) % 2**31 for index in range(size)]
    with warnings.catch_warnings(action="ignore"):
        return envpool.make_gymnasium(name[8:], num_envs=size, seed=seeds, **arguments)


def staggered(env, steps=60):
    """Steps, with restarts and partial resets in between."""
    rng, seen = np.random.default_rng(0), [env.reset()]
    for step in range(steps):
        restart = rng.random(env.size) < 0.1 if step % 20 else np.ones(env.size, bool)
        seen.append(env.step(env.sample_actions(rng), restart))
        if step % 7 == 0:
            seen.append(env.reset([2, 0]))
    return seen


def one_by_one(name, size, **arguments):
    with pytest.warns(UserWarning, match="made and stepped alone"):
        return batch.make(name, size, seed=0, **{"wrappers": [lambda env: env], **arguments})


@pytest.mark.parametrize("name", [CARTPOLE, PENDULUM, CHEETAH, "envpool:Pong-v5"])
def test_values_are_envpools_own_and_fit_the_specs(name):
    ours, theirs = (
        batch.make(name, 3, seed=0, max_episode_steps=25),
        pool(name, 3, max_episode_steps=25),
    )
    assert_same(ours.reset().observation, theirs.reset()[0])
    rng, spec, lasts = np.random.default_rng(0), ours.batched_spec(), 0
    for _ in range(60):
        actions = ours.sample_actions(rng)
        timestep = ours.step(actions)
        observation, reward, terminated, truncated, info = theirs.step(actions)
        assert_same(timestep.observation, observation)
        tree.map_structure(lambda leaf, x: leaf.validate(x), spec.observations, observation)
        assert timestep.reward.tolist() == np.where(timestep.first(), 0, reward).tolist()
        assert timestep.last().tolist() == (terminated | truncated).tolist()
        assert timestep.first().tolist() == (info["elapsed_step"] == 0).tolist()
        assert timestep.discount.tolist() == (~terminated).tolist()
        lasts += timestep.last().sum()
    assert lasts >= 6


def test_the_time_limit_is_a_truncation():
    env = envkit.load(PENDULUM, seed=0)
    last = [env.step([0]) for _ in range(201)][-1]
    assert last.last() and last.discount == 1
    assert envkit.to_gymnasium(env).spec is None  # It cannot be copied.
    vector = batch.make("envpool:Pong-v5", 2).to_gymnasium()
    assert vector.get_attr("spec")[0].max_episode_steps == 27_000
    assert vector.metadata["render_fps"] == 15


def test_a_limit_that_the_task_ignores_is_enforced():
    env = batch.make("envpool:CliffWalking-v1", 2, max_episode_steps=2)
    seen = [env.step([0, 0], [1] * (step == 1)) for step in range(6)]
    assert np.array([t.step_type for t in seen]).T.tolist() == [
        [0, 1, 2, 0, 1, 2],
        [0, 0, 1, 2, 0, 1],
    ]
    assert all(t.discount.all() for t in seen)


def test_bounds_that_mean_none_are_infinite():
    assert pool(CHEETAH, 1).observation_space["velocity"].low[0] > 0
    leaf = envkit.load(CHEETAH).observation_spec()["velocity"]
    assert (leaf.minimum, leaf.maximum) == (-np.inf, np.inf)
    assert envkit.load(PENDULUM).observation_spec().minimum.tolist() == [-1, -1, -8]


@pytest.mark.parametrize("name", [CARTPOLE, CHEETAH])
def test_partial_resets_equal_those_of_members_alone(name):
    together, alone = batch.make(name, 4, seed=0), one_by_one(name, 4)
    assert_same(staggered(together), staggered(alone))
    together.reset([3, 1]), alone.reset([3, 1])
    assert together.get_info() == alone.get_info()
    assert [info["elapsed_step"] == 0 for info in together.get_info([3, 1])] == [True, True]


def test_seeds():
    def run(env):
        return np.array([timestep.observation[:2] for timestep in staggered(env, 20)]).tolist()

    env = batch.make(CARTPOLE, 3, seed=2**32 - 1)
    first = run(env)
    assert run(env) != first
    env.reseed(2**32 - 1)
    assert run(env) == first
    assert run(batch.make(CARTPOLE, 3, seed=0)) != first
    assert run(batch.make(CARTPOLE, 3)) != run(batch.make(CARTPOLE, 3))
    env.reseed(0)
    with pytest.raises(envkit.UnsupportedError, match="all its members at once"):
        env.reset([1])
    seen, _ = env.to_gymnasium().reset(seed=[5, 6, 5])
    assert seen[0].tolist() == seen[2].tolist() == envkit.load(CARTPOLE, 5).reset()[3].tolist()


def batchable():
    for case in all_cases():
        if case.general and not case.extras and has_only_transforms(case.wrapper):
            yield case


def test_every_batch_wrapper_that_suits_gives_what_it_gives_on_other_batches():
    used = 0
    for name in (CARTPOLE, "envpool:MiniGrid-Empty-Random-5x5-v0", PENDULUM):
        together, alone = batch.make(name, 3, seed=0), one_by_one(name, 3)
        for case in batchable():
            try:
                reference = alone.wrap(case.build)
            except (envkit.SpecError, envkit.UnsupportedError):
                continue  # It does not suit the task.
            assert_same(staggered(together.wrap(case.build), 12), staggered(reference, 12))
            used += 1
    assert used > 50


def test_agent_ready_and_the_checker():
    env = batch.make(CHEETAH, 4, seed=0, agent_ready=True, workers=1)
    assert env.reset().observation["velocity"].dtype == np.float32
    assert envkit.check(batch.make(CARTPOLE, 4)).ok and envkit.check(PENDULUM).ok


def test_a_pool_of_the_users_own():
    env = batch.from_gymnasium(pool(CHEETAH, 3, seed=9), seed=0)
    assert not specs.diff(
        envkit.make_environment_spec(env), envkit.make_environment_spec(envkit.load(CHEETAH))
    )
    assert_same(staggered(env, 10), staggered(batch.make(CHEETAH, 3, seed=0), 10))


def test_a_pool_beneath_a_vector_wrapper():
    with pytest.raises(envkit.UnsupportedError, match="Give the pool itself"):
        batch.from_gymnasium(gymnasium.vector.VectorWrapper(pool(CHEETAH, 2)))


def test_rendering_outlasts_a_reseed():
    env = batch.make(CARTPOLE, 2, render_mode="rgb_array", render_width=60, render_height=40)
    env.reseed(1), env.reset()
    assert [frame.shape for frame in env.render()] == [(40, 60, 3)] * 2
    with pytest.raises(envkit.UnsupportedError, match="render_mode='rgb_array'"):
        batch.make(CARTPOLE, 2).render()


def test_an_interrupted_step_ends_every_episode(monkeypatch):
    env = batch.make(CARTPOLE, 3, seed=0)
    first = env.reset().observation

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(env._engine._pool), "recv", interrupt)
        env.step([0, 0, 0])
    timestep = env.step([0, 0, 0])
    assert timestep.first().all() and (timestep.observation != first).all()
    env.step([0, 0, 0])
    assert [info["elapsed_step"] for info in env.get_info()] == [1, 1, 1]


def test_refusals(monkeypatch):
    with pytest.raises(ValueError, match="no task 'Cartpole-v1'.*CartPole-v1"):
        envkit.load("envpool:Cartpole-v1")
    with pytest.raises(TypeError, match="no argument 'num_envs'"):
        batch.make(CARTPOLE, 4, num_envs=2)
    with pytest.raises(envkit.UnsupportedError, match="several players"):
        batch.make("envpool:TicTacToe-v1", 2)
    env = batch.make(CARTPOLE, 2)
    with pytest.raises(envkit.SpecError, match="member 1.*0 to 1"):
        env.reset(), env.step([0, 2])
    with pytest.raises(envkit.UnsupportedError, match="cannot be saved"):
        env.snapshot()
    with pytest.raises(envkit.UnsupportedError, match="cannot be copied"):
        copy.deepcopy(wrappers.StepLimitWrapper(envkit.load(CARTPOLE), 3))
    monkeypatch.setattr(os, "getpid", lambda: 0)
    with pytest.raises(RuntimeError, match="fork"):
        env.reset()


@pytest.mark.parametrize("options", [{}, {"batch_size": 2}])
def test_first_ready_stepping_equals_lockstep(options):
    def limited(**options):
        return batch.make(CARTPOLE, 6, seed=0, **options).wrap(wrappers.StepLimitWrapper, 12)

    with limited(**options) as env:
        assert_first_ready_equals_lockstep(env, limited(), steps=60)


def test_an_asynchronous_pool_steps_any_number_of_members():
    def scores(**options):
        with batch.make(CARTPOLE, 7, **options) as env:
            env.reseed(0)
            env = env.wrap(wrappers.ActionRepeatWrapper, 2)
            return envkit.loops.run_rollouts(env, lambda seen: seen[:, 2] > 0).returns

    assert_same(scores(batch_size=3), scores())


def test_action_repeat_on_the_pool_equals_that_on_one_member():
    env = batch.make(CARTPOLE, 3, seed=0).wrap(wrappers.ActionRepeatWrapper, 4)
    one = wrappers.ActionRepeatWrapper(envkit.load(CARTPOLE, seed=batch.member_seed(0, 1)), 4)
    for _ in range(20):
        ours, theirs = env.step([0, 1, 0]), one.step(1)
        assert (ours.step_type[1], ours.reward[1]) == (theirs.step_type, theirs.reward or 0)
        np.testing.assert_array_equal(ours.observation[1], theirs.observation)


def test_a_level_that_sets_its_own_limit_lasts_as_long_as_in_envpool():
    with envkit.load("envpool:BabyAI-GoToObj-v0", seed=0) as env:
        env.reset()
        assert [env.step(0).last() for _ in range(64)] == [False] * 63 + [True]


def test_a_reset_after_a_lost_life_goes_on_with_the_game():
    with envkit.load("envpool:Breakout-v5", seed=0, episodic_life=True) as env:
        for lives in (4, 3, 2):
            env.reset()
            while not env.step(1).last():
                pass
            assert env.get_info()["lives"] == lives


def test_a_lost_life_has_discount_zero_if_that_is_asked_for():
    with envkit.load("envpool:Breakout-v5", seed=0, zero_discount_on_life_loss=True) as env:
        env.reset()
        seen = [(env.step(1).discount, env.get_info()["lives"]) for _ in range(60)]
    assert [lives for discount, lives in seen if discount == 0] == [4, 3]
