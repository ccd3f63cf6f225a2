"""A batch with all its layers, as pure functions."""

import dm_env
import numpy as np
import pytest
import tree
from dm_env import TimeStep

import envkit
from envkit import batch, specs, wrappers
from envkit_tests.sources import Smooth

pytestmark = pytest.mark.engines
SPEC = ({"x": specs.Array((2,), np.float32)}, specs.BoundedArray((), np.float32, 0, 4))
ACTIONS = np.random.default_rng(0).uniform(0, 1, (24, 3)).astype(np.float32)


def reset(key):
    return 0.0, dm_env.restart({"x": np.zeros(2, np.float32)})


def step(total, action, key):
    import jax.numpy as jnp

    total += action
    observation, is_over = {"x": jnp.stack([total, -action])}, total > 5
    timestep = TimeStep(1 + is_over, action, jnp.where(is_over, 0.0, 0.5), observation)
    return total, timestep, {"total": total}


def walks(*layers):
    env = batch.from_jax(reset, step, SPEC, 3, seed=0)
    for wrapper, *arguments in layers:
        env = env.wrap(wrapper, *arguments)
    return env


def scanned(functions, seed=0, actions=ACTIONS):
    import jax

    def run(key):
        return jax.lax.scan(functions.step, functions.reset(key)[0], actions)

    assert "callback" not in str(jax.make_jaxpr(run)(jax.random.key(0)))
    return jax.jit(run)(jax.random.key(seed))


w = wrappers
STACKS = [
    [],
    [(w.CanonicalSpecWrapper, True), (w.ConcatObservationWrapper,), (w.FrameStackingWrapper, 3)],
    [(w.NormalizeObservationWrapper,), (w.NormalizeRewardWrapper,), (w.ClipRewardWrapper,)],
    [(w.ActionDelayWrapper, 2), (w.StepLimitWrapper, 5), (w.ObservationActionRewardWrapper,)],
    [(w.StepLimitWrapper, 7), (w.ActionRepeatWrapper, 3), (w.NormalizeObservationWrapper,)],
    [(w.MapRewardWrapper, lambda reward: reward * 2), (Smooth,), (w.ActionRepeatWrapper, 1)],
]


@pytest.mark.parametrize("layers", STACKS)
def test_a_scan_gives_the_batchs_values(layers):
    env = walks(*layers)
    _, ours = scanned(env.to_jax())
    env.reset()
    theirs = tree.map_structure(lambda *rows: np.stack(rows), *map(env.step, ACTIONS))
    assert theirs.last().any()
    for found, expected in zip(tree.flatten(ours), tree.flatten(theirs), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


def test_the_pipeline_has_what_the_state_learnt_and_the_batch_has_not():
    env = walks((w.NormalizeObservationWrapper,))
    functions = env.to_jax()
    pipeline = functions.pipeline(scanned(functions)[0])
    assert "empty" in repr(env.statistics)
    env.reset(), [env.step(row) for row in ACTIONS]
    first, expected = dm_env.restart({"x": [1.0, 1.0]}), envkit.Pipeline.of(env)
    ours, theirs = (p.observe(p.init(), first)[1].observation["x"] for p in (pipeline, expected))
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)


@pytest.mark.parametrize("counted", [[], [(w.EpisodeStatisticsWrapper,)]])
def test_the_info_has_the_sources_entries_and_the_episodes_own_return(counted):
    functions = walks(*counted, (w.ScaleRewardWrapper, 10)).to_jax()
    info = functions.info(scanned(functions, actions=np.float32([[1, 3, 4]] * 3))[0])
    assert info["total"].tolist() == info["episode"]["r"].tolist() == [3, 0, 0]
    assert info["episode"]["l"].tolist() == [3, 0, 0]


def test_random_layers_draw_from_the_key_under_vmap():
    import jax

    functions = walks((w.ObservationNoiseWrapper, 1.0)).to_jax()
    keys = jax.vmap(jax.random.PRNGKey)(np.array([*range(500), 0]))
    seen = np.asarray(jax.vmap(functions.reset)(keys)[1].observation["x"])
    assert (seen[0] == seen[-1]).all() and len(np.unique(seen)) > 2990
    assert (seen.mean(), seen.std()) == pytest.approx((0, 1), abs=0.06)


def test_gradients_pass_through_the_layers_and_the_source():
    import jax

    functions = walks((w.CanonicalSpecWrapper,), (w.ScaleRewardWrapper, 3)).to_jax()
    state, _ = functions.reset(jax.random.key(0))
    gradient = jax.grad(lambda actions: functions.step(state, actions)[1].reward.sum())
    assert gradient(np.zeros(3, np.float32)).tolist() == [6, 6, 6]


def test_what_a_trace_would_get_wrong_is_refused():
    with pytest.raises(envkit.UnsupportedError, match="not made of JAX functions"):
        batch.make("gym:Pendulum-v1", 2).to_jax()
    with pytest.raises(envkit.UnsupportedError, match="Put it above"):
        walks((w.NormalizeObservationWrapper,), (w.ActionRepeatWrapper, 2)).to_jax()
    rng = np.random.default_rng(0)
    noisy = walks((w.MapRewardWrapper, lambda reward: reward + rng.normal()))
    with pytest.raises(envkit.UnsupportedError, match="MapRewardWrapper.*draws random numbers"):
        scanned(noisy.to_jax())


@pytest.mark.parametrize("name", ["gymnax:CartPole-v1", "jumanji:Snake-v1"])
def test_tasks_by_name_restart_and_keep_to_their_specs(name):
    env = batch.make(name, 4, agent_ready=True).wrap(w.StepLimitWrapper, 5)
    actions = np.stack([env.sample_actions(np.random.default_rng(seed)) for seed in range(12)])
    _, seen = scanned(env.to_jax(), actions=actions)
    assert (seen.first()[1:] == seen.last()[:-1]).all() and seen.first().any(0).all()
    observations = tree.map_structure(np.asarray, seen.observation)
    specs.validate(env.observation_spec(), observations, batch_shape=(12, 4))


def test_a_normaliser_goes_on_learning_in_float32():
    import jax

    def timestep(step_type, t):  # 300 for 200,000 steps, and then 302 for as many.
        return dm_env.TimeStep(step_type, 0.0, 1.0, 300.0 + 2 * (t >= 200_000))

    leaf = specs.Array((), np.float32)
    batch = envkit.batch.from_jax(
        lambda key: (0, timestep(0, 0)), lambda t, *_: (t + 1, timestep(1, t)), (leaf, leaf), 2
    )
    functions, zeros = batch.wrap(wrappers.NormalizeObservationWrapper).to_jax(), np.zeros(2)
    state, _ = functions.reset(jax.random.key(0))
    state = jax.lax.fori_loop(0, 400_000, lambda _, x: functions.step(x, zeros)[0], state)
    pipeline = functions.pipeline(state)
    _, seen = pipeline.observe(pipeline.init(), dm_env.restart(303.0))
    assert seen.observation == pytest.approx(2, abs=1e-3)  # The mean is 301, and the deviation 1.


def test_a_function_may_call_jax():
    import jax

    def function(x):
        return jax.numpy.tanh(x).at[0].set(7)

    batch = envkit.batch.make("gymnax:Pendulum-v1", 2)
    _, plain = batch.to_jax().reset(jax.random.key(0))
    functions = batch.wrap(wrappers.MapObservationWrapper, function).to_jax()
    seen = jax.jit(functions.reset)(jax.random.key(0))[1].observation
    assert (
        seen.shape == plain.observation.shape
        and (seen[:, 0] == 7).all()
        and (seen[:, 1:] < 0.77).all()
    )
