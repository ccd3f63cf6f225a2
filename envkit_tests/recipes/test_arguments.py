import numpy as np
import pytest

import envkit
from envkit import recipes


@pytest.mark.parametrize(
    ("recipe", "task", "switch"),
    [
        (recipes.atari, ["pong"], "sticky_actions"),
        (recipes.atari, ["pong"], "fire_on_reset"),
        (recipes.atari, ["pong"], "clip_rewards"),
        (recipes.atari, ["pong"], "to_float"),
        (recipes.retro, [], "allow_backtracking"),
        (recipes.retro, [], "to_float"),
        (recipes.dreamer, ["gym_Pendulum-v1"], "state_only"),
        (recipes.dreamer, ["atari_pong"], "end_on_life_loss"),
        (recipes.realworld, ["cartpole", "swingup"], "multi_objective"),
    ],
)
def test_text_does_not_turn_a_switch_on(recipe, task, switch):
    with pytest.raises(ValueError, match=f"{switch} must be True or False, got 'no'"):
        recipe(*task, **{switch: "no"})


@pytest.mark.extras
@pytest.mark.parametrize("switch", ["full_action_space", "max_pool"])
def test_a_quoted_switch_of_atari_is_located(switch):
    with pytest.raises(ValueError, match=f"at kwargs/{switch}: .* must be True or False"):
        envkit.from_config({"environment": "atari:pong", "kwargs": {switch: "maybe"}})


@pytest.mark.parametrize(
    ("recipe", "task"), [(recipes.atari, "pong"), (recipes.dreamer, "atari_pong")]
)
def test_frameskip_points_to_action_repeat(recipe, task):
    with pytest.raises(TypeError, match="'frameskip'. Use 'action_repeat'"):
        recipe(task, frameskip=4)


@pytest.mark.extras
def test_dreamer_heeds_max_pool():
    env = recipes.dreamer("atari_pong", max_pool=False)
    assert envkit.to_config(env)["kwargs"]["max_pool"] is False


def test_randomize_takes_arrays_and_refuses_a_list_of_names():
    env = recipes.dreamer("gym_Pendulum-v1", state_only=True, randomize={"g": np.array([2.0, 2.0])})
    env.reset()
    assert env.unwrapped.g == 2.0
    with pytest.raises(ValueError, match="randomize must map parameters"):
        recipes.dreamer("gym_Pendulum-v1", state_only=True, randomize=["g"])
