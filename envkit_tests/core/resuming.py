"""Both halves of a run that stops and resumes: `python -m` this with a step, group and file."""

import pickle
import sys
import warnings

import gymnasium
import numpy as np
import tree

import envkit
from envkit import wrappers
from envkit.testing import fakes
from envkit_tests.contract.catalogue import all_cases


def _noisy(env, seed, statistics=None):
    env = wrappers.StickyActionWrapper(env, 0.3, seed=seed)
    env = wrappers.NormalizeObservationWrapper(env, statistics=statistics)
    return wrappers.FrameStackingWrapper(env, 3)


def _batch_of_stacks(seed):
    shared = wrappers.RunningStatistics()
    return _batch(lambda seed: _noisy(_task("gym:CartPole-v1")(seed), seed, shared))(seed)


def _task(name, **arguments):
    return lambda seed: envkit.load(name, seed=seed, **arguments)


def _batch(name, backend="inline", **arguments):
    return lambda seed: envkit.batch.make(name, 3, backend, seed=seed, workers=1, **arguments)


def _cases():
    cases = [case for case in all_cases() if case.copies and not case.extras]
    return {
        f"{case.wrapper.__name__} {index}": lambda seed, case=case: case.build(case.source())
        for index, case in enumerate(cases)
    }


def _gymnasiums_wrappers(seed):
    source = gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"))
    source = gymnasium.wrappers.TransformReward(source, lambda reward: 2 * reward)
    return wrappers.GymWrapper(gymnasium.wrappers.FrameStackObservation(source, 2), seed=seed)


def _words(seed):
    """Sets of strings, whose order is another in each process."""
    spec = envkit.make_environment_spec(fakes.DiscreteEnvironment())
    space = gymnasium.spaces.Dict({key: gymnasium.spaces.Text(5) for key in "abcdef"})
    source = fakes.RandomEnvironment(spec._replace(observations=envkit.specs.from_space(space)), 7)
    return wrappers.FilterObservationWrapper(source, set("abcd"))


class _Own(envkit.wrappers.EnvironmentWrapper):
    def __init__(self, environment, function, seed):
        super().__init__(environment)
        self._function, self._rng = function, np.random.default_rng(seed)

    def step(self, action):
        timestep = self._environment.step(action)
        return timestep._replace(
            observation=self._function(timestep.observation) + self._rng.random()
        )


def _functions(seed):
    def heavier(env, value):
        env.unwrapped.m = value

    env = _task("gym:Pendulum-v1", max_episode_steps=6)(seed)
    env = wrappers.PhysicsParameterWrapper(env, heavier, 1, 2, seed=seed)
    env = wrappers.SafetyConstraintsWrapper(env, {"up": lambda _, t: t.observation[0] > 0})
    return wrappers.MapRewardWrapper(env, lambda reward: reward / 2, env.reward_spec())


def _longer_thighs(seed):
    env = envkit.load("control:walker:walk", seed=seed, time_limit=0.3)
    if seed == 0:
        env.set_physics_parameter("thigh_length", 0.3)
        env.set_physics_parameter("body.torso.mass", 20.0)
    return env


def _core():
    names = ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "FrozenLake-v1", "Blackjack-v1"]
    return {
        **{name: _task(f"gym:{name}", max_episode_steps=12) for name in names},
        **_cases(),
        "Gymnasium's wrappers": _gymnasiums_wrappers,
        "words": _words,
        "own wrapper": lambda seed: _Own(_task("gym:CartPole-v1")(seed), lambda x: 2 * x, seed),
        "gravity": lambda seed: wrappers.PhysicsParameterWrapper(
            _task("gym:Pendulum-v1", max_episode_steps=6)(seed), "g", 5, 15, seed=seed
        ),
        "functions": _functions,
        "stack": lambda seed: _noisy(envkit.make_environment("gym:CartPole-v1", seed=seed), seed),
        "simulator": lambda seed: envkit.models.Simulator(_task("gym:CartPole-v1")(seed)),
        "batch": _batch("gym:CartPole-v1", agent_ready=True),
        "batch of stacks": _batch_of_stacks,
        "batch in workers": _batch("gym:CartPole-v1", "process"),
        "wrapped batch": lambda seed: (
            _batch("gym:CartPole-v1")(seed)
            .wrap(wrappers.StickyActionWrapper, 0.3, seed=seed)
            .wrap(wrappers.NormalizeObservationWrapper)
            .wrap(wrappers.FrameStackingWrapper, 3)
        ),
    }


def _suites():
    names = ["catch_noise/1", "cartpole_scale/0", "deep_sea_stochastic/0", "memory_len/4"]
    return {
        **{name: _task(f"bsuite:{name}") for name in names},
        "Pong": _task("atari:Pong"),
        "Breakout's recipe": lambda seed: envkit.make_environment("atari:Breakout", seed=seed),
        "Dreamer's": _task("dreamer:atari_pong"),
        "MiniGrid": _task("gym:MiniGrid-DoorKey-5x5-v0", max_steps=12),
    }


def _mujoco():
    return {
        "Humanoid": _task("gym:Humanoid-v5", max_episode_steps=12),
        "Ant's stack": lambda seed: _noisy(_task("gym:Ant-v5", max_episode_steps=12)(seed), seed),
        "maze": _task("gym:PointMaze_UMaze-v3", max_episode_steps=12),
        "reacher": _task("control:reacher:hard", time_limit=0.3),
        "realworld": _task("realworld:cartpole:swingup:hard"),
        "walker": _longer_thighs,
        "hoppers": _batch("gym:Hopper-v5", max_episode_steps=12),
    }


GROUPS = {"core": _core, "suites": _suites, "mujoco": _mujoco}


def _play(env, steps):
    rng = np.random.default_rng(steps)
    if hasattr(env, "sample_actions"):
        actions = [env.sample_actions(rng) for _ in range(steps)]
    else:
        actor = envkit.RandomActor(env.action_spec(), steps)
        actions = [actor.select_action(None) for _ in range(steps)]
    leaves = map(np.asarray, tree.flatten([env.step(action) for action in actions]))
    return [leaf.tolist() if leaf.dtype.hasobject else leaf.tobytes() for leaf in leaves]


def stop(group, path):
    saved = {}
    for name, build in GROUPS[group]().items():
        with build(0) as env:
            _play(env, 9)
            saved[name] = pickle.dumps(env.snapshot()), _play(env, 25)
    with open(path, "wb") as file:
        pickle.dump(saved, file)


def resume(group, path):
    with open(path, "rb") as file:
        saved = pickle.load(file)
    for name, build in GROUPS[group]().items():
        with build(1) as env:
            env.restore(pickle.loads(saved[name][0]))
            print(name, "is exact" if _play(env, 25) == saved[name][1] else "differs")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"stop": stop, "resume": resume}[sys.argv[1]](*sys.argv[2:])
