"""These also run on the floor of JAX."""

import copy
import pickle

import dm_env
import numpy as np
import pytest
from dm_env import StepType, TimeStep

import envkit
from envkit import batch, specs, wrappers
from envkit_tests.trajectories import assert_same

pytestmark = pytest.mark.engines
SPEC = (
    {"total": specs.Array((), np.float32), "noise": specs.Array((2,), np.float32)},
    specs.DiscreteArray(3),
)


def observe(total, key):
    import jax

    return {"total": total, "noise": jax.random.normal(key, (2,))}


def reset(key):
    return 0, dm_env.restart(observe(0.0, key)), {"fresh": True}


def step(total, action, key):
    """Ends at 4 or more, by termination unless the total is just 4."""
    import jax.numpy as jnp

    total = total + action * 1.0
    step_type = jnp.where(total >= 4, StepType.LAST, StepType.MID)
    return total, TimeStep(step_type, action, total <= 4, observe(total, key)), {"action": action}


def test_values_by_hand():
    env = batch.from_jax(reset, step, SPEC, 2, seed=0)
    seen = [env.step(actions) for actions in ([9, 9], [2, 1], [2, 2], [9, 2], [1, 9])]
    assert [t.step_type.tolist() for t in seen] == [[0, 0], [1, 1], [2, 1], [0, 2], [1, 0]]
    assert [t.observation["total"].tolist() for t in seen] == [
        [0, 0],
        [2, 1],
        [4, 3],
        [0, 5],
        [1, 0],
    ]
    assert [t.reward.tolist() for t in seen] == [[0, 0], [2, 1], [2, 2], [0, 2], [1, 0]]
    assert [t.discount.tolist() for t in seen] == [[1, 1], [1, 1], [1, 1], [1, 0], [1, 1]]
    assert env.get_info() == [{"action": 1}, {"fresh": True}]
    assert env.reset([0]).observation["total"].tolist() == [0]
    assert env.step([1, 2]).observation["total"].tolist() == [1, 2]
    assert type(seen[1].reward) is np.ndarray and seen[1].reward.dtype == np.float32
    assert seen[1].observation["noise"].flags.writeable
    assert envkit.check(env).ok


def test_the_step_is_compiled_once():
    calls = []
    env = batch.from_jax(reset, lambda *given: calls.append(0) or step(*given), SPEC, 8, seed=0)
    env.step([0] * 8)
    traces, rng = len(calls), np.random.default_rng(0)
    for _ in range(20):
        env.step(env.sample_actions(rng)), env.reset([3])
    assert len(calls) == traces


def noise(env, steps=8):
    return np.array([env.step([2] * env.size).observation["noise"] for _ in range(steps)])


def test_each_member_has_keys_of_its_own():
    env = batch.from_jax(reset, step, SPEC, 3, seed=2**32 - 1)
    first = noise(env)
    assert len(np.unique(first)) == first.size
    small = batch.from_jax(reset, step, SPEC, 2, seed=2**32 - 1)
    small.reset([1]), small.reset([0])  # Neither uses the other's key.
    np.testing.assert_allclose(noise(small, 7), first[1:, :2], rtol=1e-6)
    env.reseed(2**32 - 1), env.reset()
    assert_same(noise(env, 7), first[1:])
    assert (noise(batch.from_jax(reset, step, SPEC, 3)) != first).all()


def test_snapshots_and_copies_go_on_exactly():
    def make(seed):
        return batch.from_jax(reset, step, SPEC, 2, seed).wrap(wrappers.FrameStackingWrapper, 2)

    env, other = make(0), make(1)
    noise(env, 2)
    twin = copy.deepcopy(env)
    other.restore(pickle.loads(pickle.dumps(env.snapshot())))
    assert other.get_info() == env.get_info()
    expected = noise(env)
    assert_same(noise(other), expected)
    assert_same(noise(twin), expected)


def test_a_typed_key_in_the_state():
    import jax

    def own_reset(key):
        return jax.random.wrap_key_data(key), dm_env.restart(observe(0.0, key))

    def own_step(key, action, _):
        key = jax.random.fold_in(key, 1)
        return key, dm_env.transition(0, observe(1.0, key))

    seen = noise(batch.from_jax(own_reset, own_step, SPEC, 2, seed=0))
    assert len(np.unique(seen)) == seen.size


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (
            (reset, lambda state, action: 0, SPEC),
            TypeError,
            r"step must take \(state, action, key\)",
        ),
        ((lambda key: (0, 0.0), step, SPEC), TypeError, r"reset must return \(state, timestep\)"),
        ((reset, step, SPEC[0]), TypeError, "spec must be an EnvironmentSpec"),
        (
            (reset, step, ({**SPEC[0], "noise": specs.Array((3,), float)}, SPEC[1])),
            envkit.SpecError,
            r"from_jax: observation/noise: expected shape \(3,\)",
        ),
        (
            (lambda key: (np.zeros(()), dm_env.restart({"total": 0})), step, SPEC),
            envkit.SpecError,
            "noise",
        ),
    ],
)
def test_mistakes_are_refused_before_any_step(arguments, error, message):
    with pytest.raises(error, match=message):
        batch.from_jax(*arguments, 2)


def test_a_wrong_step_type_and_another_simulators_snapshot_are_refused():
    def giving(step_type):
        def own(total, action, key):
            return total, TimeStep(step_type, 0, 1, observe(0.0, key))

        return batch.from_jax(reset, own, SPEC, 2)

    with pytest.raises(envkit.SpecError, match="MID or StepType.LAST, got bool"):
        giving(False)
    for wrong in (0, 3):
        env = giving(wrong)
        env.step([0, 0])
        with pytest.raises(envkit.SpecError, match=f"MID or StepType.LAST, got {wrong}"):
            env.step([0, 0])
    with pytest.raises(ValueError, match="built differently: step is"):
        giving(1).restore(batch.from_jax(reset, step, SPEC, 2).snapshot())


def test_wide_integers_are_right_or_refused():
    import jax.numpy as jnp

    def echo(first):
        return batch.from_jax(
            lambda key: (0, dm_env.restart(first)),
            lambda state, action, key: (0, TimeStep(1, 0.0, 1.0, jnp.asarray(action))),
            (specs.Array((), np.int64), specs.BoundedArray((), np.int64, 0, 2**40)),
            1,
        )

    env = echo(np.int64(0))
    env.reset()
    assert env.step([2**31 - 1]).observation.tolist() == [2**31 - 1]
    with pytest.raises(envkit.SpecError, match="action: 2147483648 .* int32.*jax_enable_x64"):
        env.step([2**31])
    with pytest.raises(envkit.SpecError, match="observation: 8589934592 does not fit"):
        echo(np.int64(2**33))
