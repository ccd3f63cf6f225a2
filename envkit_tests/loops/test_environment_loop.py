import csv

import numpy as np
import pytest

import envkit
from envkit import loops, specs
from envkit.testing import fakes
from envkit_tests.sources import paying


class Results(list):
    write = list.append


def test_whole_episodes_are_run_counted_and_logged():
    env, results = fakes.CountingEnvironment(4), Results()
    actor = fakes.Actor(specs.make_environment_spec(env))
    loop = envkit.EnvironmentLoop(env, actor, logger=results)
    assert (loop.run(num_episodes=2), loop.run(num_steps=5), loop.run(0)) == (8, 8, 0)
    assert results[-1].pop("steps_per_second") > 0
    assert all(results[-1].pop(key) > 0 for key in [*results[-1]] if "duration" in key)
    assert results[-1] == {"episode_length": 4, "episode_return": 10, "episodes": 4, "steps": 16}
    assert actor.num_updates == 16
    with pytest.raises(ValueError, match="not both"):
        loop.run(1, 1)


def test_observers_a_shared_counter_and_no_updates():
    class Observer:
        def observe_first(self, env, timestep):
            self.seen = []

        def observe(self, env, timestep, action):
            self.seen.append((timestep.reward, action))

        def get_metrics(self):
            return {"seen": self.seen}

    env, counter = fakes.CountingEnvironment(2), loops.Counter()
    counter.increment(steps=100)
    actor = fakes.Actor(specs.make_environment_spec(env))
    result = envkit.EnvironmentLoop(
        env, actor, counter, None, False, observers=[Observer()]
    ).run_episode()
    assert (result["seen"], result["steps"], actor.num_updates) == ([(1, 0), (2, 0)], 102, 0)


def test_nested_returns_do_not_overflow_and_are_logged_by_path(capsys):
    env = paying([{"a": 100}] * 3, spec={"a": specs.Array((), np.int8)})
    envkit.EnvironmentLoop(env, envkit.RandomActor(env.action_spec()), label="x").run(1)
    assert capsys.readouterr().out.startswith(
        "[x] episode_length = 3 | episode_return/a = 300.000 |"
    )


def test_the_random_actor_is_seeded():
    def actions(seed):
        actor = envkit.RandomActor(specs.DiscreteArray(100), seed)
        return [actor.select_action(None) for _ in range(5)]

    assert actions(1) == actions(1) != actions(2)


def test_the_terminal_logger_keeps_to_its_interval():
    lines = []
    logger = loops.TerminalLogger(print_fn=lines.append, time_delta=3600)
    logger.write({"a": 1}), logger.write({"a": 2})
    assert lines == ["a = 1"]


def test_the_csv_logger_loses_nothing(tmp_path):
    path = tmp_path / "new" / "log.csv"
    loops.CSVLogger(path).write({"a": np.float32(0.5), "b": "x,y"})
    path.write_bytes(path.read_bytes().rstrip())
    logger = loops.CSVLogger(path)
    logger.write({"b": 2, "a": 1})
    logger.write({"c": 3})
    with path.open(newline="") as file:
        rows = list(csv.reader(file))
    assert rows == [["a", "b", "c"], ["0.5", "x,y", ""], ["1", "2", ""], ["", "", "3"]]


@pytest.mark.extras
@pytest.mark.parametrize("name", ["control:cartpole:swingup", "gym:Blackjack-v1"])
def test_a_jitted_actor_compiles_once(name):
    import jax

    env = envkit.wrappers.StepLimitWrapper(envkit.make_environment(name, seed=0), 5)
    env = envkit.wrappers.ObservationActionRewardWrapper(env)
    spec, traces = env.action_spec(), []

    @jax.jit
    def act(observation):
        traces.append("act")
        return jax.numpy.zeros(spec.shape, spec.dtype)

    @jax.jit
    def learn(action, next_timestep):
        traces.append("learn")
        return next_timestep.reward * next_timestep.discount

    actor = envkit.RandomActor(spec)
    actor.select_action, actor.observe = act, learn
    envkit.EnvironmentLoop(env, actor, logger=loops.NoOpLogger()).run(3)
    assert traces == ["act", "learn"]
