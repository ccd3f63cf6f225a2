"""Every layer and counter agrees on where an episode begins and ends."""

import collections
import copy

import dm_env
import gymnasium
import numpy as np
import pytest

import envkit
from envkit import loops, models, specs, wrappers
from envkit.cli.main import main


class Chain(gymnasium.Env):
    """Actions move x by -1, 0 or 1, for a reward of 2x + 1. It terminates at x = 3."""

    observation_space = gymnasium.spaces.Box(-100, 100, (1,), np.float64)
    action_space = gymnasium.spaces.Discrete(3)

    def __init__(self, limit=None):
        self.limit = limit

    def reset(self, seed=None, options=None):
        self.x, self.steps = 0.0, 0
        return np.array([self.x]), {}

    def step(self, action):
        self.x, self.steps = self.x + int(action) - 1, self.steps + 1
        return np.array([self.x]), 2 * self.x + 1, self.x >= 3, self.steps == self.limit, {}


def chain(limit=None):
    return wrappers.GymWrapper(Chain(limit))


def perfect(history, actions):
    x = history[:, -1] + (actions[:, None] - 1)
    return x, 2 * x[:, 0] + 1, x[:, 0] >= 3


def endless(history, actions):
    return history[:, -1], np.ones(len(actions))


def simulated(model=perfect, size=1, num_frames=1):
    spec = envkit.make_environment_spec(chain())
    return models.SimulatedEnvironment(model, spec, size, num_frames=num_frames)


def limited(env, *limits):
    for limit in limits:
        env = wrappers.StepLimitWrapper(env, limit)
    return env


@pytest.mark.parametrize("real", [lambda: limited(chain(), 10), lambda: chain(10)])
def test_a_perfect_model_scores_the_real_return_under_a_time_limit(real):
    result = models.evaluate(lambda _: 1, real(), simulated(num_frames=4), num_episodes=1)
    assert result.simulated_returns.tolist() == result.real_returns.tolist() == [10]


@pytest.mark.parametrize(
    "real",
    [
        lambda: limited(chain(), 10, 50, None),
        lambda: wrappers.GymWrapper(gymnasium.wrappers.TimeLimit(Chain(), 10)),
        lambda: wrappers.ActionRepeatWrapper(limited(chain(), 19), 2),
    ],
)
def test_a_model_that_never_ends_is_held_to_a_limit_that_the_real_episode_did_not_reach(real):
    result = models.evaluate(lambda _: 2, real(), simulated(endless), num_episodes=1)
    assert (result.real_returns[0], result.simulated_returns[0]) == (3 + 5 + 7, 10)


def test_a_return_that_holds_no_prediction_is_nan():
    actions = iter([2, 2, 2, *[1] * 99])  # The first episode ends within the four real frames.
    model = simulated(num_frames=4)
    result = models.evaluate(lambda _: next(actions), chain(5), model, num_episodes=2)
    np.testing.assert_equal([result.real_returns, result.simulated_returns], [[15, 5], [np.nan, 5]])
    assert result.table().splitlines()[2].split() == ["simulated", "5", "0", "1"]


def test_the_agent_of_evaluate_is_shown_both_endings():
    seen = []

    class Actor:
        def select_action(self, observation):
            return 1

        def observe(self, action, timestep):
            seen.append(timestep.last())

    models.evaluate(Actor(), chain(), simulated(), num_episodes=1, step_limit=2)
    assert seen == [False, True] * 2


@pytest.mark.parametrize("view", [False, True])
def test_start_from_starts_every_wrapper(view):
    env = simulated()
    env.add_to_initial_stack([-50.0])
    if view:
        env, action = wrappers.FrameStackingWrapper(limited(env.as_environment(), 2), 2), 0
    else:
        env, action = env.wrap(wrappers.StepLimitWrapper, 2), [0]
        env = env.wrap(wrappers.FrameStackingWrapper, 2)
    for _ in range(2):  # Fresh, and then in mid-episode.
        assert env.start_from([[2.0]]).observation.ravel().tolist() == [0, 2]
        timestep = env.step(action)
        assert timestep.observation.ravel().tolist() == [2, 1] and timestep.mid()
    assert env.reset().observation.ravel().tolist() == [0, -50]


def test_rollouts_from_a_given_history():
    env = simulated(size=2)
    first = env.start_from([[[2.0]], [[0.0]]])
    result = loops.run_rollouts(
        env, lambda _: [2, 2], episodes_per_member=2, initial_observations=first.observation
    )
    assert result.returns.tolist() == [[7, 7], [15, 15]]


def test_rollouts_drop_the_rewards_of_an_episode_that_was_abandoned():
    env, calls = simulated(), []
    env.add_to_initial_stack([0.0])

    def agent(observations):
        calls.append(None)
        if len(calls) == 2:
            with pytest.raises(envkit.SpecError):
                env.start_from([[100.0]]), env.step([2])  # 101 is out of bounds.
        return [2]

    assert loops.run_rollouts(env, agent).returns.tolist() == [3 + 5 + 7]


def view_at_zero():
    env = simulated()
    env.add_to_initial_stack([0.0])
    return env.as_environment()


@pytest.mark.parametrize("make", [view_at_zero, lambda: models.Simulator(chain())])
def test_a_planner_refuses_an_observation_that_its_model_is_not_at(make):
    env = make()
    planner = models.Planner(env, 3, 0)
    observation = env.reset().observation
    for _ in range(2):
        planner.select_action(observation)
        assert planner.action_values.tolist() == [-1, 1, 3]
    with pytest.raises(RuntimeError, match="not at this observation|no longer matches"):
        planner.select_action(np.array([-5.0]))


def test_a_planner_reads_a_timestep_by_name():
    class Longer(collections.namedtuple("Longer", ["action", *dm_env.TimeStep._fields])):
        first, mid, last = dm_env.TimeStep.first, dm_env.TimeStep.mid, dm_env.TimeStep.last

    class Extended(wrappers.EnvironmentWrapper):
        def step(self, action):
            return Longer(action, *self._environment.step(action))

    env = Extended(chain())
    planner = models.Planner(env, 3, 0)
    planner.select_action(env.reset().observation)
    assert planner.action_values.tolist() == [-1, 1, 3]


class Faulty(dm_env.Environment):
    """Action 1 is illegal, 2 is met by Ctrl-C, and 3 gives an observation of the wrong shape."""

    def reset(self):
        return dm_env.restart(0.0)

    def step(self, action):
        if action in (1, 2):
            raise ValueError if action == 1 else KeyboardInterrupt
        return dm_env.transition(0.0, [0.0, 0.0] if action == 3 else 0.0)

    def observation_spec(self):
        return specs.Array((), float)

    def action_spec(self):
        return specs.DiscreteArray(4)


@pytest.mark.parametrize(
    ("bridged", "action", "ends"),
    [(False, 1, False), (False, 2, True), (True, 1, False), (True, 2, True), (True, 3, True)],
)
def test_a_simulator_keeps_the_rule_for_interrupted_steps(bridged, action, ends):
    env = models.Simulator(wrappers.DmEnvWrapper(Faulty()) if bridged else Faulty())
    env.reset()
    with pytest.raises((ValueError, KeyboardInterrupt)):
        env.step(action)
    assert env.needs_reset == env.step(0).first() == ends


@pytest.mark.parametrize("fault", [KeyboardInterrupt, envkit.SpecError])
def test_an_interrupted_prediction_ends_the_episode(fault):
    def model(history, actions):
        if actions[0] == 0 and fault is KeyboardInterrupt:
            raise KeyboardInterrupt
        return history[:, -1] + 1, np.where(actions, 0, np.nan)

    env = simulated(model)
    env.start_from([[5.0]])
    with pytest.raises(envkit.SpecError):
        env.step([9])
    assert env.step([1]).observation.item() == 6
    with pytest.raises(fault):
        env.step([0])
    timestep = env.step([1])
    assert timestep.first() and timestep.observation.item() == 5


def test_histories_over_the_limit_are_refused():
    leaf = specs.Array((2**17,), float)  # 1 MiB: each of the two fits alone.
    spec = envkit.make_environment_spec(chain())._replace(observations={"a": leaf, "b": leaf})
    with pytest.raises(envkit.SpecError, match="SimulatedEnvironment.*3 GiB"):
        models.SimulatedEnvironment(perfect, spec, 384)
    with pytest.raises(envkit.SpecError, match="Planner.*3 GiB"):
        models.Planner(models.SimulatedEnvironment(perfect, spec), 384, 1)


def test_deep_copies_have_their_own_functions():
    calls = []

    def model(history, actions):
        calls.append(None)
        return history[:, -1], np.full(len(actions), len(calls))

    def value(observations):
        calls.append(None)
        return np.zeros(len(observations))

    env = simulated(model)
    env.start_from([[0.0]])
    assert [each.step([1]).reward.item() for each in (copy.deepcopy(env), env)] == [1, 1]
    copy.deepcopy(models.Planner(env, 3, 0, value=value)).select_action([0.0])
    assert len(calls) == 1


def test_a_stored_spec_with_an_integers_limits_as_bounds_fits_an_unbounded_one():
    real = wrappers.DmEnvWrapper(Faulty())
    stored = specs.BoundedArray((), float, -(2.0**63), 2.0**63)
    spec = envkit.make_environment_spec(real)._replace(observations=stored)
    env = models.SimulatedEnvironment(endless, spec, num_frames=1, starts=real)
    assert env.reset().observation.tolist() == [0]


@pytest.mark.parametrize(
    ("build", "left"),
    [
        (lambda: limited(chain(), 4, 10), 0.75),
        (lambda: limited(chain(), 10, 4), 0.75),
        (lambda: limited(chain(), 4, None), 0.75),
        (lambda: limited(wrappers.ActionRepeatWrapper(limited(chain(), 8), 4), 5), 0.5),
        (lambda: limited(wrappers.ActionRepeatWrapper(limited(chain(), 40), 4), 4), 0.75),
    ],
)
def test_the_timeout_follows_the_limit_that_comes_first(build, left):
    env = wrappers.TimeoutObservationWrapper(build())
    env.reset()
    assert env.step(1).observation["value_estimation_timeout"] == left


@pytest.mark.parametrize("batch", [[], ["--batch", "2"]])
@pytest.mark.parametrize(("cap", "noted"), [(199, True), (200, False)])
def test_run_blames_its_cap_only_for_what_it_ended(capsys, batch, cap, noted):
    assert main(["run", "gym:MountainCar-v0", f"--step_limit={cap}", "--episodes=1", *batch]) == 0
    output = capsys.readouterr().out
    assert f"return -{cap}, {cap} steps" in output and ("cap)" in output) == noted
