import csv

import pytest

import envkit
from envkit import suites
from envkit.loops import NoOpLogger
from envkit_tests.suites.against_raw import assert_agent_ready
from envkit_tests.trajectories import assert_same, rollout

pytestmark = pytest.mark.extras


def experiments():
    names = [task for task in suites.list_tasks("bsuite") if task.endswith("/0")]
    assert len(names) == 23
    return [name for name in names if not name.startswith("mnist")]


def raw(task):
    from bsuite import bsuite, sweep
    from bsuite.environments import deep_sea

    settings, experiment = dict(sweep.SETTINGS[task]), task.partition("/")[0]
    if experiment == "deep_sea_stochastic":
        return deep_sea.DeepSea(**settings, deterministic=False, seed=7)
    if experiment not in ("bandit", "discounting_chain"):
        settings["seed"] = 7
    return bsuite.load(experiment, settings)


def test_every_experiment_that_needs_no_download():
    for task in experiments():
        source = raw(task)
        assert_agent_ready(
            f"bsuite:{task}", source.reset, lambda a, s=source: s.step(a).reward, 120
        )
        assert envkit.make_environment("bsuite", task).bsuite_num_episodes >= 1000


@pytest.mark.usefixtures("no_seed_notes")
def test_check_raises_no_false_alarm_and_reseeding_repeats():
    for task in experiments():

        def reseeded(seed, task=task):
            env = envkit.load(f"bsuite:{task}")
            env.reseed(seed)
            return env

        envkit.testing.assert_conforms(reseeded, steps=60)


def test_results_go_to_bsuites_own_csv(tmp_path):
    env = envkit.make_environment("bsuite", "catch/0", seed=0, results_dir=tmp_path, rows=10)
    actor = envkit.RandomActor(env.action_spec(), 0)
    envkit.EnvironmentLoop(env, actor, logger=NoOpLogger()).run(num_episodes=3)
    with (tmp_path / "bsuite_id_-_catch-0.csv").open() as file:
        assert [(row["episode"], row["steps"]) for row in csv.DictReader(file)] == [
            ("1", "9"),
            ("2", "18"),
            ("3", "27"),
        ]
    with pytest.raises(ValueError, match="overwrite=True"):
        envkit.load("bsuite:catch/0", results_dir=tmp_path)
    assert envkit.load("bsuite:catch/0", results_dir=tmp_path, overwrite=True).reset().first()


@pytest.mark.parametrize(("task", "key"), [("catch/0", "rows"), ("deep_sea/0", "size")])
def test_a_changed_task_is_not_logged_under_the_id(tmp_path, task, key):
    with pytest.raises(ValueError, match=f"{key} must stay 10 with results_dir, got 4"):
        envkit.load(f"bsuite:{task}", results_dir=tmp_path, **{key: 4})
    assert not list(tmp_path.iterdir())


def test_results_stay_in_their_folder_after_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = envkit.load("bsuite:catch/0", results_dir="results")
    (tmp_path / "run").mkdir()
    monkeypatch.chdir(tmp_path / "run")
    rollout(env, 12)
    assert [path.parent for path in tmp_path.rglob("*.csv")] == [tmp_path / "results"]


def test_a_reseed_equals_a_load_with_that_seed():
    for task in [*experiments(), "memory_size/5", "umbrella_distract/5"]:
        env = envkit.load(f"bsuite:{task}", seed=1)
        rollout(env, 3)
        env.reseed(5)
        loaded = envkit.load(f"bsuite:{task}", seed=5)
        assert_same([env.reset(), rollout(env, 40)], [loaded.reset(), rollout(loaded, 40)])
