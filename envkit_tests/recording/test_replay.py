import json
import subprocess
import sys

import gymnasium
import pytest

import envkit
from envkit.recording import EpisodeRecorder, find_divergence, load_episodes
from envkit.testing import fakes
from envkit_tests.sources import field, paying
from envkit_tests.trajectories import assert_same, rollout


def pendulum(seed, **arguments):
    return envkit.make_environment("gym:Pendulum-v1", seed=seed, max_episode_steps=5, **arguments)


def test_strict_replay_reports_the_first_action_that_differs(tmp_path):
    field(EpisodeRecorder(fakes.CountingEnvironment(3), tmp_path), "reward", 8)
    env = fakes.ReplayEnvironment(tmp_path, strict=True)
    env.reset(), env.step(0)
    with pytest.raises(
        ValueError, match=r"ReplayEnvironment: .*npz, step 2, action: recorded 0, got 1"
    ):
        env.step(1)
    assert field(env, "reward", 8) == [2, 3, None, 1, 2, 3, None, 1]
    envkit.testing.assert_conforms(lambda: fakes.ReplayEnvironment(tmp_path), steps=30)


def test_a_live_replay_follows_resets_reseeds_and_runs(tmp_path):
    with EpisodeRecorder(pendulum(1), tmp_path) as env:
        rollout(env, 8), env.reset(), env.reset(), rollout(env, 3)
        env.reseed(7), env.reset(), rollout(env, 9)
    assert find_divergence(tmp_path, pendulum(1)) is None
    rollout(EpisodeRecorder(pendulum(2), tmp_path), 12)
    assert find_divergence(tmp_path) is None
    assert find_divergence(tmp_path, pendulum) is None
    with pytest.raises(ValueError, match="holds 2 runs"):
        find_divergence(tmp_path, pendulum(1))


def test_a_changed_simulator_is_caught_at_its_first_step_and_leaf(tmp_path):
    rollout(EpisodeRecorder(pendulum(1), tmp_path), 6)
    found = find_divergence(tmp_path, pendulum(1, g=10.001))
    assert (found.step, found.leaf) == (1, "observation")
    assert 0 < abs(found.recorded - found.live) < 1e-3
    assert find_divergence(tmp_path, pendulum(1, g=10.001), tolerance=0.01) is None
    assert find_divergence(tmp_path, pendulum(2)).step == 0
    shorter = envkit.wrappers.StepLimitWrapper(pendulum(1), 4)
    assert str(find_divergence(tmp_path, shorter)).endswith(
        "step 4, step_type: recorded 'MID', got 'LAST'"
    )
    with pytest.raises(ValueError, match="specs differ"):
        find_divergence(tmp_path, envkit.load("gym:CartPole-v1"))


def rewrite_run(folder, versions, **config):
    (path,) = folder.glob("runs/*.json")
    run = json.loads(path.read_text())
    run["versions"] |= versions
    run["config"] |= config
    path.write_text(json.dumps(run))


@pytest.mark.parametrize(
    ("config", "difference"),
    [
        ({"seed": 2}, "step 0, observation.*recorded"),
        ({"environment": "gym:CartPole-v1"}, "specs differ"),
        ({"wrappers": ["long_gone"]}, "long_gone"),
    ],
)
def test_an_older_run_that_differs_is_put_down_to_envkit(tmp_path, config, difference):
    rollout(EpisodeRecorder(envkit.load("gym:Pendulum-v1", seed=1), tmp_path), 201)
    rewrite_run(tmp_path, {"envkit": "0.2.0"})
    assert find_divergence(tmp_path) is None
    rewrite_run(tmp_path, {}, **config)
    message = f"{difference}.*envkit 0.2.0, and this is {envkit.__version__}.*defaults or random"
    with pytest.raises(envkit.UnsupportedError, match=message) as caught:
        find_divergence(tmp_path)
    assert "changed too" not in str(caught.value)
    rewrite_run(tmp_path, {"gymnasium": "0.29.1"})
    with pytest.raises(envkit.UnsupportedError, match=f"0.29.1 -> {gymnasium.__version__}. Replay"):
        find_divergence(tmp_path)


@pytest.mark.parametrize("version", [envkit.__version__.rpartition(".")[0] + ".9", "0.100.0", None])
def test_only_an_earlier_minor_version_excuses_a_difference(tmp_path, version):
    rollout(EpisodeRecorder(pendulum(1), tmp_path), 6)
    rewrite_run(tmp_path, {"envkit": version})
    assert find_divergence(tmp_path, pendulum(2)).step == 0


def test_rounded_actions_cannot_be_replayed_live(tmp_path):
    rollout(EpisodeRecorder(pendulum(1), tmp_path, precision=16), 6)
    with pytest.raises(ValueError, match="action: was rounded to float16"):
        find_divergence(tmp_path)


@pytest.mark.extras
@pytest.mark.parametrize("name", ["control:walker:walk", "atari:pong"])
def test_real_data_replays_with_no_simulator(tmp_path, name):
    with EpisodeRecorder(envkit.load(name, seed=0), tmp_path) as env:
        run = rollout(env, 20)
    replayed = rollout(fakes.ReplayEnvironment(tmp_path, strict=True), 20)
    assert_same([t[1:] for t in replayed], [t[1:] for t in run])
    assert find_divergence(tmp_path) is None
    code = """if True:
        import sys
        sys.modules.update(dm_control=None, mujoco=None, ale_py=None, gymnasium=None)
        from envkit import testing
        testing.assert_conforms(testing.fakes.ReplayEnvironment(sys.argv[1]), steps=30)"""
    subprocess.run([sys.executable, "-c", code, str(tmp_path)], check=True, timeout=60)


def test_the_seed_recorded_is_the_one_in_force(tmp_path):
    reseeded, used = pendulum(0), pendulum(0)
    reseeded.reset(), reseeded.reseed(5), used.reset()
    bridged = envkit.wrappers.GymWrapper(gymnasium.make("CartPole-v1"), seed=7)
    stacks = {"reseeded": reseeded, "bridged": bridged, "used": used, "unseeded": pendulum(None)}
    for name, env in stacks.items():
        with EpisodeRecorder(env, tmp_path / name) as recorder:
            rollout(recorder, 3)
    assert [load_episodes(tmp_path / name)[0].seed for name in stacks] == [5, 7, 0, None]
    assert find_divergence(tmp_path / "reseeded") is None
    for name, cause in [("used", "in use before"), ("unseeded", "had no seed")]:
        with pytest.raises(envkit.UnsupportedError, match=cause):
            find_divergence(tmp_path / name)


def test_only_termination_replays_with_discount_0(tmp_path):
    for source, steps in [
        (paying([1, 1], [0, 1]), 2),
        (paying([1], [1e-9]), 2),
        (paying([1], [0]), 2),
    ]:
        with EpisodeRecorder(source, tmp_path, precision=16) as env:
            field(env, "reward", steps)
    assert field(fakes.ReplayEnvironment(tmp_path), "discount", 6)[1::2] == [1, 2**-24, 0]
