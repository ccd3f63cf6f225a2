import numpy as np
import pytest

import envkit
from envkit import models, recording, specs
from envkit.cli.main import main
from envkit.testing import fakes
from envkit_tests.models.runs import assert_restores, run

NUMBER = specs.Array((), float)
SPEC = specs.EnvironmentSpec(
    specs.BoundedArray((), float, 0, 99), specs.DiscreteArray(2), NUMBER, NUMBER
)


def count(history, actions):
    return history[:, -1] + 1, actions + history[:, -1], history[:, -1] >= 5


def test_planner_values_match_hand_calculation():
    env = models.SimulatedEnvironment(count, SPEC, num_frames=1)
    planner = models.Planner(
        env, 3, 1, 0.5, 2, policy=lambda x: np.ones(len(x), int), value=lambda x: 4 * x, seed=0
    )
    assert planner.select_action(0.0) == 1
    # a + 0.5 * (1 + 1) + 0.25 * (4 * 2)
    assert planner.action_values.tolist() == [3, 4]
    bonus = np.sqrt(np.log(3) / (1 + planner.action_counts))
    assert planner.action_scores == pytest.approx(np.array([3, 4]) / (2**0.5 / 3 + 0.001) + bonus)
    planner.select_action(5.0)
    assert planner.action_values.tolist() == [5, 6]


def test_a_batch_of_one_conforms_and_restores_with_model_state():
    def model(history, actions, state, rng):
        return rng.random(len(actions)), state, None, state + 1

    env = models.SimulatedEnvironment(
        model, SPEC, step_limit=4, initial_state=lambda history: history[:, 0], seed=0
    )
    env.add_to_initial_stack(2.0)
    assert [env.step([0]).reward.item() for _ in range(7)] == [0, 2, 3, 4, 5, 0, 2]
    assert envkit.check(env, steps=60).ok
    assert_restores(env.as_environment())


@pytest.mark.parametrize("wrong", [[100.0], [np.nan], [[1.0]], {"a": 1}])
def test_output_must_fit_the_spec(wrong):
    env = models.SimulatedEnvironment(lambda history, actions: (wrong, [0]), SPEC)
    env.start_from([0, 0, 0, 0])
    with pytest.raises(envkit.SpecError, match="observation: the model's output does not fit"):
        env.step([0])


def test_recorded_and_live_starts(tmp_path):
    real = models.SimulatedEnvironment(count, SPEC)
    real.add_to_initial_stack(0.0)
    run(recording.EpisodeRecorder(real, tmp_path), 7)
    for starts, windows, firsts in [
        (tmp_path, "first", {0}),
        (real, "first", {0}),
        (tmp_path, "random", {0, 1, 2}),
        (tmp_path, "mixed", {0, 1, 2}),
    ]:
        env = models.SimulatedEnvironment(count, SPEC, 40, starts=starts, windows=windows, seed=0)
        env.reset()
        assert set(env.history[:, 0]) == firsts and (np.diff(env.history) == 1).all()
    assert env.history[0].tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="by hand"):
        env.add_to_initial_stack(0.0)


def test_evaluation_of_a_model_that_counts_too_fast():
    real = models.SimulatedEnvironment(count, SPEC)
    real.add_to_initial_stack(0.0)
    fast = models.SimulatedEnvironment(
        lambda history, actions: (history[:, -1] + 2, *count(history, actions)[1:]),
        SPEC,
        num_frames=1,
    )
    result = models.evaluate(lambda _: 0, real, fast, num_episodes=1, horizon=3)
    assert (result.real_returns[0], result.simulated_returns[0]) == (15, 12)
    assert result.observation_error.tolist() == [1, 2, 3]
    assert result.reward_error.tolist() == [0, 1, 2]
    assert result.counts.tolist() == [6, 5, 4]


def test_simulator_leaves_the_original_alone():
    env = fakes.CountingEnvironment()
    assert_restores(models.Simulator(env))
    assert not env.actions


def test_a_dry_run_records(tmp_path):
    assert main(["play", "gym:Pendulum-v1", "--dry_run"]) == 2
    assert main(["play", "gym:MountainCar-v0", "--dry_run", "--record", str(tmp_path)]) == 0
    assert recording.load_episodes(tmp_path).lengths == [50] * 5


@pytest.mark.extras
def test_simulator_of_atari():
    assert_restores(models.Simulator(envkit.load("atari:pong", seed=0)), 80)


@pytest.mark.extras
def test_planner_plays_catch_perfectly():
    env = envkit.load("bsuite:catch/0", seed=0)
    loop = envkit.EnvironmentLoop(env, models.Planner(env, 120, 9, seed=0))
    assert [loop.run_episode()["episode_return"] for _ in range(5)] == [1] * 5


@pytest.mark.extras
def test_the_plot_shows_the_errors(tmp_path):
    values = np.array([[15, 9], [12, 8], [1, 2], [0, 1], [0, 0.5], [6, 5]])
    figure = models.Evaluation(*values).plot(tmp_path / "errors.png")
    assert figure.axes[1].lines[0].get_ydata().tolist() == [1, 2]
    assert (tmp_path / "errors.png").read_bytes().startswith(b"\x89PNG")
