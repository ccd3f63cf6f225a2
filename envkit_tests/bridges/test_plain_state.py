"""A dm_env of one's own has snapshots that are exact, or are refused by name."""

import logging
import multiprocessing
import pickle
import random
import threading
import weakref

import dm_env
import gymnasium
import numpy as np
import pytest

import envkit
from envkit import models, specs, wrappers
from envkit_tests.versions import refused_before


class Drift(dm_env.Environment):
    """Has generators at two depths, views in both orders, a closure and a logger."""

    def __init__(self, seed=0, scale=2.0):
        self.reseed(seed)
        self.state, self.grid = np.zeros(4), np.zeros((2, 2), order="F")
        self.parts = {"place": self.state[:2], "row": self.grid[1]}
        self.noise = lambda: scale * self.rng.normal()
        self.log = logging.getLogger("drift")

    def reseed(self, seed):
        self.rng, self.dice = np.random.default_rng(seed), [random.Random(seed)]

    def observation_spec(self):
        return specs.Array((), float)

    def action_spec(self):
        return specs.DiscreteArray(2)

    def reset(self):
        self.steps = 0
        return dm_env.restart(self.rng.random())

    def step(self, action):
        self.steps += 1
        self.parts["place"] += self.noise()
        self.parts["row"] += self.dice[0].random()
        make = dm_env.truncation if self.steps == 4 else dm_env.transition
        return make(float(action), self.state.sum() + self.grid.sum())


class Saved(Drift):
    def __init__(self, seed=0):
        super().__init__(seed)
        self.lock = threading.Lock()

    def snapshot(self):
        return pickle.dumps((self.rng, self.dice, self.steps, self.state, self.grid))

    def restore(self, saved):
        self.rng, self.dice, self.steps, self.state[:], self.grid[:] = pickle.loads(saved)


class Counting:
    """Another library's wrapper, which has state and forwards whatever it lacks."""

    def __init__(self, environment):
        self._environment, self.count = environment, 0

    def __getattr__(self, name):
        return getattr(self._environment, name)

    def reset(self):
        return self._environment.reset()

    def step(self, action):
        self.count += 1
        return self._environment.step(action)._replace(reward=float(self.count))


class Adapter(Drift):
    """A user's own dm_env on a Gymnasium task."""

    def __init__(self, seed, name="CartPole-v1"):
        self.env = gymnasium.make(name)
        self.env.reset(seed=seed)
        self.env.action_space.seed(seed)

    def reset(self):
        return dm_env.restart(self.env.reset()[0].sum())

    def step(self, action):
        observation, reward, done, *_ = self.env.step(self.env.action_space.sample())
        return (dm_env.termination if done else dm_env.transition)(reward, observation.sum())


def run(env, count):
    return [str(env.step(step % 2)) for step in range(count)]


def assert_exact(make, bridge=wrappers.DmEnvWrapper):
    env, twin, untouched = (bridge(make(seed)) for seed in (0, 1, 0))
    run(env, 3), run(untouched, 3)
    snapshot, expected = env.snapshot(), run(untouched, 30)
    for _ in range(2):
        assert run(env, 30) == expected
        env.restore(snapshot)
    for saved in (pickle.loads(pickle.dumps(snapshot)), env.snapshot()):
        twin.restore(saved)
        assert run(twin, 30) == expected
    assert run(env, 30) == expected


@pytest.mark.parametrize("bridge", [wrappers.DmEnvWrapper, envkit.make_environment])
@pytest.mark.parametrize(
    "make",
    [
        Drift,
        Saved,
        Adapter,
        lambda seed: Counting(Counting(Drift(seed))),
        lambda seed: Counting(Saved(seed)),
        lambda seed: Counting(envkit.load("gym:CartPole-v1", seed=seed)),
    ],
)
def test_a_restored_run_is_that_of_an_untouched_twin(make, bridge):
    assert_exact(make, bridge)


@pytest.mark.extras
def test_an_adapter_of_a_mujoco_task_is_exact():
    with refused_before("mujoco", "3.5"):
        assert_exact(lambda seed: Adapter(seed, "Hopper-v5"))


@pytest.mark.extras
@pytest.mark.parametrize("task", ["catch_noise/0", "memory_len/3"])
def test_bsuites_own_environments_are_exact(task):
    assert_exact(lambda seed: envkit.load(f"bsuite:{task}", seed=seed).environment)


@pytest.mark.extras
def test_bsuites_closure_is_followed():
    from bsuite.environments.cartpole import Cartpole

    assert_exact(lambda seed: Cartpole(seed=seed, max_time=0.1))


@pytest.mark.extras
def test_dm_controls_own_environment_is_sent_to_load_and_still_simulated():
    env = wrappers.DmEnvWrapper(envkit.load("control:cartpole:swingup").environment)
    with pytest.raises(envkit.UnsupportedError, match=r"Environment\._physics .*envkit.load"):
        env.snapshot()
    assert models.Simulator(env).reset().first()


def drawing(rng):
    return lambda: rng.normal()


def shared_bytes():
    memory = bytearray(8)
    return memory, np.frombuffer(memory)


@pytest.mark.parametrize(
    "held",
    [
        lambda env: threading.Lock(),
        lambda env: (step for step in range(9)),
        lambda env: multiprocessing.Pipe(),
        lambda env: drawing(np.random.default_rng(0)),
        lambda env: drawing(env.rng),
        lambda env: lambda trail=[]: trail.append(0),
        lambda env: [lambda: env.steps],
        lambda env: env.dice.append,
        lambda env: weakref.ref(env.dice[0]),
        lambda env: shared_bytes(),
    ],
)
def test_what_a_copy_would_not_hold_is_named(held):
    source = Drift()
    source.extra = held(source)
    with pytest.raises(envkit.UnsupportedError, match=r"Drift.*extra.*snapshot|Drift.extra shares"):
        wrappers.DmEnvWrapper(source).snapshot()


def test_an_open_file_is_named_and_stays_open(tmp_path):
    source = Drift()
    with open(tmp_path / "log", "w") as source.file:
        with pytest.raises(envkit.UnsupportedError, match=r"Drift\.file"):
            wrappers.DmEnvWrapper(source).snapshot()
        assert not source.file.closed


def test_slots_are_refused():
    class Slotted(Drift):
        __slots__ = ("steps",)

    with pytest.raises(envkit.UnsupportedError, match="Slotted keeps state in __slots__"):
        wrappers.DmEnvWrapper(Slotted()).snapshot()


def test_a_closure_that_has_counted_on_is_refused_and_nothing_changes():
    source, count = Drift(), 0

    def noise():
        nonlocal count
        count += 1
        return count

    source.noise = noise
    env = wrappers.DmEnvWrapper(source)
    env.reset()
    snapshot = env.snapshot()
    env.step(0)
    with pytest.raises(envkit.UnsupportedError, match=r"Drift\.noise: a variable"):
        env.restore(snapshot)
    assert source.steps == 1


def test_a_planner_plans_in_it():
    env = envkit.make_environment(Drift(), seed=0)
    planner = models.Planner(env, 4, 0, seed=0)
    assert planner.select_action(env.reset().observation) == 1
    assert planner.action_values.tolist() == [0, 1]
