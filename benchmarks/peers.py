"""What users ask about most, each against its best peer. Needs the `test-engines` extra."""

import functools
import itertools
import pathlib
import tempfile

import dm_env
import gymnasium
import numpy as np
import torch
from gymnasium import wrappers as gym_wrappers
from stable_baselines3.common import buffers, vec_env
from tensordict import TensorDict
from torchrl import data as torchrl_data
from torchrl import envs as torchrl_envs

import envkit
from benchmarks.timing import Result, interleaved, microseconds
from envkit import recording, wrappers

TARGET = 2


def race(case, calls, **steps):
    """envkit's speed against the fastest of the others."""
    times = interleaved(steps, calls, rounds=11)
    best = min(times.keys() - {"envkit"}, key=times.get)
    return Result(case, times[best] / times["envkit"], TARGET, detail=microseconds(times))


def playing(env, space, size=None):
    """A function that takes a step with the next of some random actions."""
    space.seed(0)
    draws = [np.array([space.sample() for _ in range(size or 1)]) for _ in range(101)]
    actions = itertools.cycle(draws if size else [draw[0] for draw in draws])
    env.reset()
    return lambda: env.step(next(actions))


def makers(task, size):
    return [functools.partial(gymnasium.make, task)] * size


def with_ppo_layers(env, wrap=lambda env, kind, **options: kind(env, **options)):
    env = wrap(wrap(env, wrappers.EpisodeStatisticsWrapper), wrappers.SquashActionWrapper)
    env = wrap(env, wrappers.NormalizeObservationWrapper, clip=10)
    return wrap(env, wrappers.NormalizeRewardWrapper, clip=10)


def with_gymnasiums_ppo_layers(env, module):
    env = module.NormalizeObservation(module.ClipAction(module.RecordEpisodeStatistics(env)))
    env = module.TransformObservation(env, lambda x: np.clip(x, -10, 10), env.observation_space)
    return module.ClipReward(module.NormalizeReward(env), -10, 10)


class Screen(gymnasium.Env):
    """Atari's frames, with no emulator to hide the wrappers' cost."""

    observation_space = gymnasium.spaces.Box(0, 255, (210, 160, 3), np.uint8, seed=0)
    action_space = gymnasium.spaces.Discrete(4)
    frame = observation_space.sample()

    def reset(self, *, seed=None, options=None):
        return self.frame.copy(), {}

    def step(self, action):
        return self.frame.copy(), 0.0, False, False, {}


def single_environments():
    task = "Pendulum-v1"
    space = gymnasium.make(task).action_space
    theirs = gym_wrappers.ClipAction(gym_wrappers.RescaleAction(gymnasium.make(task), -1.0, 1.0))
    yield race(
        "A Pendulum, agent-ready",
        1000,
        envkit=playing(envkit.make_environment(f"gym:{task}"), space),
        Gymnasium=playing(gym_wrappers.Autoreset(theirs), space),
    )
    theirs = with_gymnasiums_ppo_layers(gymnasium.make(task), gym_wrappers)
    yield race(
        "A Pendulum, with PPO's layers",
        1000,
        envkit=playing(with_ppo_layers(envkit.load(f"gym:{task}")), space),
        Gymnasium=playing(gym_wrappers.Autoreset(theirs), space),
    )
    ours = wrappers.ResizeWrapper(wrappers.GrayscaleWrapper(wrappers.GymWrapper(Screen())))
    theirs = gym_wrappers.ResizeObservation(gym_wrappers.GrayscaleObservation(Screen()), (84, 84))
    yield race(
        "Greying, resizing and stacking Atari's frames",
        100,
        envkit=playing(wrappers.FrameStackingWrapper(ours, 4, axis=0), Screen.action_space),
        Gymnasium=playing(gym_wrappers.FrameStackObservation(theirs, 4), Screen.action_space),
    )


def batches(size):
    task, calls = "CartPole-v1", 4000 // size
    play = functools.partial(playing, space=gymnasium.make(task).action_space, size=size)
    yield race(
        f"{size} CartPoles",
        calls,
        envkit=play(envkit.batch.make(f"gym:{task}", size)),
        Gymnasium=play(gymnasium.vector.SyncVectorEnv(makers(task, size))),
        SB3=play(vec_env.DummyVecEnv(makers(task, size))),
    )
    yield race(
        f"{size} CartPoles, as a VecEnv",
        calls,
        envkit=play(envkit.batch.make(f"gym:{task}", size).to_sb3()),
        SB3=play(vec_env.DummyVecEnv(makers(task, size))),
    )
    task = "Pendulum-v1"
    play = functools.partial(playing, space=gymnasium.make(task).action_space, size=size)
    ours = envkit.batch.make(f"gym:{task}", size)
    vector, dummy = gymnasium.vector.SyncVectorEnv, vec_env.DummyVecEnv
    yield race(
        f"{size} Pendulums, with PPO's layers",
        calls,
        envkit=play(with_ppo_layers(ours, lambda batch, kind, **x: batch.wrap(kind, **x))),
        Gymnasium=play(with_gymnasiums_ppo_layers(vector(makers(task, size)), gym_wrappers.vector)),
        SB3=play(vec_env.VecNormalize(vec_env.VecMonitor(dummy(makers(task, size))))),
    )


def workers(task="HalfCheetah-v5", size=16):
    play = functools.partial(playing, space=gymnasium.make(task).action_space, size=size)
    apart = gymnasium.vector.AsyncVectorEnv(makers(task, size), context="forkserver")
    with envkit.batch.make(f"gym:{task}", size, "process", workers=2) as ours:
        yield race(
            f"{size} HalfCheetahs, on 2 workers",
            200,
            envkit=play(ours),
            SyncVectorEnv=play(gymnasium.vector.SyncVectorEnv(makers(task, size))),
            AsyncVectorEnv=play(apart),
        )
    apart.close()


def starting(task="CartPole-v1", size=2):
    def started(make, *arguments):
        return lambda: make(*arguments).close()

    yield race(
        f"Starting and closing {size} workers",
        1,
        envkit=started(envkit.batch.make, f"gym:{task}", size, "process"),
        AsyncVectorEnv=started(gymnasium.make_vec, task, size, "async"),
    )
    yield race(
        "Building 64 CartPoles",
        1,
        envkit=started(envkit.batch.make, f"gym:{task}", 64),
        SyncVectorEnv=started(gymnasium.make_vec, task, 64, "sync"),
    )


def tensors(size):
    """A frame stack on tensors. TorchRL's transform is called as its environments call it."""
    source = envkit.testing.fakes.DiscreteEnvironment(obs_shape=(84, 84), obs_dtype=np.uint8)
    pipeline = envkit.Pipeline.of(wrappers.FrameStackingWrapper(source, 4, axis=0))
    frames, ones = torch.zeros((size, 84, 84), dtype=torch.uint8), torch.ones(size)
    timestep = dm_env.TimeStep(ones.to(torch.int8), ones, ones, frames)
    state = pipeline.observe(pipeline.init(size), timestep._replace(step_type=ones * 0))[0]

    def ours():
        nonlocal state
        state, _ = pipeline.observe(state, timestep)

    theirs = torchrl_envs.CatFrames(4, -3, ["pixels"], padding="constant")
    given = TensorDict({"pixels": frames[:, None]}, [size])
    yield race(
        f"Stacking {size} frames as tensors",
        4000 // size,
        envkit=ours,
        TorchRL=lambda: theirs._step(given, given.copy()),
    )


def replay(folder, steps=20_000, length=200):
    with recording.EpisodeRecorder(envkit.load("gym:Pendulum-v1", seed=0), folder) as env:
        for _ in range(steps // length * (length + 1)):
            env.step([0.0])
    task = gymnasium.make("Pendulum-v1")
    sb3 = buffers.NStepReplayBuffer(
        steps, task.observation_space, task.action_space, "cpu", n_steps=3
    )
    sb3.full = True
    yield race(
        "Sampling 256 transitions of 3 steps",
        300,
        envkit=recording.sample_transitions(folder, 256, 3).__next__,
        SB3=lambda: sb3.sample(256),
    )
    episodes = [*recording.load_episodes(folder)]
    rows = {key: torch.tensor(np.concatenate([e[key] for e in episodes])) for key in episodes[0]}
    count = len(rows["reward"])
    torchrl = torchrl_data.ReplayBuffer(
        storage=torchrl_data.LazyTensorStorage(count),
        sampler=torchrl_data.SliceSampler(
            slice_len=64, end_key="is_last", cache_values=True, truncated_key=None
        ),
        batch_size=16 * 64,
    )
    torchrl.extend(TensorDict(rows, [count]))
    yield race(
        "Sampling 16 windows of 64 rows",
        300,
        envkit=recording.sample_windows(folder, 16, 64).__next__,
        TorchRL=torchrl.sample,
    )


def run():
    yield from starting()
    torch.set_num_threads(1)
    yield from single_environments()
    for size in (8, 64):
        yield from batches(size)
    yield from workers()
    for size in (8, 256):
        yield from tensors(size)
    with tempfile.TemporaryDirectory() as folder:
        yield from replay(pathlib.Path(folder))
