import copy

import numpy as np
import pytest

import envkit
from envkit import recipes, specs, wrappers
from envkit_tests.trajectories import assert_same, rollout

pytestmark = pytest.mark.extras
NAME = "retro:Airstriker-Genesis-v0"


@pytest.mark.usefixtures("no_seed_notes")
def test_the_recipe_passes_check():
    report = envkit.check(lambda seed: recipes.retro(seed=seed, step_limit=15), steps=40)
    assert report.ok and report.episodes, report


def test_the_recipe_against_the_formula():
    import cv2

    with envkit.load(NAME) as raw:
        raw.reset()
        screen = [raw.step(np.eye(12)[6]) for _ in range(120)][-1].observation
    grey = cv2.resize(
        cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY), (84, 84), interpolation=cv2.INTER_AREA
    )
    with recipes.retro(combinations="sonic", seed=0) as env:
        assert env.observation_spec() == specs.BoundedArray((84, 84, 4), np.float32, 0, 1)
        last = [env.step(0) for _ in range(31)][-1]
        assert_same(last.observation[..., 3], grey.astype(np.float32) / 255)
        assert_same(env.render(), screen)


def test_a_reseed_and_a_config_repeat_the_run():
    with recipes.retro(seed=2, step_limit=40, allow_backtracking=True, reward_scale=0.01) as env:
        config = envkit.config.to_config(env)
        expected = rollout(env, 41)
        env.reseed(2)
        assert_same(rollout(env, 41), expected)
    with envkit.from_config(config) as twin:
        assert_same(rollout(twin, 41), expected)


def test_one_emulator_at_a_time_and_no_copies():
    with envkit.load("retro:Airstriker-Genesis", use_restricted_actions="discrete") as env:
        assert isinstance(env.action_spec(), specs.DiscreteArray)
        with pytest.raises(envkit.UnsupportedError, match="Close the other game"):
            envkit.load(NAME)
        with pytest.raises(envkit.UnsupportedError, match="RetroWrapper cannot be copied"):
            copy.deepcopy(env)
    with pytest.raises(ValueError, match="size must be"):
        recipes.retro(size=0)
    envkit.load(NAME).close()
    with pytest.raises(FileNotFoundError, match="Import yours"):
        envkit.load("retro:SonicTheHedgehog-Genesis-v0")
    with pytest.raises(ValueError, match="Did you mean 'Level1'"):
        envkit.load(NAME, state="Level2")


def test_movies_hold_the_buttons_of_every_kth_episode(tmp_path):
    import stable_retro

    taken = tmp_path / "Airstriker-Genesis-v0-Level1-000002.bk2"
    taken.write_text("an earlier run")
    with wrappers.RetroMovieWrapper(
        wrappers.StepLimitWrapper(envkit.load(NAME), 3), tmp_path, 2
    ) as env:
        for _ in range(12):
            env.step(np.eye(12)[7])
    first, _, second = sorted(tmp_path.iterdir())
    assert first.name.endswith("000000.bk2") and taken.read_text() == "an earlier run"
    movie, pressed = stable_retro.Movie(str(second)), []
    while movie.step():
        pressed.append(movie.get_key(7, 0))
    assert pressed[:4] == [False, True, True, True]
