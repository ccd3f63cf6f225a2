"""Hypothesis draws spec trees, values and wrapper orders, and looks for a breach."""

import pickle

import dm_env
import numpy as np
import pytest
import tree
from hypothesis import given, settings
from hypothesis import strategies as st

import envkit
from envkit import specs, wrappers
from envkit.testing import fakes, strategies
from envkit_tests.contract.catalogue import all_cases
from envkit_tests.trajectories import assert_same, rollout

GENERAL = [case for case in all_cases() if case.general and not case.extras]
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")


def moderate(value):
    """Sums and casts of huge numbers overflow by right, so only float32's range is asked for."""
    limit = {2: 1e3, 4: 1e15, 8: 1e15}
    return tree.map_structure(
        lambda x: (
            np.clip(x, -limit[x.itemsize], limit[x.itemsize]).astype(x.dtype)
            if x.dtype.kind == "f"
            else x
        ),
        value,
    )


@st.composite
def sources(draw):
    spec = draw(strategies.environment_specs())
    observations = strategies.values(spec.observations).map(moderate)
    rewards = strategies.values(spec.rewards).map(moderate)
    script = [dm_env.restart(draw(observations))]
    script += [dm_env.transition(draw(rewards), draw(observations), 0.5)] * 3
    script += [dm_env.truncation(draw(rewards), draw(observations), draw(st.sampled_from([0, 1])))]
    return fakes.ScriptedEnvironment(script, spec)


def stacked(env, cases):
    for case in cases:
        try:
            env = case.build(env)
        except envkit.SpecError as refusal:
            assert refusal.layer and refusal.fix, refusal
    return env


@pytest.mark.slow
@settings(max_examples=6 * settings.default.max_examples)
@given(sources(), st.lists(st.sampled_from(GENERAL), min_size=1, max_size=5), st.data())
def test_no_stack_breaks_the_contract(source, cases, data):
    env = stacked(source, cases)
    report = envkit.check(env, steps=22)
    # A value that a narrower dtype cannot hold is refused, as the contract says.
    assert [p for p in report.problems if "does not fit in" not in p.message] == [], report
    if not report.ok:
        return
    twin = pickle.loads(pickle.dumps(env))
    action = moderate(data.draw(strategies.values(env.action_spec())))
    try:
        expected = [env.reset(), env.step(action), *rollout(env, 5)]
    except envkit.SpecError as refusal:
        assert "does not fit in" in str(refusal)
    else:
        assert_same([twin.reset(), twin.step(action), *rollout(twin, 5)], expected)


STATELESS = [case for case in GENERAL if issubclass(case.wrapper, wrappers.TransformWrapper)]


@pytest.mark.slow
@settings(max_examples=3 * settings.default.max_examples)
@given(strategies.environment_specs(), st.lists(st.sampled_from(STATELESS), max_size=4))
def test_transforms_on_stored_values_equal_stepping(spec, cases):
    source = fakes.RandomEnvironment(spec, None)
    env = stacked(source, cases)
    taken = wrappers.stack_transforms(env)
    actions = [specs.sample(env.action_spec(), seed) for seed in range(6)]
    raw = fakes.RandomEnvironment(spec, None)
    env.reset(), raw.reset()
    try:
        seen = [env.step(action) for action in actions]
    except envkit.SpecError as refusal:
        assert "does not fit in" in str(refusal)
        return
    stored = [raw.step(action) for action in source.actions]

    def as_batch(values):
        return tree.map_structure(lambda *x: np.stack(x).reshape(2, 3, *np.shape(x[0])), *values)

    for field in ("observation", "reward", "discount"):
        before, after = (as_batch([getattr(t, field) for t in run]) for run in (stored, seen))
        assert_same(getattr(taken, field + "s")(before), after)
    assert_same(taken.actions.inverse(as_batch(actions)), as_batch(source.actions))
