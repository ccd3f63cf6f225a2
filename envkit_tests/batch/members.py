"""Environments for the batch tests, and comparisons. Workers import this, so it stays light."""

import ctypes
import os
import pathlib
import time

import dm_env
import numpy as np
import tree
from dm_env import StepType

from envkit import specs


class Walk(dm_env.Environment):
    """A random walk with nested values and episodes of random length, which can misbehave.

    Args:
        seed: Fixes the walk.
        index: Names the file that `close` writes in `folder`.
        folder: Where `close` and a hanging step leave their traces.
    """

    def __init__(self, seed=0, index=0, folder=None):
        self.index, self.folder, self.fault = index, folder, None
        self.reseed(seed)
        self.position, self.steps, self.resets = np.zeros(2), 0, 0

    def reseed(self, seed):
        self.seed, self.rng = seed, np.random.default_rng(seed)

    def observation_spec(self):
        return {
            "position": specs.Array((2,), float),
            "parts": (specs.BoundedArray((), np.int64, 0, 9), specs.StringArray(())),
            "none": specs.Array((0,), np.float32),
        }

    def action_spec(self):
        return {"push": specs.BoundedArray((2,), float, -0.1, 0.3), "gear": specs.DiscreteArray(3)}

    def reward_spec(self):
        return specs.BoundedArray((), float, 1, 2)

    def _observe(self):
        parts = (self.steps, f"step {self.steps}")
        return {"position": self.position, "parts": parts, "none": np.zeros(0)}

    def reset(self):
        self.position[:], self.steps = self.rng.normal(size=2), 0
        self.resets += 1
        return dm_env.restart(self._observe())

    def step(self, action):
        self._misbehave()
        self.position += action["push"] * action["gear"] + self.rng.normal(size=2)
        self.steps += 1
        reward = 1 + self.rng.random()
        if self.steps == 9:
            return dm_env.truncation(reward, self._observe())
        if self.rng.random() < 0.2:
            return dm_env.termination(reward, self._observe())
        return dm_env.transition(reward, self._observe(), 0.9)

    def arm(self, fault):
        self.fault = fault

    def _misbehave(self):
        fault, self.fault = self.fault, None
        if fault == "raise":
            raise KeyError("no such gear")
        if fault == "exit":
            os._exit(3)
        if fault in ("hang", "freeze"):
            self._trace("hanging")
            if fault == "hang":
                time.sleep(600)
            # PyDLL keeps the interpreter's lock, as a simulator stuck in C does.
            ctypes.PyDLL(None).system(b"sleep 600")

    def pid(self):
        return os.getpid()

    def get_info(self):
        return {"steps": self.steps, "position": self.position}

    def snapshot(self):
        return self.position.copy(), self.steps, self.rng.bit_generator.state

    def restore(self, snapshot):
        self.position[:], self.steps, self.rng.bit_generator.state = snapshot

    def close(self):
        self._trace("closed")
        if self.fault == "close":
            raise OSError("the disk is full")

    def _trace(self, event):
        if self.folder is not None:
            pathlib.Path(self.folder, f"{event}-{self.index}").touch()


def closed(folder):
    return sorted(int(path.name.split("-")[1]) for path in pathlib.Path(folder).glob("closed-*"))


def play(batch, steps=30, seed=0):
    """The timesteps and infos of random actions, with some members reset along the way."""
    rng, seen = np.random.default_rng(seed), []
    for number in range(steps):
        if number % 11 == 7:
            seen.append(batch.reset([batch.size - 1, 0]))
        seen.append((batch.step(batch.sample_actions(rng)), batch.get_info()))
    return seen


def assert_identical(first, second):
    tree.assert_same_structure(first, second)
    for a, b in zip(tree.flatten(first), tree.flatten(second), strict=True):
        a, b = np.asarray(a), np.asarray(b)
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        assert a.tolist() == b.tolist() if a.dtype == object else a.tobytes() == b.tobytes()


def row(value, index):
    return tree.map_structure(lambda leaf: leaf[index], value)


def assert_row(timestep, index, single):
    """Row `index` of a batch's timestep says what a plain environment's does."""
    step_type, reward, discount, observation = row(timestep, index)
    assert step_type == single.step_type
    np.testing.assert_equal(observation, tree.map_structure(_plain, single.observation))
    expected = (0, 1) if step_type == StepType.FIRST else (single.reward, single.discount)
    assert (reward, discount) == expected


def _plain(leaf):
    return np.asarray(leaf)[()]


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
