"""The pipeline itself: pure functions of a state, and the ways in and out."""

from __future__ import annotations

import pathlib
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

import dm_env
import numpy as np
from dm_env import StepType

from envkit._arguments import leading_shape, optional_seed
from envkit._types import BatchShape, FilePath, LeafValue, TimeStep, ValueTree
from envkit.core.stateful import Part
from envkit.core.taking import take
from envkit.errors import SpecError
from envkit.pipeline import files
from envkit.pipeline.layer import wrapped
from envkit.pipeline.replaying import replayed
from envkit.recording.episode import Episode
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.libraries import NUMPY, Library, is_foreign, library_among, library_of, to_numpy
from envkit.specs.notebook import layers_html
from envkit.specs.reading import LeafReader, Reader
from envkit.specs.rows import Rows
from envkit.specs.step_types import FIRST, LAST, STEP_TYPE
from envkit.specs.structure import copy_spec, leaves_with_paths
from envkit.specs.timesteps import is_timestep, like, plain
from envkit.transforms.recalling import ActionAndReward
from envkit.transforms.stages import ActingRows, Series, blanked

if TYPE_CHECKING:
    from envkit.batch.base import BatchEnvironment

_OWNER = "Pipeline"
_STATE_FIX = "Give the state that this pipeline's init, observe or act returned."


class Pipeline:
    """The preprocessing of a stack, for stored data, `jax.jit`, PyTorch, a file or a robot.

    Make one with `of` or `load`. It never changes, and never updates statistics.

    >>> import envkit
    >>> env = envkit.wrappers.FrameStackingWrapper(envkit.make_environment("gym:Pendulum-v1"), 2)
    >>> pipeline = Pipeline.of(env)
    >>> state, timestep = pipeline.observe(pipeline.init(), dm_env.restart([1.0, 0.0, 0.5]))
    >>> timestep.observation.tolist(), pipeline.act(state, [0.5])[1].tolist()
    ([[0.0, 1.0], [0.0, 0.0], [0.0, 0.5]], [1.0])
    """

    def __init__(self) -> None:
        raise TypeError("Make a pipeline with Pipeline.of(stack) or Pipeline.load(path).")

    def _filled(
        self,
        source_spec: EnvironmentSpec,
        parts: Sequence[Part],
        folders: Collection[pathlib.Path] = (),
    ) -> Pipeline:
        self._folders = folders
        self._parts = [part._replace(stage=part.stage.frozen_copy()) for part in parts]
        self._series = series = Series(
            _OWNER, copy_spec(source_spec), [p.stage for p in self._parts]
        )
        observations, _, rewards, discounts = series.source_spec
        self._observations = Reader(observations, _OWNER, "observation", copy=True)
        self._actions = Reader(series.spec.actions, _OWNER, "action", copy=True)
        self._paid = [
            Rows(rewards, _OWNER, "reward", 0, True),
            Rows(discounts, _OWNER, "discount", 1, True),
        ]
        self._rewards = Rows(series.spec.rewards, blank=0)
        self._step_type = LeafReader(STEP_TYPE, copy=True, owner=_OWNER, field="step_type")
        self._remembers = bool([*leaves_with_paths(series.init(()))])
        showing = (part for part in parts if isinstance(part.stage.source(), ActionAndReward))
        self._shows_actions = next((part.stage.name for part in showing), None)
        return self

    @classmethod
    def of(cls, stack: dm_env.Environment | BatchEnvironment, above: Any = None) -> Pipeline:
        """The layers of an environment or a batch, its members' included. Statistics are copied.

        Args:
            stack: The outermost layer.
            above: A layer, or its class. Only those outside it are taken.

        Raises:
            UnsupportedError: A layer is not made of transforms, or a batch's members differ.
        """
        if not hasattr(stack, "observation_spec"):
            raise TypeError(
                f"Pipeline.of: expected a dm_env or a batch, got {type(stack).__name__}."
            )
        taken = take(stack, above, "Pipeline.of")
        return cls.__new__(cls)._filled(taken.source_spec, taken.parts, taken.folders)

    @property
    def source_spec(self) -> EnvironmentSpec:
        """The specs of the source's side."""
        return copy_spec(self._series.source_spec)

    @property
    def spec(self) -> EnvironmentSpec:
        """The specs of the agent's side."""
        return copy_spec(self._series.spec)

    def init(self, batch_shape: BatchShape = (), seed: int | None = None) -> Any:
        """A state for values with these leading axes: a tree of NumPy arrays.

        `seed` replaces the random layers' own. Row i draws as member i of a batch does.
        """
        lead = leading_shape(_OWNER, batch_shape)
        layers = self._series.init(lead, optional_seed(_OWNER, seed))
        # With nothing to remember, any step may come first.
        step_type = np.full(lead, LAST if self._remembers else StepType.MID, STEP_TYPE.dtype)
        return self._closed(NUMPY, step_type, layers, acted=False)

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        """The next state, and the agent's timestep for the source's. FIRST restarts its row.

        After LAST, which a step limit may give, the row must have FIRST next.
        """
        if type(timestep) is not TimeStep and is_timestep(timestep):
            state, seen = self.observe(state, plain(timestep))
            return state, like(timestep, *seen)
        xp, previous, layers = self._opened(state, timestep)
        if not isinstance(timestep, tuple) or len(timestep) < 4:
            raise TypeError(
                f"{_OWNER}: expected a timestep, got {type(timestep).__name__}. Make one with "
                "dm_env.restart(observation) or dm_env.transition(reward, observation)."
            )
        timestep, stuck = self._read(xp, previous, timestep)
        if self._shows_actions is not None:
            self._require_action(state, timestep[0])
        layers, timestep = self._series.observe(layers, timestep)
        if stuck is not None and timestep.reward is not None:
            timestep = timestep._replace(reward=blanked(xp, self._rewards, timestep.reward, stuck))
        step_type = np.array(timestep[0], STEP_TYPE.dtype) if xp is NUMPY else xp.copy(timestep[0])
        return self._closed(xp, step_type, layers, acted=False), timestep

    def act(self, state: Any, action: ValueTree) -> tuple[Any, ValueTree]:
        """The next state, and the source's action for the agent's. None gives None."""
        if action is None:
            return state, None
        xp, previous, layers = self._opened(state, action)
        lead = tuple(previous.shape)
        rows = ActingRows(xp, lead, previous != LAST)
        layers, action = self._series.act(layers, self._actions.read_in(xp, action, lead), rows)
        return self._closed(xp, previous, layers, acted=True), action

    def _closed(self, xp: Library, step_type: LeafValue, layers: Any, acted: bool) -> Any:
        flags = xp.constant(np.full(tuple(step_type.shape), acted))
        return {"step_type": step_type, "acted": flags, "layers": self._series.exported(layers, xp)}

    def _require_action(self, state: Any, step_type: Any) -> None:
        known = to_numpy((state["acted"], step_type))
        if known is not None and np.any(~known[0] & (known[1] != FIRST)):
            raise ValueError(
                f"{_OWNER}: {self._shows_actions} shows the last action, and there was none. "
                "Call act before each observe, but for FIRST."
            )

    def _opened(self, state: Any, value: Any) -> tuple[Library, LeafValue, Any]:
        """The value's library, and in it a copy of the last step types and of the layers' state."""
        if not isinstance(state, Mapping) or set(state) != {"step_type", "acted", "layers"}:
            raise TypeError(
                f"{_OWNER}: expected a state first, got {type(state).__name__}. {_STATE_FIX}"
            )
        xp, previous = library_among(value), state["step_type"]
        if xp is NUMPY and is_foreign(previous) and to_numpy(state) is None:
            xp = library_of(previous)
        previous = np.array(np.asarray(previous)) if xp is NUMPY else xp.copy(previous)
        try:
            return xp, previous, self._series.imported(state["layers"], xp, tuple(previous.shape))
        except (ValueError, KeyError, AttributeError) as error:
            raise ValueError(f"{_OWNER}: the state is of other layers. {_STATE_FIX}") from error

    def _read(self, xp: Library, previous: LeafValue, timestep: TimeStep) -> tuple[TimeStep, Any]:
        """A private, cast timestep; and under a trace, the rows that go on after their LAST."""
        lead = tuple(previous.shape)
        if (shape := tuple(getattr(timestep[0], "shape", None) or np.shape(timestep[0]))) != lead:
            raise SpecError(
                f"expected the state's leading axes {lead}, got {shape}",
                f"Give a step type for each row, or make the state with init({shape}).",
            ).within(_OWNER, "step_type")
        if xp is NUMPY:
            step_type = self._step_type.read_action(timestep[0], lead)
        else:
            step_type = self._step_type.read_in(xp, timestep[0], lead, True)
        first = step_type == FIRST
        stuck = (previous == LAST) & ~first
        if (known := xp.peek(stuck)) is None:
            step_type = xp.where(stuck, np.int8(LAST), step_type)
        elif known.any():
            row = f" in row {np.argwhere(known)[0].tolist()}" if lead else ""
            raise ValueError(
                f"{_OWNER}: expected FIRST{row}, since no episode is under way. Begin with FIRST, "
                "and restart the source whenever observe returns LAST."
            )
        if xp is NUMPY and not lead:
            step_type = StepType(int(step_type))
        paid = list(timestep[1:3])
        if paid[0] is None and ((seen := xp.peek(first)) is None or seen.all()):
            paid = [None, None]
        else:
            pairs = zip(self._paid, paid, strict=True)
            paid = [blanked(xp, rows, rows.reader.read_in(xp, x, lead), first) for rows, x in pairs]
        fields = (
            step_type,
            *paid,
            self._observations.read_in(xp, timestep[3], lead),
            *timestep[4:],
        )
        kind = type(timestep) if hasattr(timestep, "step_type") else TimeStep
        return tuple.__new__(kind, fields), stuck if known is None else None

    def replay(self, episode: Episode, seed: int | None = None) -> Episode:
        """A stored episode of the source, as the agent would have seen it. A step limit cuts it.

        Stored actions are mapped forward, so one that was clipped comes back clipped. `seed` is as
        for `init`.

        Raises:
            UnsupportedError: A layer loses the agent's action, as a delay does.
        """
        if isinstance(episode, Episode) and episode.path.resolve().parent in self._folders:
            raise ValueError(
                f"Pipeline.replay: {episode.path.parent} was recorded outside these layers, "
                "which would be applied twice. Take the pipeline with above=EpisodeRecorder."
            )
        return replayed(self._series, episode, optional_seed(_OWNER, seed))

    @overload
    def wrap(self, source: BatchEnvironment) -> BatchEnvironment: ...

    @overload
    def wrap(self, source: Any) -> Any: ...

    def wrap(self, source: Any) -> Any:
        """One layer with all of this, on a dm_env, a Gymnasium environment or a batch.

        Raises:
            SpecError: The source's specs are not `source_spec`. The message has the difference.
        """
        return wrapped(source, self._series.source_spec, self._parts)

    def save(self, path: FilePath) -> None:
        """Writes it all as one JSON file. An earlier file is replaced whole, or not at all.

        Raises:
            UnsupportedError: A layer holds a function, or its class is not registered.
        """
        files.write(path, self._series, self._parts)

    @classmethod
    def load(cls, path: FilePath) -> Pipeline:
        """Reads what `save` wrote. It imports nothing, so register your own classes first."""
        return cls.__new__(cls)._filled(*files.read(path))

    def __repr__(self) -> str:
        return f"<{_OWNER}: {', '.join(part.stage.name for part in self._parts) or 'no layers'}>"

    def _repr_html_(self) -> str:
        found = [(part.stage.name, part.stage.spec) for part in self._parts]
        title = "A pipeline, from the source to the agent"
        return layers_html(title, [("source_spec", self.source_spec), *found])
