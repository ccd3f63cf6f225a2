"""A DrQ-style loop on pixels, whose replay buffer is its folder of episodes.

The run is killed, resumes from its checkpoint, and then sees what a run that was not killed saw.
Needs the `images` and `render` extras.
"""

import functools
import hashlib
import os
import pathlib
import pickle
import signal
import subprocess
import sys
import tempfile

import numpy as np

import envkit
from envkit import recording, wrappers

SIZE, STEPS, WARM_UP, CHECKPOINT_EVERY, KILLED_AT = 2, 120, 30, 40, 95


def member(folder, seed):
    env = wrappers.PixelObservationWrapper(envkit.load("gym:Pendulum-v1", seed=seed))
    env = wrappers.ResizeWrapper(env, 32)
    # Beneath the frame stack, so that each frame is stored once.
    return recording.EpisodeRecorder(env, folder)


def features(frames, rng):
    """DrQ's augmentation, a random shift, and then a coarse grey picture."""
    shifted = np.roll(frames, rng.integers(-2, 3, 2), axis=(1, 2))
    return 1 - shifted[:, ::4, ::4, ::3].reshape(len(frames), -1) / 255


def train(folder, killed_at):
    batch = envkit.batch.make(functools.partial(member, folder / "episodes"), SIZE, seed=0)
    batch = batch.wrap(wrappers.StepLimitWrapper, 25)
    batch = batch.wrap(wrappers.FrameStackingWrapper, 3, flatten=True, padding="repeat")
    pipeline = envkit.Pipeline.of(batch, above=recording.EpisodeRecorder)
    replay = recording.sample_transitions(
        folder / "episodes", 32, n=3, discount=0.9, pipeline=pipeline, capacity=10_000
    )

    start, weights, checkpoint = 0, np.zeros(8 * 8 * 3), folder / "checkpoint.pkl"
    if checkpoint.exists():  # This program wrote it. Never unpickle anyone else's.
        start, weights, snapshot = pickle.loads(checkpoint.read_bytes())
        batch.restore(snapshot)

    with batch:
        for step in range(start, STEPS):
            if step == killed_at:
                os.kill(os.getpid(), signal.SIGKILL)
            rng = np.random.default_rng(step)
            timestep = batch.step(batch.sample_actions(rng))
            print(step, hashlib.sha1(timestep.observation["pixels"]).hexdigest(), flush=True)

            if step >= WARM_UP:  # A linear critic stands in for the agent.
                steps = next(replay)
                now = features(steps.observation["pixels"], rng)
                then = features(steps.next_observation["pixels"], rng)
                target = steps.reward + 0.9 * steps.discount * (then @ weights)
                weights += 0.1 * (target - now @ weights) @ now / len(now)

            if (step + 1) % CHECKPOINT_EVERY == 0:
                partial = checkpoint.with_suffix(".partial")
                partial.write_bytes(pickle.dumps((step + 1, weights, batch.snapshot())))
                partial.replace(checkpoint)


def run(folder, killed_at=-1):
    """The lines that `train` prints in a process of its own."""
    command = [sys.executable, __file__, folder, str(killed_at)]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=killed_at < 0)
    return result.stdout.splitlines()


if __name__ == "__main__":
    if len(sys.argv) > 1:
        train(pathlib.Path(sys.argv[1]), int(sys.argv[2]))
    else:
        with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
            whole, killed, resumed = run(one), run(other, KILLED_AT), run(other)
            assert (killed, resumed) == (whole[:KILLED_AT], whole[80:])
            print(
                f"Killed at step {len(killed)}, it saw the same {len(resumed)} steps from step 80."
            )
            print("Its episodes' lengths:", recording.load_episodes(f"{other}/episodes").lengths)
