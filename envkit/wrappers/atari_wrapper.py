"""Acme's Atari preprocessing."""

from __future__ import annotations

import math
from typing import Any

import dm_env
import numpy as np
from dm_env import StepType
from dm_env.specs import Array, BoundedArray, DiscreteArray

from envkit._arguments import real_number, whole_number
from envkit._types import ImageSize, LeafValue, ResizeMethod, TimeStep, ValueTree
from envkit.bridges.gym_atari import AtariDopamineWrapper, GymAtariAdapter
from envkit.core.episode import EpisodeWrapper
from envkit.core.stack import info_entry
from envkit.errors import SpecError
from envkit.specs.bounds import bounded, with_zero
from envkit.specs.reading import Reader
from envkit.transforms.frames import FrameBuffer
from envkit.transforms.images import Resize, image_size
from envkit.wrappers.rewards import require_scalar_reward

__all__ = ["AtariDopamineWrapper", "AtariWrapper", "AtariWrapperDopamine", "GymAtariAdapter"]

# Acme's last weight is a rounding error away from 0.114, and the floor can tell.
_ACME_WEIGHTS = np.array([0.299, 0.587, 1 - (0.299 + 0.587)])
_DOPAMINE_WEIGHTS = np.array([0.2989, 0.587, 0.114])


class AtariWrapper(EpisodeWrapper):
    """Repeats actions, then pools, greys, resizes and stacks frames, as Acme does.

    Args:
        environment: `load("atari:GAME")`, or `GymAtariAdapter` over a game that skips no frames.
        max_abs_reward: Clips each step's summed reward.
        scale_dims: (height, width), or None for the screen's own.
        action_repeats: The frames in a step.
        pooled_frames: How many of a step's last frames are max-pooled.
        zero_discount_on_life_loss: Gives discount 0 to such a step. The episode goes on.
        expose_lives_observation: Makes the observation `(pixels, lives)`.
        num_stacked_frames: The size of the new last axis, padded with zeros.
        flatten_frame_stack: Merges that axis into the one before it.
        max_episode_len: Truncates after this many frames.
        to_float: Divides pixels by 255, into float64.
        grayscaling: Makes frames grey, with no channel axis.
    """

    _unsaved = {"_resize"}
    _resize_method: ResizeMethod = "pillow"

    def __init__(
        self,
        environment: dm_env.Environment,
        *,
        max_abs_reward: float | None = None,
        scale_dims: ImageSize | None = (84, 84),
        action_repeats: int = 4,
        pooled_frames: int = 2,
        zero_discount_on_life_loss: bool = False,
        expose_lives_observation: bool = False,
        num_stacked_frames: int = 4,
        flatten_frame_stack: bool = False,
        max_episode_len: int | None = None,
        to_float: bool = False,
        grayscaling: bool = True,
    ) -> None:
        super().__init__(environment)
        self._repeats = whole_number(self, "action_repeats", action_repeats, 1, 1000)
        self._pooled = whole_number(self, "pooled_frames", pooled_frames, 1, self._repeats)
        self._max_frames, self._max_reward = (
            real_number(self, name, limit or math.inf, 0, finite=False)
            for name, limit in (
                ("max_episode_len", max_episode_len),
                ("max_abs_reward", max_abs_reward),
            )
        )
        self._zero_discount, self._shows_lives = (
            zero_discount_on_life_loss,
            expose_lives_observation,
        )
        self._grey, self._to_float = grayscaling, to_float
        self._screens: list[Any] = []
        screen, action = self._screen_and_action()
        self._read_screen = Reader(screen, self, "observation", copy=True).read
        self._read_index = Reader(action, self, "action").read

        size = screen.shape[:2] if scale_dims is None else scale_dims
        frame = BoundedArray(screen.shape[: 2 if grayscaling else 3], np.uint8, 0, 255)
        self._resize = Resize(frame, image_size(self, "scale_dims", size), self._resize_method)
        count = whole_number(self, "num_stacked_frames", num_stacked_frames, 1, 1000)
        self._stacker = FrameBuffer(self, count, flatten_frame_stack, "zero", -1)
        dtype, high = (np.float64, 1) if to_float else (np.uint8, 255)
        name = "grayscale" if grayscaling else "RGB"
        pixels = self._stacker.stacking.spec(bounded(self._resize.spec.shape, dtype, 0, high, name))
        reward = Array((), np.float64, require_scalar_reward(self).name)
        if math.isfinite(self._max_reward):
            reward = bounded((), np.float64, -self._max_reward, self._max_reward, reward.name)
        self._set_specs(
            observations=(pixels, Array((), np.float64, "lives")) if self._shows_lives else pixels,
            actions=DiscreteArray(action.num_values, np.int32, action.name),
            rewards=reward,
            discounts=with_zero(self._specs.discounts),
        )

    def get_raw_observation(self) -> ValueTree:
        """The last step's max-pooled RGB screen, at its own size."""
        return np.maximum.reduce(self._screens) if self._screens else None

    def _screen_and_action(self) -> tuple[Array, DiscreteArray]:
        screen, action = self._specs[:2]
        self._adapted = isinstance(screen, tuple) and isinstance(action, list)
        if self._adapted and len(screen) == 2 and len(action) == 1:
            screen, action = screen[0], action[0]
        if getattr(screen, "dtype", None) != np.uint8 or not isinstance(action, DiscreteArray):
            raise SpecError(
                "expected a uint8 screen and one discrete action",
                "Wrap envkit.load('atari:GAME'), or a GymAtariAdapter.",
            ).within(self)
        if screen.shape[2:] != (3,):
            raise SpecError(
                f"expected RGB of shape (height, width, 3), got shape {screen.shape}",
                "Give colour frames, before any stacking, with channels last.",
            ).within(self, "observation")
        return screen, action

    def _screen(self, timestep: TimeStep) -> LeafValue:
        screen = timestep.observation[0] if self._adapted else timestep.observation
        return self._read_screen(screen, ())

    def _lives_at(self, timestep: TimeStep) -> Any:
        if not (self._zero_discount or self._shows_lives):
            return 0
        return np.float64(timestep.observation[1] if self._adapted else info_entry(self, "lives"))

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        self._frames, self._lives = 0, self._lives_at(timestep)
        self._stacker.clear()
        return dm_env.restart(self._observation([self._screen(timestep)]))

    def _step_source(self, action: ValueTree) -> TimeStep:
        index = self._read_index(action, ())
        screens, reward, discount = [], 0.0, 1.0
        for _ in range(self._repeats):
            timestep = self._environment.step([index] if self._adapted else index)
            if timestep.first():
                return timestep
            self._frames += 1
            before, self._lives = self._lives, self._lives_at(timestep)
            reward += float(timestep.reward)
            discount *= 0 if self._zero_discount and self._lives < before else timestep.discount
            screens.append(self._screen(timestep))
            is_last = timestep.last() or self._frames >= self._max_frames
            if is_last:
                break
        return TimeStep(
            StepType.LAST if is_last else StepType.MID,
            np.float64(min(max(reward, -self._max_reward), self._max_reward)),
            self._specs.discounts.dtype.type(discount),
            self._observation(screens[-self._pooled :]),
        )

    def _observation(self, screens: list[Any]) -> ValueTree:
        self._screens = screens
        frame = self._resize.apply(self._pool(screens), ())
        pixels = self._stacker.push(frame / 255.0 if self._to_float else frame)
        return (pixels, self._lives) if self._shows_lives else pixels

    def _pool(self, screens: list[Any]) -> LeafValue:
        pooled = np.maximum.reduce(screens)
        return np.tensordot(pooled, _ACME_WEIGHTS, 1).astype(np.uint8) if self._grey else pooled


class AtariWrapperDopamine(AtariWrapper):
    """`AtariWrapper` in Dopamine's order: grey, then the maximum, rounded, and resized by area."""

    _resize_method = "area"

    def _pool(self, screens: list[Any]) -> LeafValue:
        if self._grey:
            screens = [np.tensordot(screen, _DOPAMINE_WEIGHTS, 1) for screen in screens]
        pooled = np.maximum.reduce(screens)
        return np.rint(pooled).astype(np.uint8) if self._grey else pooled
