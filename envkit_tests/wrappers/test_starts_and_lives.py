import dm_env
import numpy as np
import pytest

import envkit
from envkit import wrappers
from envkit.testing import fakes


def game(*lives):
    """Observes the frame's number."""
    steps = [dm_env.transition(1, float(frame)) for frame in range(1, len(lives) - 1)]
    script = [dm_env.restart(0.0), *steps, dm_env.termination(1, len(lives) - 1.0)]
    return fakes.ScriptedEnvironment(script, infos=[{"lives": count} for count in lives])


def story(env, steps):
    timesteps = [env.step(1) for _ in range(steps)]
    return [(t.step_type.name[0], t.discount, t.observation) for t in timesteps]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("end", [("F", None, 0), ("L", 0, 1), ("F", None, 2), ("M", 1, 3), ("L", 0, 4)]),
        ("restart", [("F", None, 0), ("L", 0, 1), ("F", None, 0), ("L", 0, 1), ("F", None, 0)]),
        ("discount", [("F", None, 0), ("M", 0, 1), ("M", 1, 2), ("M", 0, 3), ("L", 0, 4)]),
    ],
)
def test_modes_of_life_loss(mode, expected):
    assert story(wrappers.LifeLossWrapper(game(2, 1, 1, 0, 0), mode), 5) == expected


def test_a_game_that_ends_on_the_noop_after_a_lost_life_is_really_reset():
    env = wrappers.LifeLossWrapper(game(2, 1, 0))
    assert story(env, 4) == [("F", None, 0), ("L", 0, 1), ("F", None, 0), ("L", 0, 1)]


def test_a_reseed_forgets_the_game_that_would_have_gone_on():
    env = wrappers.LifeLossWrapper(game(2, 1, 1, 0))
    story(env, 2)
    env.reseed(0)
    assert env.reset().observation == 0


def test_start_actions_are_taken_and_checked():
    source = game(1, 1, 1, 1)
    assert wrappers.StartActionsWrapper(source, [1, 0]).reset().observation == 2
    assert source.actions == [1, 0]
    assert wrappers.StartActionsWrapper(game(1, 1), [1, 0]).reset() == dm_env.restart(0.0)
    with pytest.raises(envkit.SpecError, match="StartActionsWrapper: action"):
        wrappers.StartActionsWrapper(source, [2])


def test_random_starts_come_when_asked_for():
    def starts(**options):
        env = wrappers.RandomStartsWrapper(fakes.CountingEnvironment(None), seed=0, **options)
        return [int(env.reset().observation["step"]) for _ in range(40)]

    assert set(starts(max_random_steps=3, every_episode=True)) == {0, 1, 2}
    first, *others = starts(max_random_steps=200)
    assert first > 0 and not any(others)
    assert not any(starts(max_random_steps=200, on_startup=False))


@pytest.mark.parametrize("seed", [None, 5])
def test_fixed_starts_are_alike_until_reseeded(seed):
    env = wrappers.FixedStartWrapper(envkit.load("gym:CartPole-v1"), seed)
    np.testing.assert_array_equal(env.reset().observation, env.reset().observation)
    env.reseed(6)
    expected = envkit.load("gym:CartPole-v1", seed=6).reset().observation
    np.testing.assert_array_equal(env.reset().observation, expected)
