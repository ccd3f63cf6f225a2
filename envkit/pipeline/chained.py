"""The pipeline itself: pure functions of a state, and the ways in and out."""

from __future__ import annotations

import functools
import pathlib
import sys
from collections.abc import Collection, Sequence
from typing import Any, TypeVar, overload

import dm_env

from envkit._arguments import leading_shape, optional_seed
from envkit._types import BatchShape, FilePath, TimeStep, ValueTree
from envkit.core.batch import Batch
from envkit.core.extraction import Taken, take
from envkit.core.layer import Part
from envkit.pipeline import files
from envkit.pipeline.functions import Functions
from envkit.pipeline.layer import wrapped
from envkit.recording.episode import Episode
from envkit.recording.replaying import Replay, Replayable
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.notebook import layers_html
from envkit.specs.structure import copy_spec
from envkit.specs.timesteps import has_fields, like, plain
from envkit.transforms.chain import StepChain

_Batch = TypeVar("_Batch", bound=Batch)
_OWNER = "Pipeline"


class Pipeline(Replayable):
    """The preprocessing of a stack, for stored data, `jax.jit`, PyTorch, a file or a robot.

    Make one with `of` or `load`. It never changes, and never updates statistics.

    `observe` and `act` change nothing that they are given, and their results share no memory with
    the state. The state's layout is not part of the interface. To serialise an export of JAX's or
    PyTorch's, pass the state as flat leaves.

    Where the array library has no float64, as in JAX by default, every 64-bit dtype narrows to 32
    bits. Bounds then round inward, so actions stay within them, and an integer that does not fit is
    an error. PyTorch has almost no arithmetic for wide unsigned integers, so there uint16 becomes
    int32, and uint32 and uint64 become int64.

    NumPy cannot read an array that is being traced, is on a GPU or needs gradients. A layer that
    needs NumPy then raises an error that names it. Structure and shapes are still checked, but not
    that an integer action is in bounds, that a one-hot action is one-hot, or that a value fits the
    dtype that it is cast to.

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
        self._parts = [part._replace(link=part.link.frozen_copy()) for part in parts]
        self._chain = StepChain(copy_spec(source_spec), [part.link for part in self._parts])
        self._functions = Functions(self._chain)
        return self

    @classmethod
    def of(cls, stack: dm_env.Environment | Batch, above: Any = None) -> Pipeline:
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
        return pipeline_of(take(stack, above, "Pipeline.of"), cls)

    @property
    def source_spec(self) -> EnvironmentSpec:
        """The specs of the source's side."""
        return copy_spec(self._chain.source_spec)

    @property
    def spec(self) -> EnvironmentSpec:
        """The specs of the agent's side."""
        return copy_spec(self._chain.spec)

    def init(self, batch_shape: BatchShape = (), seed: int | None = None) -> Any:
        """A state, as a tree of NumPy arrays, for values with the leading axes `batch_shape`.

        `seed` replaces the random layers' own. Row i draws as member i of a batch does.
        """
        return self._functions.init(leading_shape(_OWNER, batch_shape), optional_seed(_OWNER, seed))

    def observe(self, state: Any, timestep: TimeStep) -> tuple[Any, TimeStep]:
        """The next `state`, and the agent's timestep for the source's `timestep`.

        After LAST, which a step limit may give, the row must have FIRST next. A new state needs
        FIRST too, if any layer has state.

        A timestep is anything with dm_env's four fields. Where the spec is a dict, the observation
        may be a namedtuple or a dataclass.

        FIRST clears the state of its row. If its reward and discount are None, they stay so, which
        makes `jit` compile a second time. If they are numbers, as in a batch, they come out as 0
        and 1. Other steps need a reward.
        """
        observe = _dynamo().observe if _is_compiling() else Functions.observe
        if type(timestep) is TimeStep or (type(timestep) is tuple and len(timestep) == 4):
            return observe(self._functions, state, timestep)
        if not has_fields(timestep):
            raise TypeError(
                f"{_OWNER}: expected a state first, and then a timestep, got "
                f"{type(timestep).__name__}. Make one with dm_env.restart(observation) or "
                "dm_env.transition(reward, observation)."
            )
        state, seen = observe(self._functions, state, plain(timestep))
        return state, like(timestep, *seen)

    def act(self, state: Any, action: ValueTree) -> tuple[Any, ValueTree]:
        """The next `state`, and the source's action for the agent's `action`.

        None gives None. An action is transformed even between episodes, but no random number is
        drawn then. If a layer shows the last action, call `act` before each `observe` but FIRST's.
        So too for a `Stateful` of your own that overrides both.
        """
        act = _dynamo().act if _is_compiling() else Functions.act
        return (state, None) if action is None else act(self._functions, state, action)

    def replay(self, episode: Episode, seed: int | None = None) -> Episode:
        """A stored `episode` of the source, as the agent would have seen it. A step limit cuts it.

        Stored actions are mapped forward, so one that was clipped comes back clipped. A random
        layer gives each episode its own noise, from `seed` or else from the layer's own.

        That noise also depends on the episode's file name. It is the same at every replay, and is
        not that of the original run.

        Raises:
            UnsupportedError: A layer loses the agent's action. Delayed, held, noisy, sticky, stuck
                and dropped actions do, and so do a map with no inverse and a saturated tanh.
        """
        return self._replay(episode, optional_seed(_OWNER, seed))

    @functools.cached_property
    def _replay(self) -> Replay:
        return Replay(self._chain, self._folders)

    @overload
    def wrap(self, source: _Batch) -> _Batch: ...

    @overload
    def wrap(self, source: Any) -> Any: ...

    def wrap(self, source: Any) -> Any:
        """One layer with all of this on `source`: a dm_env, a Gymnasium environment or a batch.

        Raises:
            SpecError: The source's specs are not `source_spec`. The message has the difference.
        """
        return wrapped(source, self._chain.source_spec, self._parts)

    def save(self, path: FilePath) -> None:
        """Writes one JSON file at `path`. An earlier file is replaced whole, or not at all.

        It first loads the pipeline back, and tries it on samples.

        Raises:
            UnsupportedError: A layer holds a function, or its class is not registered. Or a
                normaliser's statistics are empty, or the file would give other values.
        """
        files.write(path, self._chain, self._parts)

    def to_onnx(self, path: FilePath, policy: Any) -> None:
        """Writes one model from the source's observation to its action. Needs the `onnx` extra.

        The file appears only once onnxruntime has given the same values as NumPy, over a restart.
        They must agree within 0.01% of a leaf's largest value, or 2% for the agent's images.

        Text is refused, and so is a layer that draws random numbers or needs NumPy.

        Args:
            path: The file. An earlier one is replaced whole, or not at all.
            policy: A `torch.nn.Module` from a batch of the agent's observations to its actions.
                A copy of it is exported, in evaluation mode.

        Raises:
            UnsupportedError: A layer, which is named, or the policy cannot be exported.
        """
        from envkit.pipeline import onnx_export

        onnx_export.write(path, self._chain, policy)

    @classmethod
    def load(cls, path: FilePath) -> Pipeline:
        """Reads what `save` wrote at `path`. It imports nothing, so register your classes first."""
        return cls.__new__(cls)._filled(*files.read(path))

    def __repr__(self) -> str:
        return f"<{_OWNER}: {', '.join(part.link.name for part in self._parts) or 'no layers'}>"

    def _repr_html_(self) -> str:
        found = [(part.link.name, part.link.transform.spec) for part in self._parts]
        title = "A pipeline, from the source to the agent"
        return layers_html(title, [("source_spec", self.source_spec), *found])


def pipeline_of(taken: Taken, kind: type[Pipeline] = Pipeline) -> Pipeline:
    return kind.__new__(kind)._filled(taken.source_spec, taken.parts, taken.folders)


def _is_compiling() -> bool:
    """Whether `torch.compile` is reading this very code."""
    return getattr(sys.modules.get("torch.compiler"), "is_dynamo_compiling", bool)()


def _dynamo() -> Any:
    from envkit.pipeline import dynamo

    return dynamo
