"""A task, a recipe and a config file mean the same at every door."""

import json
import sys
import threading

import gymnasium
import pytest

import envkit
from envkit import recipes, wrappers
from envkit.cli.main import main
from envkit.testing import fakes
from envkit_tests.trajectories import assert_same

TASK, RECIPE = "gym:Pendulum-v1", "dreamer:gym_Pendulum-v1"


def written(path, environment, *layers, **top):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"environment": environment, "wrappers": layers, **top}))
    return str(path)


@pytest.fixture(params=["task", "recipe", "file"])
def named(request, tmp_path):
    """A name, its arguments, and the same stack built by hand from a seed."""
    if request.param == "task":
        return TASK, {"g": 3}, lambda s: wrappers.GymWrapper(gymnasium.make(TASK[4:], g=3), seed=s)
    if request.param == "recipe":
        arguments = {"state_only": True}
        return RECIPE, arguments, lambda s: recipes.dreamer(RECIPE[8:], seed=s, **arguments)
    name = written(tmp_path / "stack.json", TASK, "frame_stacking")
    return name, {}, lambda seed: wrappers.FrameStackingWrapper(envkit.load(TASK, seed))


def test_every_function_takes_every_kind_of_name(named):
    name, arguments, by_hand = named
    expected = by_hand(3).reset().observation
    for env in (
        envkit.load(name, 3, **arguments),
        envkit.make_environment(name, seed=3, **arguments),
        envkit.from_config({"environment": name, "kwargs": arguments, "seed": 3}),
    ):
        assert_same(env.reset().observation, expected)
    with envkit.batch.make(name, 1, seed=3, **arguments) as batch:
        expected = by_hand(envkit.batch.member_seed(3, 0)).reset().observation
        assert_same(batch.as_environment().reset().observation, expected)


def test_check_and_the_commands_take_every_kind_of_name(named, tmp_path):
    name, arguments, _ = named
    assert envkit.check(written(tmp_path / "a.json", name, kwargs=arguments), steps=9).ok
    if name != RECIPE:  # Without its arguments, that needs OpenCV.
        assert envkit.check(name, steps=3).ok
    words = [name, *(f"{key}={value}" for key, value in arguments.items())]
    for command in (["inspect"], ["check", "--steps=9"], ["run", "--step_limit=3", "--batch=2"]):
        assert main([*command, *words]) == 0


def test_make_environment_adds_nothing_to_a_whole_stack_unless_asked(tmp_path):
    name = written(tmp_path / "stack.json", RECIPE, kwargs={"state_only": True})
    assert repr(envkit.make_environment(name)) == repr(envkit.load(RECIPE, state_only=True))
    assert envkit.make_environment(name, concat_observations=True).observation_spec().shape == (4,)


@pytest.mark.parametrize(
    "door",
    [
        envkit.load,
        envkit.make_environment,
        envkit.check,
        lambda name: envkit.batch.make(name, 2, "process"),
        lambda name: envkit.from_config({"environment": name}),
    ],
)
@pytest.mark.parametrize(
    ("name", "offer"),
    [
        ("CartPole-v1", "'gym:CartPole-v1'"),
        ("cartpole-v1", "'gym:CartPole-v1'"),
        ("ALE/Pong-v5", "'gym:ALE/Pong-v5'"),
        ("dreamr:gym_CartPole-v1", "'dreamer'"),
    ],
)
def test_a_near_name_gets_the_same_offer(door, name, offer):
    with pytest.raises(ValueError, match=f"Did you mean {offer}"):
        door(name)


def test_a_command_offers_the_whole_name(capsys):
    assert main(["run", "CartPole-v1"]) == 2
    assert "Did you mean 'gym:CartPole-v1'?" in capsys.readouterr().err


def test_a_suites_task_may_be_named_like_a_file():
    envkit.register_suite("levels", lambda task, seed: fakes.CountingEnvironment(len(task)))
    with envkit.batch.make("levels:a.json", 1) as batch:
        assert [batch.step([0]).last().item() for _ in range(7)].index(True) == 6


def test_a_file_that_a_config_names_is_found_from_that_configs_folder(tmp_path):
    written(tmp_path / "base" / "task.json", TASK, "sign_reward", kwargs={"g": 3}, seed=1)
    name = written(tmp_path / "run.json", "base/task.json", "frame_stacking", kwargs={"g": 5})
    assert envkit.to_config(envkit.load(name)) == {
        "environment": TASK,
        "kwargs": {"g": 5},
        "seed": 1,
        "wrappers": [{"name": "SignRewardWrapper"}, {"name": "FrameStackingWrapper"}],
    }


def test_a_chain_of_files_that_never_ends_or_breaks_is_refused_with_the_line(tmp_path):
    name = written(tmp_path / "a.json", "b.json")
    with pytest.raises(ValueError, match=r"a\.json, line 1: There is no file .*b\.json"):
        envkit.load(name)
    written(tmp_path / "b.json", "./a.json")
    with pytest.raises(ValueError, match=r"b\.json, line 1: .*a\.json leads back to itself"):
        envkit.load(name)


@pytest.mark.parametrize("name", ["gym:my_tasks:Task-v0", "dreamer:gym_my_tasks:Task-v0"])
def test_no_name_makes_a_config_import_anything(name, tmp_path, monkeypatch):
    (tmp_path / "my_tasks.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    written(tmp_path / "inner.json", name)
    with pytest.raises(ValueError, match="imports nothing"):
        envkit.load(written(tmp_path / "outer.json", "inner.json"))
    assert "my_tasks" not in sys.modules


@pytest.mark.slow
def test_what_a_config_names_reaches_workers_and_its_file_need_not(tmp_path, monkeypatch):
    class Toll(wrappers.EpisodeWrapper):
        def _on_step(self, timestep):
            return timestep._replace(reward=timestep.reward - 0.25)

    envkit.config.register_wrapper(Toll)
    entry = "gymnasium.envs.classic_control:CartPoleEnv"
    registration = gymnasium.envs.registration.EnvSpec("Mine-v0", entry)
    monkeypatch.setitem(gymnasium.registry, "Mine-v0", registration)
    name = written(tmp_path / "toll.json", "gym:Mine-v0", "toll")
    config = {"environment": "gym:Mine-v0", "wrappers": ["toll"]}
    for source in (name, lambda: envkit.from_config(config)):
        with envkit.batch.make(source, 1, "process") as batch:
            batch.reset()
            assert batch.step([0]).reward.tolist() == [0.75]


@pytest.mark.slow
def test_a_worker_never_uses_a_built_in_for_a_replacement_that_cannot_travel():
    lock = threading.Lock()
    envkit.config.register_wrapper(lambda env: lock and env, "sign_reward", replace=True)
    config = {"environment": TASK, "wrappers": ["sign_reward"]}
    with pytest.raises(envkit.batch.MemberError, match="'sign_reward' cannot be sent"):
        envkit.batch.make(lambda: envkit.from_config(config), 1, "process")


def test_a_configs_seed_is_a_batchs_and_a_replay_takes_a_name(tmp_path):
    name = written(tmp_path / "stack.json", TASK, seed=5)
    with envkit.batch.make(name, 2) as batch, envkit.batch.make(TASK, 2, seed=5) as twin:
        assert_same(batch.reset().observation, twin.reset().observation)
    with envkit.recording.EpisodeRecorder(envkit.load(TASK, 8), tmp_path / "episodes") as env:
        env.reset(), env.step([0])
    assert envkit.recording.find_divergence(tmp_path / "episodes", TASK) is None
