"""Hypothesis draws specs and stacks, and looks for a place where the values differ."""

import functools
import inspect
import tempfile

import numpy as np
import pytest
import tree
from dm_env import StepType, TimeStep
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import envkit
from envkit import Pipeline, recording, specs, wrappers
from envkit.core.extraction import has_only_transforms
from envkit.testing import fakes, strategies
from envkit_tests.contract.catalogue import all_cases
from envkit_tests.trajectories import assert_same

CASES = [c for c in all_cases() if c.general and not c.extras and has_only_transforms(c.wrapper)]
# A replay has noise of its own, and so has JAX.
STEADY = [
    case for case in CASES if "seed" not in inspect.signature(case.wrapper.__init__).parameters
]
STEPS = 14
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")


class Tap(wrappers.EpisodeWrapper):
    """Keeps what passes through it."""

    def __init__(self, environment):
        super().__init__(environment)
        self.timesteps, self.actions = [], []

    def _step_source(self, action):
        self.actions.append(action)
        return self._environment.step(action)

    def _on_first(self, timestep):
        self.actions.append(None)
        return self._on_step(timestep)

    def _on_step(self, timestep):
        self.timesteps.append(timestep)
        return timestep


def source(spec, seed=0):
    return fakes.RandomEnvironment(spec, 4 + seed % 3, seed=seed)


def suitable(spec, cases):
    """The cases that can go on the spec, in turn."""
    env, kept = source(spec), []
    for case in cases:
        try:
            env = case.build(env)
        except envkit.SpecError:
            continue
        kept.append(case.build)
    return kept


def run(spec, builds, beneath=lambda env: env):
    """A seeded, frozen stack that has run, with what each side saw."""
    tap = Tap(beneath(source(spec)))
    env = wrappers.wrap_all(tap, builds)
    actions = [specs.sample(env.action_spec(), seed) for seed in range(STEPS)]
    try:
        if any("Normalize" in type(layer).__name__ for layer in wrappers.layers(env)):
            twin = wrappers.wrap_all(source(spec), builds)
            for action in actions:
                twin.step(action)
            for ours, theirs in zip(wrappers.layers(env), wrappers.layers(twin), strict=False):
                if "Normalize" in type(ours).__name__:
                    ours.statistics.merge(theirs.statistics)
        env.frozen = True
        env.reseed(7)
        pipeline = Pipeline.of(env, above=tap)
        seen = [env.step(action) for action in actions]
    except envkit.SpecError as refusal:
        assert "does not fit in" in str(refusal)
        reject()
    return pipeline, tap, actions, seen


def with_fixed_statistics(build, environment):
    layer = build(environment)
    if "Normalize" in type(layer).__name__:
        moments = layer.statistics.moments
        layer.statistics.moments = {
            k: m._replace(weight=9, mean=m.mean + 1) for k, m in moments.items()
        }
        layer.frozen = True
    return layer


def through(observe, act, state, tap, actions):
    seen, sent = [], []
    for timestep, action in zip(tap.timesteps, actions, strict=True):
        state, action = (state, None) if timestep.first() else act(state, action)
        state, timestep = observe(state, timestep)
        seen.append(timestep)
        sent.append(action)
    return seen, sent


stacks = given(strategies.environment_specs(), st.lists(st.sampled_from(CASES), max_size=5))


@pytest.mark.slow
@settings(max_examples=4 * settings.default.max_examples)
@stacks
def test_the_functions_the_file_and_the_layer_equal_the_stack(spec, cases):
    pipeline, tap, actions, seen = run(spec, suitable(spec, cases))
    pipelines = [pipeline]
    with tempfile.TemporaryDirectory() as folder:
        try:
            pipeline.save(f"{folder}/a.json")
            pipelines.append(Pipeline.load(f"{folder}/a.json"))
        except envkit.UnsupportedError as refusal:
            assert "'function' holds" in str(refusal) or "not registered" in str(refusal)
    for each in pipelines:
        found = through(each.observe, each.act, each.init(), tap, actions)
        assert_same(found, (seen, tap.actions))
        layer = each.wrap(source(spec))
        layer.reseed(7)
        assert_same([layer.step(action) for action in actions], seen)


@pytest.mark.slow
@settings(max_examples=4 * settings.default.max_examples)
@stacks
def test_a_wrapped_batch_equals_wrapped_members(spec, cases):
    builds = [functools.partial(with_fixed_statistics, build) for build in suitable(spec, cases)]
    factory = functools.partial(source, spec)
    members = envkit.batch.make(factory, 3, seed=1, wrappers=builds)
    whole = functools.reduce(lambda b, w: b.wrap(w), builds, envkit.batch.make(factory, 3, seed=1))
    whole.reseed(1)  # The cases have seeds of their own, which `make` has replaced.
    members.frozen = whole.frozen = True
    piped = Pipeline.of(members).wrap(envkit.batch.make(factory, 3, seed=1))
    again = Pipeline.of(whole).wrap(envkit.batch.make(factory, 3, seed=1))

    def script(batch):
        rng, seen = np.random.default_rng(0), [batch.reset([2])]
        for step in range(STEPS):
            seen.append(batch.step(batch.sample_actions(rng), restart=[1] * (step == 8)))
            seen += [batch.reset([2, 0])] if step == 2 else []
        return seen

    try:
        expected = script(members)
    except envkit.batch.MemberError as refusal:
        assert "does not fit in" in str(refusal)
        reject()
    for batch in (whole, piped, again):
        assert_same(script(batch), expected)


@pytest.mark.slow
@settings(max_examples=2 * settings.default.max_examples)
@given(strategies.environment_specs(), st.lists(st.sampled_from(STEADY), max_size=5))
def test_a_replayed_episode_is_what_the_agent_saw(spec, cases):
    with tempfile.TemporaryDirectory() as folder:
        record = functools.partial(recording.EpisodeRecorder, directory=folder)
        pipeline, tap, _, seen = run(spec, suitable(spec, cases), record)
        tap.close()
        try:
            episode = pipeline.replay(recording.load_episodes(folder)[0])
        except envkit.UnsupportedError as refusal:
            assert "action cannot be told" in str(refusal)
            reject()
    seen = seen[: 1 + next(i for i, timestep in enumerate(seen) if timestep.last())]
    assert episode.length == len(seen) - 1
    for row, expected in list(enumerate(seen))[1:]:
        found = tree.map_structure(lambda x, row=row: x[row, ...], episode.timestep)
        assert found.step_type == expected.step_type
        if "OAR" not in repr(pipeline.spec):  # A stored action need not map back to itself.
            assert_same(found[1:], expected[1:])


def moderate(spec):
    """Whether 32 bits hold its values, with room for sums and for rounding."""
    for leaf in tree.flatten(spec):
        if leaf.dtype.kind not in "bif" and leaf.dtype != np.uint8:
            return False
        ends = np.abs(np.array([getattr(leaf, k, 0) for k in ("minimum", "maximum")], object))
        if any(
            np.any((np.asarray(x, float) > 1e4) & np.isfinite(np.asarray(x, float))) for x in ends
        ):
            return False
    return True


def assert_close(found, expected, kind):
    tree.assert_same_structure(found, expected)
    for a, b in zip(tree.flatten(found), tree.flatten(expected), strict=True):
        if b is None:
            assert a is None
            continue
        assert isinstance(a, kind)
        a, b = np.asarray(a), np.asarray(b)
        assert a.shape == b.shape and (a.dtype.kind == "f") == (b.dtype.kind == "f")
        tolerance = 1e-2 if b.dtype == np.float16 else 2e-3
        np.testing.assert_allclose(a.astype(float), b.astype(float), tolerance, tolerance)


@pytest.mark.extras
@given(
    strategies.environment_specs().filter(moderate), st.lists(st.sampled_from(STEADY), max_size=4)
)
def test_jit_gives_the_same_or_names_the_layer(spec, cases):
    import jax

    pipeline, tap, actions, seen = run(spec, suitable(spec, cases))
    try:
        found = through(
            jax.jit(pipeline.observe), jax.jit(pipeline.act), pipeline.init(), tap, actions
        )
    except envkit.UnsupportedError as refusal:
        assert "cannot be traced" in str(refusal)
        reject()
    assert_close(found, (seen, tap.actions), jax.Array)


@pytest.mark.engines
@settings(max_examples=3 * settings.default.max_examples)
@given(
    strategies.environment_specs().filter(moderate), st.lists(st.sampled_from(CASES), max_size=4)
)
def test_tensors_give_the_same(spec, cases):
    import torch

    def on_tensors(function):
        def convert(leaf):
            return (
                leaf if leaf is None or isinstance(leaf, StepType) else torch.tensor(np.array(leaf))
            )

        return lambda state, value: function(state, tree.map_structure(convert, value))

    pipeline, tap, actions, seen = run(spec, suitable(spec, cases))
    found = through(
        on_tensors(pipeline.observe), on_tensors(pipeline.act), pipeline.init(), tap, actions
    )
    assert_close(found, (seen, tap.actions), torch.Tensor)
    assert all(isinstance(timestep, TimeStep) for timestep in found[0])
