"""Pipelines and plain transforms under JAX's traces, and on PyTorch's tensors."""

import collections
import dataclasses
import types

import dm_env
import numpy as np
import pytest
import tree

import envkit
from envkit import Pipeline, specs, transforms, wrappers
from envkit.testing import fakes
from envkit_tests.sources import Smooth
from envkit_tests.trajectories import rollout

pytestmark = pytest.mark.extras
PENDULUM = "gym:Pendulum-v1"


def pendulum_pipeline():
    env = wrappers.NormalizeObservationWrapper(envkit.make_environment(PENDULUM, seed=0), clip=5)
    env = wrappers.StatefulWrapper(wrappers.ActionDelayWrapper(env, 2), Smooth)
    env = wrappers.FrameStackingWrapper(wrappers.ObservationActionRewardWrapper(env), 3)
    rollout(env, 50)
    return Pipeline.of(env)


def stepper(pipeline):
    def step(state, inputs):
        state, sent = pipeline.act(state, inputs[0])
        state, timestep = pipeline.observe(state, inputs[1])
        return state, (sent, timestep)

    return step


def stacked(values):
    return tree.map_structure(lambda *leaves: np.stack(leaves), *values)


def assert_close(found, expected):
    for a, b in zip(tree.flatten(found), tree.flatten(expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5)


def test_jit_vmap_and_scan_agree_with_numpy_and_compile_once():
    import jax

    pipeline, rng = pendulum_pipeline(), np.random.default_rng(0)
    step, batch = stepper(pipeline), envkit.batch.make(PENDULUM, 2, seed=0, max_episode_steps=4)
    actions = rng.uniform(-1, 1, (12, 2, 1)).astype(np.float32)
    inputs = [(a, batch.step(a, restart=[0] * (t == 2))) for t, a in enumerate(actions)]
    traces = []

    def run(function):
        state, results = pipeline.init(2), []
        for item in inputs:
            state, result = function(state, item)
            results.append(result)
        return stacked(results)

    expected = run(step)
    assert_close(run(jax.jit(lambda *args: traces.append(1) or step(*args))), expected)
    assert len(traces) == 1
    assert_close(run(jax.jit(jax.vmap(step))), expected)
    assert_close(jax.lax.scan(step, pipeline.init(2), stacked(inputs))[1], expected)


def test_under_a_trace_a_row_that_goes_on_after_last_is_nan_until_first():
    import jax

    pipeline = Pipeline.of(wrappers.StepLimitWrapper(fakes.CountingEnvironment(), 2))
    batch = envkit.batch.make(fakes.CountingEnvironment, 1)
    timesteps = stacked([batch.step([0], restart=[0] * (t == 5)) for t in range(7)])
    _, seen = jax.lax.scan(pipeline.observe, pipeline.init(1), timesteps)
    assert seen.step_type.ravel().tolist() == [0, 1, 2, 2, 2, 0, 1]
    np.testing.assert_array_equal(seen.reward.ravel(), [0, 1, 2, np.nan, np.nan, 0, 1])


@pytest.mark.parametrize(
    ("kind", "step_types", "is_nan"),
    [
        (wrappers.FrameStackingWrapper, [1, 1, 1, 0, 1], [True, True, True, False, False]),
        (wrappers.ObservationActionRewardWrapper, [0, 1, 2, 0], [False, True, True, False]),
        (wrappers.SinglePrecisionWrapper, [1, 1], [False, False]),
    ],
)
def test_under_a_trace_a_missing_first_or_act_gives_no_plausible_number(kind, step_types, is_nan):
    import jax

    pipeline, ones = Pipeline.of(kind(envkit.load(PENDULUM))), np.ones(len(step_types))
    window = dm_env.TimeStep(np.int8(step_types), ones, ones, np.ones((len(ones), 3), "f"))
    _, seen = jax.lax.scan(pipeline.observe, pipeline.init(), window)
    for leaf in tree.flatten((seen.reward, seen.observation)):
        assert [np.isnan(row).all() for row in leaf] == [np.isnan(r).any() for r in leaf] == is_nan


@pytest.mark.parametrize("traces", [False, True])
def test_noise_has_one_distribution_in_every_library(traces):
    import jax

    source = fakes.ContinuousEnvironment(observation_dim=2)
    pipeline = Pipeline.of(wrappers.ObservationNoiseWrapper(source, 3, seed=0))
    observe = jax.jit(pipeline.observe) if traces else pipeline.observe
    state, zeros, seen = pipeline.init(500), np.zeros(500), []
    for step_type in (0, 1, 1, 1):
        state, timestep = observe(
            state, dm_env.TimeStep(zeros + step_type, zeros, zeros, np.zeros((500, 2)))
        )
        seen.append(timestep.observation)
    assert len(np.unique(seen)) > 3990
    assert (np.mean(seen), np.std(seen)) == pytest.approx((0, 3), abs=0.15)


def test_without_float64_actions_stay_within_bounds():
    import jax

    env = envkit.make_environment("control:quadruped:walk")
    pipeline = Pipeline.of(env)
    for end in (-1.0, 1.0, 5.0):
        _, action = jax.jit(pipeline.act)(pipeline.init(), np.full(12, end, np.float32))
        assert action.dtype == np.float32
        specs.validate(pipeline.source_spec.actions, np.asarray(action, np.float64))


def test_a_pipeline_greys_and_resizes_under_jit():
    import jax

    source = fakes.DiscreteEnvironment(obs_shape=(12, 16, 3), obs_dtype=np.uint8)
    env = wrappers.DownsampleWrapper(wrappers.GrayscaleWrapper(source), 2)
    pipeline = Pipeline.of(wrappers.ResizeWrapper(env, 4))
    first = dm_env.restart(specs.sample(source.observation_spec(), 0))
    found, expected = (
        observe(pipeline.init(), first)[1].observation
        for observe in (jax.jit(pipeline.observe), pipeline.observe)
    )
    assert found.dtype == np.uint8
    np.testing.assert_allclose(found.astype(int), expected, atol=3)  # A level for each layer.


@pytest.mark.parametrize("kind, argument", [(wrappers.MapObservationWrapper, np.sqrt)])
def test_what_cannot_be_traced_is_refused_by_name(kind, argument):
    import jax

    spec = envkit.make_environment_spec(fakes.CountingEnvironment())
    source = fakes.RandomEnvironment(
        spec._replace(observations=specs.BoundedArray((8, 8, 3), np.float32, 0, 1))
    )
    pipeline = Pipeline.of(kind(source, argument))
    with pytest.raises(envkit.UnsupportedError, match=f"cannot be traced.*above={kind.__name__}"):
        jax.jit(pipeline.observe)(pipeline.init(), source.reset())


@pytest.mark.engines
def test_tensors_keep_their_gradients_and_their_device():
    import torch

    pipeline = pendulum_pipeline()
    observation = torch.zeros(3, requires_grad=True)
    _, timestep = pipeline.observe(pipeline.init(), dm_env.restart(observation))
    timestep.observation.observation.sum().backward()
    assert (observation.grad > 0).all()
    # The one device besides the CPU that every machine has.
    state, timestep = pipeline.observe(
        pipeline.init(), dm_env.restart(torch.zeros(3, device="meta"))
    )
    assert {leaf.device.type for leaf in tree.flatten((state, timestep.observation))} == {"meta"}


@pytest.mark.engines
def test_plain_transforms_give_the_kind_of_array_that_they_get():
    import jax
    import torch

    spec = {"a": specs.BoundedArray((2,), np.float32, 0, 4), "b": specs.DiscreteArray(3)}
    chain = transforms.Chain(spec, transforms.OneHot, transforms.Concat)
    value = {"a": np.array([[1, 2]], np.float32), "b": np.array([2], np.int32)}
    for result, kind in (
        (jax.jit(chain)(value), jax.Array),
        (chain(tree.map_structure(torch.tensor, value)), torch.Tensor),
    ):
        assert isinstance(result, kind)
        assert result.tolist() == [[1, 2, 0, 0, 1]]


@pytest.mark.engines
def test_a_state_with_gradients_takes_numpy_values():
    import torch

    pipeline = Pipeline.of(wrappers.ObservationActionRewardWrapper(envkit.load(PENDULUM)))
    state, _ = pipeline.observe(pipeline.init(), dm_env.restart(np.ones(3)))
    state, _ = pipeline.act(state, torch.ones(1, requires_grad=True))
    assert pipeline.observe(state, dm_env.transition(0, np.ones(3)))[1][3].action.tolist() == [1]


@pytest.mark.parametrize("kind", [wrappers.FrameStackingWrapper, wrappers.ObservationDelayWrapper])
@pytest.mark.engines
def test_text_stays_in_numpy_beside_tensors(kind):
    import torch

    spec = envkit.make_environment_spec(fakes.CountingEnvironment())
    spec = spec._replace(observations={"t": specs.StringArray(()), "x": specs.Array((2,), float)})
    pipeline = Pipeline.of(kind(fakes.RandomEnvironment(spec), 1))
    seen = pipeline.observe(pipeline.init(), dm_env.restart({"t": "hi", "x": torch.ones(2)}))[1][3]
    assert np.ravel(seen["t"]).tolist() == ["hi"]
    assert isinstance(seen["x"], torch.Tensor)


def pipeline_on(observations, kind, *arguments):
    spec = envkit.make_environment_spec(fakes.CountingEnvironment())
    source = fakes.RandomEnvironment(spec._replace(observations=observations))
    return Pipeline.of(kind(source, *arguments))


def first_seen(pipeline, observation):
    return pipeline.observe(pipeline.init(), dm_env.restart(observation))[1].observation


@pytest.mark.parametrize("record", [collections.namedtuple, dataclasses.make_dataclass])
def test_records_stand_for_dicts_and_for_timesteps(record):
    leaf = specs.Array((), np.float32)
    pipeline = pipeline_on({"a": leaf, "b": {"c": leaf}}, wrappers.ConcatObservationWrapper)
    observation = record("Outer", ["b", "a"])(record("Inner", ["c"])(2.0), 1.0)
    timestep = types.SimpleNamespace(**dm_env.restart(observation)._asdict(), extras={})
    _, seen = pipeline.observe(pipeline.init(), timestep)
    assert seen.first() and seen.observation.tolist() == [1, 2]


def test_wide_integers_do_not_wrap_in_jax():
    import jax.numpy as jnp

    spec = {"ms": specs.Array((), np.int64), "x": specs.Array((), np.float32)}
    pipeline, x = pipeline_on(spec, wrappers.FrameStackingWrapper, 2), jnp.float32(1)
    assert first_seen(pipeline, {"ms": -(2**31), "x": x})["ms"][-1] == -(2**31)
    with pytest.raises(envkit.SpecError, match="observation/ms: 2147483648 .*jax_enable_x64"):
        first_seen(pipeline, {"ms": 2**31, "x": x})
    with pytest.raises(envkit.SpecError, match="does not fit in int32"):
        transforms.Cast(spec["x"], np.int64)(x * 2.0**33)


@pytest.mark.engines
def test_signs_under_torch_vmap():
    import torch

    signs = torch.vmap(transforms.Sign(specs.Array((), np.float32)))
    np.testing.assert_array_equal(signs(torch.tensor([-3, 0, 2, np.nan])), [-1, 0, 1, np.nan])


@pytest.mark.engines
@pytest.mark.parametrize(
    "dtype, most", [(np.uint16, 2**16 - 1), (np.uint32, 2**32 - 1), (np.uint64, 2**63 - 1)]
)
def test_pytorch_holds_unsigned_integers_as_signed_ones(dtype, most):
    import torch

    pipeline = pipeline_on(specs.Array((1,), dtype), wrappers.FrameStackingWrapper, 2)
    seen = first_seen(pipeline, torch.tensor(np.array([most], dtype)))
    assert seen.dtype.is_signed and seen[0, -1].item() == most
    one_hot = transforms.OneHot(specs.DiscreteArray(3, dtype))
    assert one_hot(torch.tensor(np.array(2, dtype))).tolist() == [0, 0, 1]


@pytest.mark.engines
def test_pytorch_refuses_what_int64_cannot_hold():
    import torch

    pipeline = pipeline_on(specs.Array((), np.uint64), wrappers.FrameStackingWrapper, 2)
    with pytest.raises(envkit.SpecError, match="does not fit in int64, PyTorch's dtype for uint64"):
        first_seen(pipeline, torch.tensor(np.array(2**63, np.uint64)))
