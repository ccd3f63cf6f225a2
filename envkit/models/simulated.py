"""A batch of environments whose steps are a model's predictions."""

from __future__ import annotations

import contextlib
import copy
import math
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tree
from dm_env.specs import Array

from envkit._arguments import one_of, optional_seed, reads_switches, whole_number
from envkit._types import Indices, Mask, TimeStep, ValueTree, Windows
from envkit.batch.base import BatchEnvironment
from envkit.bridges.adopting import takes
from envkit.core.batch import TakesHistory, one_environment
from envkit.errors import SpecError, UnsupportedError, blaming
from envkit.media.pictures import screen_axes, to_rgb
from envkit.models.predictions import OutputReader, Prediction
from envkit.models.starts import LiveStarts, RecordedStarts, Starts, require_same
from envkit.recording.episodes import Episodes
from envkit.specs.copying import OwnFunction
from envkit.specs.environment import EnvironmentSpec, make_environment_spec
from envkit.specs.images import ImageAxes
from envkit.specs.namespaces import NUMPY
from envkit.specs.rows import FieldRows, Rows
from envkit.specs.timesteps import LAST, MID
from envkit.transforms.stateful import require_room, size_of
from envkit.transforms.windows import Frames

_OWNER = "SimulatedEnvironment"


class SimulatedEnvironment(BatchEnvironment, TakesHistory):
    """A batch that is stepped by `model(history, actions)`. See docs/models.md.

    A NaN or a wrong shape from the model is always a `SpecError`. A deep copy has its own copy of
    the model. Recorded starts are read within a memory budget of the size that `load_episodes` was
    given, and with a scratch file of their own.

    >>> from envkit import specs
    >>> number = specs.Array((), float)
    >>> spec = specs.EnvironmentSpec(number, specs.DiscreteArray(2), number, number)
    >>> def fibonacci(history, actions):
    ...     return history.sum(axis=1), actions
    >>> env = SimulatedEnvironment(fibonacci, spec, num_frames=2)
    >>> env.add_to_initial_stack(1.0)
    >>> [env.step([0]).observation.item() for _ in range(5)]
    [1.0, 2.0, 3.0, 5.0, 8.0]

    Args:
        model: Gets the last observations, oldest first, with leaves of shape
            `(size, num_frames, ...)`, and the actions. It returns a `Prediction`. If it has a
            parameter `rng`, it gets a NumPy generator that seeds and snapshots cover.
        spec: The `EnvironmentSpec` of one member.
        size: The number of members.
        num_frames: How many observations the model sees.
        starts: Recorded episodes or their folder; a live environment, which is reset and given
            random actions; or None, for frames given by hand.
        windows: For recorded starts: `"first"` frames of a random episode, a `"random"` window,
            or `"mixed"`: the oldest episode's first frames for member 0, and random windows.
        step_limit: Truncates episodes after this many steps.
        initial_state: A function from the histories of members that start to their model state,
            a tree of arrays with a row for each. The model then gets the state as well.
        clip: Clips output to the specs' bounds, and rounds it for integers, in place of an error.
        seed: Fixes the starts and `rng`. It reseeds a live environment too.
    """

    @reads_switches
    def __init__(
        self,
        model: Callable[..., Any],
        spec: EnvironmentSpec,
        size: int = 1,
        *,
        num_frames: int = 4,
        starts: Any = None,
        windows: Windows = "first",
        step_limit: int | None = None,
        initial_state: Callable[[Any], Any] | None = None,
        clip: bool = False,
        seed: int | None = None,
    ) -> None:
        if not callable(model) or not (initial_state is None or callable(initial_state)):
            raise TypeError(f"{_OWNER}: model and initial_state must be functions.")
        if not isinstance(spec, EnvironmentSpec):
            raise TypeError(
                f"{_OWNER}: expected an EnvironmentSpec, got {type(spec).__name__}. "
                "Use envkit.make_environment_spec(env)."
            )
        super().__init__(spec, size)
        self._model, self._clip = OwnFunction(model), clip
        self._initial_state = None if initial_state is None else OwnFunction(initial_state)
        self._takes_rng = takes(model, "rng") is not None
        self._num_frames = whole_number(self, "num_frames", num_frames, 1, 100_000)
        self._step_limit = None
        if step_limit is not None:
            self._step_limit = whole_number(self, "step_limit", step_limit)
        self._rows = FieldRows.of(spec, self)
        rows = self._rows.observations
        self._frames = Frames(self, num_frames, False, "zero", 0)
        require_room(self, self._history_bytes(self.size))
        self._windows = [self._frames.empty(x, (self.size,)) for x in rows.structure.leaves]
        self._push(rows.blank(self.size))
        self._read_observation = OutputReader("observation", spec.observations, rows.blanks, clip)
        blanks = Rows(spec.rewards).blanks
        self._read_reward = OutputReader("reward", spec.rewards, blanks, clip)
        self._read_terminated = OutputReader("terminated", Array((), bool), [False])
        self._steps = np.zeros(self.size, int)
        self._state: Any = None
        self._given: list[Any] | None = None
        with blaming(self, "observation"):
            self._starts = self._open(starts, windows)
        self._rng = np.random.default_rng()
        if optional_seed(self, seed) is not None:
            self.reseed(seed)  # type: ignore[arg-type]

    @property
    def num_frames(self) -> int:
        """How many observations the model sees."""
        return self._num_frames

    @property
    def history(self) -> Any:
        """A copy of the last observations, with leaves of shape `(size, num_frames, ...)`."""
        return self._rows.observations.unflatten([window.copy() for window in self._windows])

    def add_to_initial_stack(self, frame: Any) -> None:
        """Adds `frame`, one observation or one for each member, to those that episodes start from.

        The last `num_frames` count. While there are fewer, the oldest is repeated.
        """
        if type(self._starts) is not Starts:
            raise ValueError(
                f"{_OWNER}: add_to_initial_stack is for starts given by hand. Leave starts out."
            )
        frames = self._starts.frames
        frames.append(self._for_each(frame, ()))
        del frames[: -self._num_frames]

    def start_from(self, history: Any) -> TimeStep:
        """Resets every member, this once, to `history`: one for all, or one for each member.

        Later episodes start there too if there is nothing else to start from.

        You can also call it through wrappers or `as_environment()`. It still takes the model's own,
        unwrapped observations, and it restarts every wrapper as `reset` does.
        """
        with self._starting_from(history):
            return self.reset()

    @contextlib.contextmanager
    def _starting_from(self, history: Any) -> Iterator[None]:
        self._given = self._for_each(history, (self._num_frames,))
        try:
            yield
            if type(self._starts) is Starts:
                self._starts.given = self._given
        finally:
            self._given = None

    def _history_bytes(self, size: int) -> int:
        return size * self._num_frames * size_of(self._rows.observations.structure.leaves)

    def _for_each(self, value: Any, lead: tuple[int, ...]) -> list[Any]:
        """The leaves of `value` with a batch axis, which it may lack."""
        rows = self._rows.observations
        first, leaf = rows.flatten(value)[0], rows.structure.leaves[0]
        if np.ndim(first) > len(lead) + len(leaf.shape):
            return rows.reader.leaves(value, (self.size, *lead))
        parts = zip(rows.reader.leaves(value, lead), rows.structure.leaves, strict=True)
        return [
            np.broadcast_to(np.asarray(part, leaf.dtype), (self.size, *lead, *leaf.shape))
            for part, leaf in parts
        ]

    def _open(self, starts: Any, windows: Windows) -> Starts:
        one_of(self, "windows", windows, ("first", "random", "mixed"))
        if isinstance(starts, (Episodes, str, os.PathLike)):
            return RecordedStarts(self._rows.observations, self._num_frames, starts, windows)
        if windows != "first":
            raise ValueError(f"{_OWNER}: windows is for recorded episodes. Pass them as starts.")
        if starts is None:
            return Starts(self._rows.observations, self._num_frames)
        if not hasattr(starts, "observation_spec"):
            raise TypeError(
                f"{_OWNER}: starts must be episodes, their folder, an environment or None, got "
                f"{type(starts).__name__}."
            )
        live = one_environment(starts, _OWNER)
        expected = self.observation_spec()
        require_same(_OWNER, "observation", expected, live.observation_spec(), "the live start")
        return LiveStarts(self._rows.observations, self._num_frames, live)

    def _require_specs_of(self, real: Any, owner: str) -> None:
        whose = "the real environment"
        require_same(owner, "observation", self.observation_spec(), real.observation_spec(), whose)
        require_same(owner, "action", self.action_spec(), real.action_spec(), whose)

    def _sibling(self, size: int, seed: int | None) -> SimulatedEnvironment:
        """The same model in a batch of its own, started by hand, with no step limit."""
        return SimulatedEnvironment(
            self._model.function,
            make_environment_spec(self),
            size,
            num_frames=self._num_frames,
            initial_state=self._initial_state and self._initial_state.function,
            clip=self._clip,
            seed=seed,
        )

    def _push(self, observation: ValueTree) -> None:
        leaves = self._rows.observations.flatten(observation)
        self._windows = [
            self._frames.advanced(NUMPY, window, leaf, False, leaf.shape[1:])
            for window, leaf in zip(self._windows, leaves, strict=True)
        ]

    def _reset(self, members: Indices) -> ValueTree:
        windows = self._given or self._starts.draw(members, self._rng)
        for held, window in zip(self._windows, windows, strict=True):
            held[members] = window
        self._steps[members] = 0
        if self._initial_state is not None:
            history = self._rows.observations.unflatten([window.copy() for window in windows])
            self._put_state(members, self._initial_state(history), "initial_state")
        return self._rows.observations.unflatten([window[:, -1] for window in windows])

    def _put_state(self, members: Indices, state: Any, source: str) -> None:
        if self._state is None:
            arrays = tree.map_structure(np.asarray, state)
            layout = tree.map_structure(lambda leaf: Array(leaf.shape[1:], leaf.dtype), arrays)
            self._state_rows = Rows(layout)
            self._state = self._state_rows.blank(self.size)
        try:
            self._state_rows.put(self._state, members, self._state_rows.read(state, len(members)))
        except SpecError as error:
            fix = "Give every leaf a row for each member, and keep its shape and dtype."
            problem = f"from {source}, {error.problem}"
            raise SpecError(problem, fix, error.path).within(self, "state") from None

    def _advance(self, actions: ValueTree, ignored: Mask) -> Prediction:
        """Moves every history on by the model's prediction, and ends no episode."""
        arguments = [self.history, actions]
        if self._initial_state is not None:
            arguments.append(copy.deepcopy(self._state))
        output = self._model.function(*arguments, **({"rng": self._rng} if self._takes_rng else {}))
        if not isinstance(output, (tuple, list)) or not 2 <= len(output) <= 4:
            raise SpecError(
                f"the model's output is a {type(output).__name__}, and no prediction",
                "Return (observation, reward), and optionally terminated and state.",
            ).within(self)
        observation, reward, terminated, state = Prediction(*output)
        if (state is None) != (self._initial_state is None):
            raise SpecError(
                f"the model's output has {'no' if state is None else 'a'} state",
                "Pass initial_state and return a state, or do neither.",
            ).within(self)
        prediction = Prediction(
            self._read_observation(observation, ignored),
            self._read_reward(reward, ignored),
            self._read_terminated(ignored if terminated is None else terminated, ignored),
        )
        if state is not None:
            self._put_state(np.arange(self.size), state, "the model")
        self._push(prediction.observation)
        return prediction

    def _step(self, actions: ValueTree, restart: Mask) -> TimeStep:
        observation, reward = (
            self._rows.observations.blank(self.size),
            self._rows.rewards.blank(self.size),
        )
        terminated = np.zeros(self.size, bool)
        if not restart.all():
            # The whole batch, always: a compiled model sees one shape.
            observation, reward, terminated, _ = self._advance(actions, restart)
        self._steps += 1
        if restart.any():
            self._rows.observations.put(observation, restart, self._reset(np.flatnonzero(restart)))
        discount = self._rows.discounts.blank(self.size)
        for leaf in self._rows.discounts.flatten(discount):
            leaf[terminated] = 0
        last = terminated | (self._steps >= (self._step_limit or math.inf))
        return TimeStep(np.where(last, LAST, MID), reward, discount, observation)

    def _reseed(self, seed: int) -> None:
        self._rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0, 2)))
        self._starts.reseed(seed)

    def _build_settings(self) -> dict[str, Any]:
        starts = type(self._starts).__name__
        return {"num_frames": self._num_frames, "step_limit": self._step_limit, "starts": starts}

    def _get_state(self) -> Any:
        own = self._windows, self._steps, self._rng, self._state, vars(self).get("_state_rows")
        return copy.deepcopy(own), self._starts.save()

    def _set_state(self, state: Any) -> None:
        own = copy.deepcopy(state[0])
        self._windows, self._steps, self._rng, self._state, self._state_rows = own
        self._starts.load(state[1])

    def _screens(self) -> list[tuple[int, ImageAxes]]:
        """The leaves that can be shown, those that are a single frame first."""
        leaves = enumerate(self._rows.observations.structure.leaves)
        found = [(index, axes) for index, leaf in leaves if (axes := screen_axes(leaf))]
        return sorted(
            found,
            key=lambda pair: math.prod(pair[1].shape) // math.prod(pair[1].sides) not in (1, 3),
        )

    def _can_render(self) -> bool:
        return bool(self._screens())

    def _render(self, members: Indices) -> list[Any]:
        if not self._can_render():
            raise UnsupportedError(
                f"{_OWNER} cannot render. Give it an observation that is a uint8 image."
            )
        index, axes = self._screens()[0]
        return [to_rgb(frame, axes) for frame in self._windows[index][members, -1]]
