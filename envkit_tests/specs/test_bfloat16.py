"""bfloat16 is a float like any other, though NumPy files it under raw bytes."""

import subprocess
import sys

import dm_env
import numpy as np
import pytest

import envkit
from envkit import recording, specs, transforms, wrappers
from envkit.specs import Array, BoundedArray
from envkit.testing import fakes

pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("error::RuntimeWarning:envkit")]


@pytest.fixture
def bf16():
    import ml_dtypes

    return np.dtype(ml_dtypes.bfloat16)


def source(dtype, size=3):
    box, discount = BoundedArray((size,), dtype, -2, 2), BoundedArray((), dtype, 0, 1)
    spec = specs.EnvironmentSpec(box, box, Array((), dtype), discount)
    return fakes.RandomEnvironment(spec, seed=0)


def test_it_is_sampled_validated_printed_and_stored(bf16):
    spec = {"a": BoundedArray((2,), bf16, [-np.inf, 0.5], 1.5), "b": Array((), bf16)}
    values = specs.validate(spec, specs.sample(spec, 0, 200), 200)
    assert values["a"].dtype == bf16 and np.isfinite(values["a"]).all()
    assert abs(values["a"][:, 1].astype(float).mean() - 1) < 0.1
    assert specs.validate(spec, specs.default_value(spec))["a"].tolist() == [0, 0.5]
    assert "(2,)   bfloat16  (-inf 0.5) to 1.5" in specs.table(spec)
    assert specs.equal(specs.from_json(specs.to_json(spec)), spec)
    assert specs.equal(spec["b"], BoundedArray((), bf16, -np.inf, np.inf))
    assert specs.equal(specs.from_arrays(specs.to_jax(spec["b"])), spec["b"])
    with pytest.raises(envkit.SpecError, match=r"in \[0.5, 1.5\] at index \[1\], got 2"):
        specs.validate(spec["a"], np.array([0, 2], bf16))
    with pytest.raises(envkit.SpecError, match="a: no Gymnasium space holds bfloat16.*CastWrapper"):
        specs.to_space(spec)


def test_its_name_is_read_before_anything_has_imported_it(bf16):
    text = specs.to_json(Array((), bf16))
    code = f"from envkit import specs; print(specs.from_json({text!r}).dtype)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "bfloat16\n"


def test_a_cast_rounds_to_eight_bits_and_comes_back_within_the_bounds(bf16):
    cast = transforms.Cast(BoundedArray((2,), np.float32, 0, 0.3), "bfloat16")
    value = cast(np.array([0.1, 0.3], np.float32))
    assert value.dtype == bf16 and value.tolist() == [205 / 2048, 154 / 512]
    assert cast.inverse(value).tolist() == [205 / 2048, np.float32(0.3)]
    with pytest.raises(envkit.SpecError, match="does not fit in bfloat16"):
        transforms.Cast(Array((), float), "bfloat16")(1e39)
    with pytest.raises(envkit.SpecError, match="whole numbers"):
        transforms.Cast(Array((), bf16), "int32")(bf16.type(0.5))


@pytest.mark.parametrize("size", [3, 200])
def test_wrappers_keep_to_their_specs(bf16, size):
    env = wrappers.ObservationNoiseWrapper(source(bf16, size), 0.5, seed=0)
    env = wrappers.CanonicalSpecWrapper(wrappers.ClipRewardWrapper(env), clip=True)
    env = wrappers.ValidatingWrapper(wrappers.FrameStackingWrapper(env, 2))
    env.reset()
    timestep = env.step([0.25] * size)
    assert timestep.observation.dtype == timestep.reward.dtype == bf16


def test_the_validating_wrapper_finds_nan(bf16):
    env = wrappers.ValidatingWrapper(source(bf16))
    env.reset()
    with pytest.raises(envkit.SpecError, match="action: expected numbers, got NaN"):
        env.step(np.full(3, np.nan, bf16))


def test_episodes_store_it_exactly(bf16, tmp_path):
    with recording.EpisodeRecorder(source(bf16), tmp_path) as env:
        seen = [env.reset()]
        while not seen[-1].last():
            seen.append(env.step([0.25] * 3))
    (episode,) = recording.load_episodes(tmp_path)
    assert episode.observation.dtype == np.float32
    assert episode.observation.tolist() == [timestep.observation.tolist() for timestep in seen]


def first_step(convert):
    """A function from a raw float32 observation and a bfloat16 action to what each becomes."""
    env = wrappers.CastWrapper(source(np.float32), "bfloat16", fields=("observation", "action"))
    env = wrappers.FrameStackingWrapper(wrappers.CanonicalSpecWrapper(env), 2)
    pipeline = envkit.Pipeline.of(env)

    def step(observation, action):
        state, timestep = pipeline.observe(pipeline.init(), dm_env.restart(observation))
        specs.validate(pipeline.spec.observations, timestep.observation)
        return timestep.observation, pipeline.act(state, action)[1]

    return convert(step)


def assert_stepped(seen, sent):
    assert str(seen.dtype).endswith("bfloat16") and str(sent.dtype).endswith("float32")
    assert seen.tolist() == [[0, 205 / 2048], [0, 1], [0, -2]]
    assert sent.tolist() == [-2, 0.5, 2]


def test_a_pipeline_runs_under_jit():
    import jax
    import jax.numpy as jnp

    action = jnp.array([-1, 0.25, 1], jnp.bfloat16)
    assert_stepped(*first_step(jax.jit)(jnp.array([0.1, 1, -2]), action))


@pytest.mark.engines
@pytest.mark.parametrize("has_gradients", [False, True])
def test_a_pipeline_runs_on_tensors(has_gradients):
    import torch

    observation = torch.tensor([0.1, 1, -2], requires_grad=has_gradients)
    action = torch.tensor([-1, 0.25, 1], dtype=torch.bfloat16, requires_grad=has_gradients)
    seen, sent = first_step(lambda step: step)(observation, action)
    assert_stepped(seen, sent)
    assert seen.requires_grad == sent.requires_grad == has_gradients


@pytest.mark.engines
def test_tensors_are_read_and_torchrl_holds_it(bf16):
    import torch

    env, action = source(bf16), torch.tensor([1, 0.5, 3], dtype=torch.bfloat16)
    with pytest.raises(envkit.SpecError, match=r"at index \[2\], got 3"):
        specs.validate(env.action_spec(), action)
    wrapped = wrappers.CanonicalSpecWrapper(env, clip=True)
    wrapped.reset()
    wrapped.step(action)
    assert env.actions[0].tolist() == [2, 1, 2]
    theirs = specs.to_torchrl(env.action_spec())
    assert theirs.dtype == torch.bfloat16
    assert specs.equal(specs.from_torchrl(theirs), env.action_spec())
