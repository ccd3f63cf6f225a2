import json

import pytest

from envkit import make_environment, recipes
from envkit.cli.main import main
from envkit.config import to_config


def test_a_command_takes_a_config_with_a_seed_and_arguments(tmp_path, capsys):
    path = tmp_path / "stack.json"
    path.write_text(json.dumps({"environment": "gym:Pendulum-v1", "wrappers": ["sign_reward"]}))
    assert main(["run", str(path), "max_episode_steps=7", "--seed=1", "--episodes=1"]) == 0
    assert "return -7, 7 steps" in capsys.readouterr().out
    assert len(to_config(make_environment(path))["wrappers"]) == 1


def test_a_command_takes_a_recipe(capsys):
    assert main(["inspect", "dreamer:gym_Pendulum-v1", "state_only=True"]) == 0
    assert "RewardObservationWrapper" in capsys.readouterr().out
    assert main(["inspect", "dreamr:gym_Pendulum-v1"]) == 2
    assert "Did you mean 'dreamer'" in capsys.readouterr().err


@pytest.mark.extras
@pytest.mark.parametrize(
    ("name", "recipe", "arguments"),
    [
        ("atari-baselines:pong", recipes.atari, ("pong", "baselines")),
        ("realworld:cartpole:swingup:hard", recipes.realworld, ("cartpole", "swingup", "hard")),
        ("retro-baselines:Airstriker-Genesis-v0", recipes.retro, ()),
    ],
)
def test_a_recipes_name_gives_that_recipe_and_no_more(name, recipe, arguments):
    with make_environment(name, seed=2) as env:
        named = to_config(env)
    with recipe(*arguments, seed=2) as env:
        assert named == to_config(env)
