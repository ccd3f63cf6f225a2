"""Acme's Atari preprocessing."""

from __future__ import annotations

import abc
import itertools
import math
from typing import Any

import dm_env
import numpy as np
from dm_env import StepType
from dm_env.specs import Array, BoundedArray, DiscreteArray

from envkit._arguments import reads_switches, real_number, whole_number
from envkit._declarations import overrides
from envkit._types import ImageSize, LeafValue, SpecTree, TimeStep, ValueTree
from envkit.bridges.gym_atari import AtariDopamineWrapper, GymAtariAdapter
from envkit.core.acme import AcmeSubclassing
from envkit.core.episode import EpisodeWrapper, notify
from envkit.core.pace import Pace
from envkit.core.stack import info_entry
from envkit.errors import SpecError
from envkit.specs.bounds import bounded, with_zero
from envkit.specs.reading import Reader
from envkit.specs.timesteps import as_first, like
from envkit.transforms.images import Resize, image_size
from envkit.wrappers.frame_stacking import FrameStacker
from envkit.wrappers.rewards import require_scalar_reward

__all__ = [
    "LIVES_INDEX",
    "NUM_COLOR_CHANNELS",
    "RGB_INDEX",
    "AtariDopamineWrapper",
    "AtariWrapper",
    "AtariWrapperDopamine",
    "BaseAtariWrapper",
    "GymAtariAdapter",
]

# The places in the observation of each timestep that `_preprocess_pixels` gets.
RGB_INDEX, LIVES_INDEX = 0, 1
NUM_COLOR_CHANNELS = 3

# Acme's last weight is a rounding error away from 0.114, and the floor can tell.
_ACME_WEIGHTS = np.array([0.299, 0.587, 1 - (0.299 + 0.587)])
_DOPAMINE_WEIGHTS = np.array([0.2989, 0.587, 0.114])
_REFUSALS = dict.fromkeys(
    ("_postprocess_pixels", "_observation_on_reset"),
    "Override _preprocess_pixels(timestep_stack), which returns one frame.",
)


class BaseAtariWrapper(AcmeSubclassing, EpisodeWrapper, refusals=_REFUSALS):
    """Repeats actions and stacks frames. A subclass makes each frame, in `_preprocess_pixels`.

    As in Acme, a subclass may also override or call `_postprocess_observation`,
    `_observation_from_timestep_stack` and `_init_observation_spec`. The arguments are attributes,
    such as `_pooled_frames`.

    Needs the `atari` extra.

    Specs: as `AtariWrapper`'s.

    >>> import envkit
    >>> class Corner(BaseAtariWrapper):
    ...     def _preprocess_pixels(self, timestep_stack):
    ...         return timestep_stack[-1].observation[0][:84, :84, 0]
    >>> Corner(envkit.load("atari:pong")).reset().observation.shape
    (84, 84, 4)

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

    _unsaved = {"_resize", "_stock_spec"}

    @reads_switches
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
        # The attributes have Acme's names, since its subclasses read them.
        self._action_repeats = whole_number(self, "action_repeats", action_repeats, 1, 1000)
        self._pooled_frames = whole_number(
            self, "pooled_frames", pooled_frames, 1, self._action_repeats
        )
        self._max_episode_len = real_number(
            self, "max_episode_len", max_episode_len or math.inf, 0, finite=False
        )
        self._max_abs_reward = real_number(
            self, "max_abs_reward", max_abs_reward or math.inf, 0, finite=False
        )
        self._zero_discount, self._expose_lives_observation = (
            zero_discount_on_life_loss,
            expose_lives_observation,
        )
        self._grayscaling, self._to_float = grayscaling, to_float
        self._screens: list[Any] = []
        self._episode_len, self._lost_life = 0, False
        self._lives = self._shown_lives = np.float64(0)

        screen, action = self._screen_and_action()
        self._read_screen = Reader(screen, self, "observation", copy=True).read
        self._read_index = Reader(action, self, "action").read
        size = image_size(
            self, "scale_dims", screen.shape[:2] if scale_dims is None else scale_dims
        )
        self._height, self._width = size
        self._scale_dims = None if scale_dims is None else size
        self._screen_shape = screen.shape
        count = whole_number(self, "num_stacked_frames", num_stacked_frames, 1, 1000)
        self._frame_stacker = FrameStacker(count, flatten_frame_stack)
        self._fit_frames()

        reward = Array((), np.float64, require_scalar_reward(self).name)
        if math.isfinite(limit := self._max_abs_reward):
            reward = bounded((), np.float64, -limit, limit, reward.name)
        self._set_specs(
            observations=self._init_observation_spec(),
            actions=DiscreteArray(action.num_values, np.int32, action.name),
            rewards=reward,
            discounts=with_zero(self._discount_spec),
        )
        self._stock_spec = self._observation_spec

    @property
    def raw_observation(self) -> LeafValue:
        """The last RGB screen, or None before the first."""
        return self._screens[-1].copy() if self._screens else None

    @property
    def _raw_observation(self) -> LeafValue:
        return self.raw_observation

    @_raw_observation.setter
    def _raw_observation(self, screen: LeafValue) -> None:
        self._screens = [] if screen is None else [screen]

    def get_raw_observation(self) -> ValueTree:
        """The last step's max-pooled RGB screen, at its own size."""
        return np.maximum.reduce(self._screens) if self._screens else None

    @abc.abstractmethod
    def _preprocess_pixels(self, timestep_stack: list[TimeStep]) -> LeafValue:
        """One uint8 frame for the timesteps of one step, each with `observation[RGB_INDEX]`."""

    def _paced(self, inner: Pace) -> Pace:
        return inner.limited(self._max_episode_len).repeated(self._action_repeats)

    def _fit_frames(self) -> None:
        rank = 2 if self._grayscaling else 3
        self._resize = self._resizing(BoundedArray(self._screen_shape[:rank], np.uint8, 0, 255))
        self._fitted = self._frame_shape

    def _when_built(self) -> None:
        super()._when_built()
        if self._fitted != self._frame_shape:
            self._fit_frames()
            if self._observation_spec is self._stock_spec:
                self._observation_spec = self._stock_spec = self._init_observation_spec()

    @property
    def _frame_shape(self) -> tuple[int, ...]:
        return (self._height, self._width, NUM_COLOR_CHANNELS)[: 2 if self._grayscaling else 3]

    def _resizing(self, frame: Array) -> Any:
        """What a subclass keeps as `_resize`."""

    def _init_observation_spec(self) -> SpecTree:
        dtype, high = (np.float64, 1) if self._to_float else (np.uint8, 255)
        name = "grayscale" if self._grayscaling else "RGB"
        pixels = self._frame_stacker.update_spec(bounded(self._frame_shape, dtype, 0, high, name))
        return (
            (pixels, Array((), np.float64, "lives")) if self._expose_lives_observation else pixels
        )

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
        if screen.shape[2:] != (NUM_COLOR_CHANNELS,):
            raise SpecError(
                f"expected RGB of shape (height, width, 3), got shape {screen.shape}",
                "Give colour frames, before any stacking, with channels last.",
            ).within(self, "observation")
        return screen, action

    def _with_lives(self, timestep: TimeStep) -> TimeStep:
        """The timestep with `(rgb, lives)`, whatever the source. The screen is a copy."""
        if self._adapted:
            screen, lives = timestep.observation
        elif self._zero_discount or self._expose_lives_observation:
            screen, lives = timestep.observation, info_entry(self, "lives")
        else:
            screen, lives = timestep.observation, self.get_info().get("lives", 0)
        return timestep._replace(observation=(self._read_screen(screen, ()), np.float64(lives)))

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        first = self._with_lives(timestep)
        self._start_counting(first)
        observation = self._observation_from_timestep_stack([first])
        return self._postprocess_observation(as_first(timestep, observation))

    def _start_counting(self, first: TimeStep) -> None:
        self._episode_len = 0
        self._lives = self._shown_lives = first.observation[LIVES_INDEX]
        self._frame_stacker.reset()

    def _step_source(self, action: ValueTree) -> TimeStep:
        index = self._read_index(action, ())
        stack, reward, discount = [], 0.0, 1.0
        for _ in range(self._action_repeats):
            timestep = self._environment.step([index] if self._adapted else index)
            self._answered()
            if timestep.first():
                return timestep
            self._episode_len += 1
            stack.append(self._with_lives(timestep))
            before, self._lives = self._lives, stack[-1].observation[LIVES_INDEX]
            reward += float(timestep.reward)
            discount *= 0 if self._zero_discount and self._lives < before else timestep.discount
            is_last = timestep.last() or self._episode_len >= self._max_episode_len
            if is_last:
                break
        if is_last and not timestep.last():
            notify(self._environment, "cut")
        timestep = like(
            timestep,
            StepType.LAST if is_last else StepType.MID,
            np.float64(reward),
            self._discount_spec.dtype.type(discount),
            self._observation_from_timestep_stack(stack),
        )
        return self._postprocess_observation(timestep)

    def _observation_from_timestep_stack(self, timestep_stack: list[TimeStep]) -> ValueTree:
        if not isinstance(timestep_stack[0].observation, tuple):  # From a subclass's own step.
            timestep_stack = [*map(self._with_lives, timestep_stack)]
        if timestep_stack[0].first():  # Perhaps from its own reset.
            self._start_counting(timestep_stack[0])
        counts = [self._shown_lives, *(item.observation[LIVES_INDEX] for item in timestep_stack)]
        self._lost_life = any(after < before for before, after in itertools.pairwise(counts))
        self._shown_lives = counts[-1]
        self._screens = self._pooled_screens(timestep_stack)
        frame = self._checked(self._preprocess_pixels(timestep_stack))
        pixels = self._frame_stacker.step(frame / 255.0 if self._to_float else frame)
        return (pixels, counts[-1]) if self._expose_lives_observation else pixels

    def _pooled_screens(self, timestep_stack: list[TimeStep]) -> list[LeafValue]:
        return [item.observation[RGB_INDEX] for item in timestep_stack[-self._pooled_frames :]]

    def _checked(self, frame: LeafValue) -> LeafValue:
        """The frame as uint8 of the spec's shape, unless a subclass has a spec of its own."""
        if getattr(frame, "dtype", None) == np.uint8 and frame.shape == self._frame_shape:
            return frame
        own = overrides(self, BaseAtariWrapper, "observation_spec", "_init_observation_spec")
        if own or self._observation_spec is not self._stock_spec:
            return frame
        leaf = Array(self._frame_shape, np.float64 if self._to_float else np.uint8)
        return Reader(leaf, self, "_preprocess_pixels").read(frame, ())

    def _postprocess_observation(self, timestep: TimeStep) -> TimeStep:
        if self._zero_discount and self._lost_life:  # For a subclass's own step.
            timestep = timestep._replace(discount=self._discount_spec.dtype.type(0))
        limit = self._max_abs_reward
        if timestep.first() or limit == math.inf:
            return timestep
        return timestep._replace(reward=np.float64(min(max(timestep.reward, -limit), limit)))


class AtariWrapper(BaseAtariWrapper):
    """Repeats actions, then pools, greys, resizes and stacks frames, as Acme does.

    `BaseAtariWrapper` describes the arguments: `max_abs_reward`, `scale_dims`, `action_repeats`,
    `pooled_frames`, `zero_discount_on_life_loss`, `expose_lives_observation`, `num_stacked_frames`,
    `flatten_frame_stack`, `max_episode_len`, `to_float` and `grayscaling`.

    Needs the `atari` extra.

    Specs: a stack of small frames, and one int32 action.

    >>> import envkit
    >>> AtariWrapper(envkit.load("atari:pong")).reset().observation.shape
    (84, 84, 4)
    """

    def _resizing(self, frame: Array) -> Resize:
        return Resize(frame, (self._height, self._width), "pillow")

    def _preprocess_pixels(self, timestep_stack: list[TimeStep]) -> LeafValue:
        pooled = np.maximum.reduce(self._pooled_screens(timestep_stack))
        if self._grayscaling:
            pooled = np.tensordot(pooled, _ACME_WEIGHTS, 1).astype(np.uint8)
        return self._resize.apply(pooled, ())


class AtariWrapperDopamine(AtariWrapper):
    """`AtariWrapper` in Dopamine's order: grey, then the maximum, rounded, and resized by area.

    `BaseAtariWrapper` describes the arguments: `max_abs_reward`, `scale_dims`, `action_repeats`,
    `pooled_frames`, `zero_discount_on_life_loss`, `expose_lives_observation`, `num_stacked_frames`,
    `flatten_frame_stack`, `max_episode_len`, `to_float` and `grayscaling`.

    Needs the `atari` extra.

    Specs: as `AtariWrapper`'s.

    >>> import envkit
    >>> AtariWrapperDopamine(envkit.load("atari:pong")).reset().observation.shape
    (84, 84, 4)
    """

    def _resizing(self, frame: Array) -> Resize:
        return Resize(frame, (self._height, self._width), "area")

    def _preprocess_pixels(self, timestep_stack: list[TimeStep]) -> LeafValue:
        screens = self._pooled_screens(timestep_stack)
        if not self._grayscaling:
            return self._resize.apply(np.maximum.reduce(screens), ())
        pooled = np.maximum.reduce([np.tensordot(x, _DOPAMINE_WEIGHTS, 1) for x in screens])
        return self._resize.apply(np.rint(pooled).astype(np.uint8), ())
