import dm_env
import pytest

from envkit import SpecError, specs, wrappers
from envkit.testing import fakes


def paying(*rewards, actions=None):
    script = [dm_env.restart(0.0), *(dm_env.transition(r, 0.0) for r in rewards[:-1])]
    script.append(dm_env.termination(rewards[-1], 0.0))
    spec = specs.make_environment_spec(fakes.ScriptedEnvironment(script))
    return fakes.ScriptedEnvironment(
        script, spec._replace(actions=actions or specs.DiscreteArray(9))
    )


def test_only_the_first_frame_of_a_skip_sticks_and_never_after_a_reset():
    source = paying(*[1] * 6)
    env = wrappers.ActionRepeatWrapper(wrappers.StickyActionWrapper(source, 1.0, period=3), 3)
    assert [env.step(action).reward for action in (0, 1, 2, 0, 3)] == [None, 3, 3, None, 3]
    assert source.actions == [1, 1, 1, 1, 2, 2, 3, 3, 3]


def test_actions_stick_as_often_as_asked():
    source = paying(*[0] * 2000, actions=specs.DiscreteArray(2001))
    env = wrappers.StickyActionWrapper(source, 0.25, seed=0)
    for action in range(2001):
        env.step(action)
    assert 440 < sum(taken != sent for sent, taken in enumerate(source.actions, 1)) < 560


def test_backtracking_is_free_and_only_new_ground_pays():
    env = wrappers.AllowBacktrackingWrapper(paying(3, -2, 1, 4, -9))
    assert [env.step(0).reward for _ in range(8)] == [None, 3, 0, 0, 3, 0, None, 3]


def test_the_timeout_counts_down_to_the_limit_inside():
    env = wrappers.TimeoutObservationWrapper(wrappers.StepLimitWrapper(paying(*[0] * 9), 4))
    seen = [env.step(0).observation for _ in range(6)]
    assert [item["value_estimation_timeout"][0] for item in seen] == [1, 0.75, 0.5, 0.25, 0, 1]
    assert "original" in seen[0]
    with pytest.raises(ValueError, match="Give step_limit"):
        wrappers.TimeoutObservationWrapper(paying(0))


def test_sonics_seven_actions():
    buttons = ["B", "A", "MODE", "START", "UP", "DOWN", "LEFT", "RIGHT", "C", "Y", "X", "Z"]
    source = paying(*[0] * 7, actions=specs.BoundedArray((12,), "int8", 0, 1))
    env = wrappers.ButtonActionWrapper(source, "sonic", buttons)
    for action in (None, *range(7)):
        env.step(action)
    pressed = [action.nonzero()[0].tolist() for action in source.actions]
    assert pressed == [[6], [7], [5, 6], [5, 7], [5], [0, 5], [0]]
    with pytest.raises(SpecError, match="Did you mean 'LEFT'"):
        wrappers.ButtonActionWrapper(source, ["LEFTT+B"], buttons)
