import numpy as np
import pytest

import envkit
from envkit import recipes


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
