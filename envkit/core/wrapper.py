"""The base of all wrappers, which only forwards."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, Any, ClassVar

import dm_env

from envkit._declarations import declares
from envkit._types import SpecTree, TimeStep, ValueTree
from envkit.core.batch import Batch, starting_through
from envkit.core.builds import Build, build_of
from envkit.core.callables import load_callables, save_callables
from envkit.core.infos import copied_info
from envkit.core.pace import Pace
from envkit.core.record import RECORD, Record, kept
from envkit.core.resets import hiding_keywords, keywords_error
from envkit.core.snapshots import (
    Snapshot,
    copy_state,
    own_state,
    replace_state,
    require_snapshot_of,
    saving_functions,
    unsaved_names,
    with_functions,
)
from envkit.core.source_seeds import source_reseeder
from envkit.core.walking import reachable, walk
from envkit.errors import UnsupportedError, cannot_copy
from envkit.specs.environment import EnvironmentSpec, make_environment_spec
from envkit.specs.notebook import layers_html
from envkit.specs.structure import copy_spec

if TYPE_CHECKING:
    from typing_extensions import Self

# The methods that decide a step's values. A class that overrides one must declare its facts again.
STEPPING = frozenset({"reset", "step", "_reset_source", "_step_source", "_on_first", "_on_step"})
# The same for those that decide its specs.
DESCRIBING = frozenset({"observation_spec", "action_spec", "reward_spec", "discount_spec"})
# The hooks of `EpisodeWrapper`. Called on an inner layer, they would change that one.
_HOOKS = {"_on_reseed", "_set_specs", "_generator", *STEPPING}
_MISSING = object()


class EnvironmentWrapper(dm_env.Environment):
    """Forwards everything to the environment inside, unknown attributes included.

    It keeps no state, and a subclass may set `self._environment` in place of calling
    `__init__`. For a wrapper with per-episode state, `EpisodeWrapper` is the better base.

    Specs: unchanged.

    >>> from envkit.testing import fakes
    >>> class Loud(EnvironmentWrapper):
    ...     def reset(self):
    ...         print("A new episode")
    ...         return self.environment.reset()
    >>> _ = Loud(fakes.CountingEnvironment()).reset()
    A new episode
    """

    _environment: Any
    _layer_record: Record
    # Attributes that snapshots leave as they are. Those of base classes count too.
    _unsaved: ClassVar[Collection[str]] = {"_environment", RECORD}

    # Whether actions, observations, rewards and discounts pass through it unchanged.
    _keeps_values = True
    # Only plain arguments are kept here, to tell builds apart. Others may be large, or live.
    _kept_depth: ClassVar[int] = 1

    if not TYPE_CHECKING:  # Type checkers should hold a call to `__init__`.

        def __new__(cls, *args: Any, **kwargs: Any) -> Any:
            self = super().__new__(cls)
            record = Record(kept(args[1:], cls._kept_depth), kept(kwargs, cls._kept_depth))
            # A subclass's `__setattr__` may forward, or refuse.
            object.__setattr__(self, RECORD, record)
            return self

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "__init__" in vars(cls):
            cls.__init__ = _noting_its_end(cls.__init__)  # type: ignore[method-assign]

    def __init__(self, environment: dm_env.Environment) -> None:
        self._environment = environment

    def _when_built(self) -> None:
        """Runs once the outermost `__init__` has."""

    if TYPE_CHECKING:  # mypy cannot see dm_env's own.

        def __enter__(self) -> Self: ...

    def __getattr__(self, name: str) -> Any:
        if name == RECORD:  # A subclass has gone round `__new__`, or replaced its `__dict__`.
            return self.__dict__.setdefault(RECORD, Record((), {}))
        # Forwarding dunders would let pickle and copy mistake the inner object for this one.
        is_dunder = name.startswith("__") and name.endswith("__")
        if is_dunder or name in _HOOKS or name == "_environment":
            fix = ". Base it on EpisodeWrapper, whose hook that is." * (name in _HOOKS)
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}{fix}")
        found = getattr(self._environment, name)
        return starting_through(self, found) if name == "start_from" else found

    @property
    def environment(self) -> Any:
        """The next environment in."""
        return self._environment

    @property
    def frozen(self) -> bool:
        """Set it to stop, or to resume, the updates of every normaliser from this layer inwards."""
        return own_attribute(self, "frozen")

    @frozen.setter
    def frozen(self, frozen: bool) -> None:
        if self._takes_as_own("frozen") or not freeze(self, frozen):
            self.__dict__["frozen"] = frozen

    @property
    def statistics(self) -> Any:
        """The `RunningStatistics` of the outermost normaliser, to save, to share or to replace."""
        return own_attribute(self, "statistics")

    @statistics.setter
    def statistics(self, statistics: Any) -> None:
        if self._takes_as_own("statistics") or not hasattr(self._environment, "statistics"):
            self.__dict__["statistics"] = statistics
        else:
            inside = list(reachable(self))[1:]
            next(
                x for x in inside if has_own(x, "statistics") or x is inside[-1]
            ).statistics = statistics

    def _takes_as_own(self, name: str) -> bool:
        """What a wrapper gives itself in `__init__` means nothing to a normaliser."""
        return self._layer_record.is_building or name in self.__dict__

    @hiding_keywords
    def reset(self, **keywords: Any) -> TimeStep:
        """Starts an episode, and returns its FIRST timestep, whose reward and discount are None.

        It may be called at any time, and then abandons the episode under way. Nothing carries into
        the new one but generators, normalisers' statistics and counters.
        """
        if keywords:
            raise keywords_error(self, keywords)
        return self._environment.reset()

    def step(self, action: ValueTree) -> TimeStep:
        """Takes `action`, and returns the next timestep, whose values match the specs.

        On a fresh environment, or after LAST, it ignores `action`, which may then be None, and
        starts an episode as `reset` does. LAST with discount 0 is a termination, and any other
        LAST is a truncation, such as a time limit.

        The action may be numbers, lists or arrays, and is never modified. The timestep's arrays
        never change afterwards. After Ctrl-C in a step, or an error once the source has answered,
        the next step is FIRST.

        If a layer refuses an earlier action, which a delay or a hold had kept, the episode ends. If
        the source's own `step` raises, the episode goes on, since that may have been an illegal
        move. After an error of the source, or Ctrl-C, a recorder marks its episode as interrupted
        and starts a new one.

        Raises:
            SpecError: The action has a wrong shape, or an index out of range. Nothing has changed,
                so another may follow.
        """
        return self._environment.step(action)

    def observation_spec(self) -> SpecTree:
        return copy_spec(self._environment.observation_spec())

    def action_spec(self) -> SpecTree:
        return copy_spec(self._environment.action_spec())

    def reward_spec(self) -> SpecTree:
        return copy_spec(self._environment.reward_spec())

    def discount_spec(self) -> SpecTree:
        return copy_spec(self._environment.discount_spec())

    def close(self) -> None:
        self._environment.close()

    def get_info(self) -> dict[str, Any]:
        """The info of the last step or reset; empty where the source has none."""
        if isinstance(self._environment, EnvironmentWrapper):
            return self._environment.get_info()
        return copied_info(getattr(self._environment, "get_info", dict)())

    def reseed(self, seed: int) -> None:
        """Restarts every layer's generator from `seed`. Nothing is reset: call `reset` next.

        The seed is from 0 to 2**32 - 1. It reaches the source, or is refused:

        - A Gymnasium source, or one with `reseed(seed)`, is given the seed. A source with no
          randomness needs only an empty `reseed`.
        - dm_control's and bsuite's own have their generators restarted. Locomotion's mazes and
          two-touch must have been loaded by name.
        - One that takes a seed only as it is built is closed and built again, if it came from a
          name or from a factory with a parameter `seed`. That ends its episode, and loses any
          edits.
        - Any other raises `UnsupportedError`.

        The seed passes through another library's wrapper. If that has a generator of its own, give
        it a `reseed`.
        """
        reseeder(self._environment)(seed)

    def snapshot(self) -> Snapshot:
        """Saves the whole stack, mid-episode, for any number of calls of `restore`.

        docs/snapshots.md lists the sources that can be saved. These things are left out:

        - Global state: `np.random`, `random`, a class's attributes, and MuJoCo's callbacks.
        - What a wrapper's function closes over, and the owner of a method. The attributes of a
          callable object are saved. One that holds a model or another object is refused, unless its
          class names that attribute in `_unsaved`.
        - A Gymnasium source's pygame objects, which it must be able to make again.
        - MuJoCo's `vis` settings, and its textures and meshes of over 32 KiB. Gymnasium aims a free
          camera at the first frame, so an earlier snapshot leaves the camera as it is.
        - From a pickled snapshot, an attribute that is a lambda. The new stack keeps its own, and
          `restore` refuses if that closes over other numbers or arrays. A lambda inside a list or a
          dict cannot be pickled.

        Of a Gymnasium `MujocoEnv`, it saves every attribute, each `MjModel` and `MjData` among
        them, with the last step's contacts and forces. A view such as `data.body("foot").xpos` is a
        view again after a restore. It refuses an attribute that holds another MuJoCo object, such
        as `data.body("foot")` itself or a helper's own `MjData`; a closure over the environment
        that is kept in a container; and a model with plugins.
        """
        inner, record = self._save_inside(), self._layer_record
        state = self._get_state(), save_callables(self._called_functions(), self)
        return Snapshot(self._how_built(), (*state, record.reseeded, record.used), inner)

    def restore(self, snapshot: Snapshot) -> None:
        """Puts this stack, or one built the same way, back as it was at `snapshot`.

        The task, layers, specs and arguments must be the same, and a MuJoCo model must have the
        same sizes, names, and large textures and meshes. Otherwise it raises an error that names
        the difference. These may differ:

        - Seeds, which are the arguments whose names end in `seed`, and dm_control's `random`.
        - `render_mode`, and a normaliser's `statistics` and `frozen`.
        - A list given to a wrapper of your own, if it has only grown at its end, as a log does.

        A function is compared only by its name. Other objects that are not plain data are not
        compared, and nor are the lists and arrays given to a plain `EnvironmentWrapper`.

        A normaliser's statistics come back, unless it is frozen and was given them, since training
        may have moved those on. A restore may freeze a normaliser, but never thaws one.
        """
        # Every layer is asked on the way down, and changed only on the way back up.
        require_snapshot_of(self._how_built(), snapshot)
        state, objects, *seeding = snapshot.state
        state = with_functions(state, self)
        self._load_inside(snapshot.inner)
        self._layer_record.reseeded, self._layer_record.used = seeding
        self._set_state(state)
        load_callables(self._called_functions(), objects, self)

    def _how_built(self) -> Build:
        return build_of(self, None, unsaved_names(self))

    def _save_inside(self) -> Any:
        """A private copy of everything that decides the future of what this layer wraps."""
        return self._inner_method("snapshot")()

    def _load_inside(self, state: Any) -> None:
        """The reverse of `_save_inside`. It must leave `state` fit for another use."""
        self._inner_method("restore")(state)

    def _get_state(self) -> Any:
        """A private copy of this layer's own state: by default, its attributes."""
        return saving_functions(copy_state(own_state(self), self), self)

    def _set_state(self, state: Any) -> None:
        """The reverse of `_get_state`. It must leave `state` fit for another use."""
        replace_state(self, state, self)

    def _called_functions(self) -> list[Any]:
        """The user's functions that it calls. A snapshot saves those that are objects."""
        return []

    def _freeze(self, frozen: bool) -> bool:
        """Freezes or thaws this layer's own statistics, and says whether it has any."""
        return False

    def _paced(self, inner: Pace) -> Pace:
        """This layer's pace, given that of what it wraps."""
        return inner

    def _inner_method(self, name: str) -> Any:
        method = getattr(self._environment, name, None)
        if method is None:
            raise UnsupportedError(
                f"{type(self._environment).__name__} cannot {name}. "
                "Put DmEnvWrapper directly on it, or give it snapshot() and restore(snapshot)."
            )
        return method

    def _why_not_copied(self) -> str | None:
        """The cause and the fix, if a pickle or a copy of this layer would not be exact."""
        return None

    def __reduce_ex__(self, protocol: Any) -> Any:
        if (reason := self._why_not_copied()) is not None:
            raise cannot_copy(self, reason)
        return super().__reduce_ex__(protocol)

    def _repr_html_(self) -> str:
        return layers_html("A stack, from the inside out", self._named_specs())

    def _named_specs(self) -> list[tuple[str, EnvironmentSpec]]:
        """Each layer's name and specs, from the bottom of the stack to this one."""
        inner = self._environment
        if isinstance(inner, EnvironmentWrapper):
            below = inner._named_specs()
        else:
            below = [(type(inner).__name__, make_environment_spec(inner))]
        return [*below, (type(self).__name__, make_environment_spec(self))]

    def __repr__(self) -> str:
        inner = self._environment
        plain = type(inner).__repr__ is object.__repr__
        return f"{type(self).__name__}({type(inner).__name__ if plain else repr(inner)})"


def why_not_restored(environment: Any, snapshot: object) -> str | None:
    """The difference of build that `restore` would refuse, if any. Nothing is changed."""
    for layer in reachable(environment):
        # A layer with a `restore` of its own may keep anything in its snapshots.
        if getattr(type(layer), "restore", None) is not EnvironmentWrapper.restore:
            break
        try:
            require_snapshot_of(layer._how_built(), snapshot)
        except ValueError as error:
            return str(error)
        if not isinstance(snapshot := getattr(snapshot, "inner", None), Snapshot):
            break
    return None


def reseeder(environment: Any) -> Callable[[int], None]:
    """The first `reseed` from `environment` inwards, past other libraries' wrappers that lack it.

    Raises:
        UnsupportedError: There is none, and the source is not dm_control's or bsuite's own.
    """
    for layer in walk(environment):
        if (reseed := getattr(layer, "reseed", None)) is not None:
            return reseed
    stack = list(walk(environment))
    if (reseed := source_reseeder(stack)) is None:
        raise UnsupportedError(
            f"{type(stack[-1]).__name__} cannot reseed. Give it reseed(seed), which may be empty "
            "if it has no randomness. Or load it with envkit.load, or leave the seed out."
        )
    return reseed


def wrap_all(
    environment: dm_env.Environment, wrappers: Iterable[Callable[[Any], dm_env.Environment]]
) -> dm_env.Environment:
    """Applies each of `wrappers` in turn to `environment`, so that the last is outermost."""
    for wrapper in wrappers:
        environment = wrapper(environment)
    return environment


def _noting_its_end(init: Callable[..., None]) -> Any:
    @functools.wraps(init)
    def build(self: Any, /, *args: Any, **kwargs: Any) -> None:
        record = self._layer_record
        if record.is_building:  # A subclass's is under way.
            return init(self, *args, **kwargs)
        record.is_building = True
        init(self, *args, **kwargs)
        self._when_built()
        record.is_building = False

    return build


def keeps_values(layer: Any) -> bool:
    """Whether a layer, or any of a class, is known to hand every value on as it is."""
    return declares(layer, "_keeps_values", STEPPING | DESCRIBING)


def has_own(layer: Any, name: str) -> bool:
    """Whether the layer has the attribute without forwarding, be it only a property."""
    return inspect.getattr_static(layer, name, _MISSING) is not _MISSING


def own_attribute(layer: Any, name: str) -> Any:
    """For a property that a wrapper may also have as its own. Else `__getattr__` is asked next."""
    if name not in vars(layer):
        raise AttributeError(f"{type(layer).__name__!r} object has no attribute {name!r}")
    return vars(layer)[name]


def freeze(environment: Any, frozen: bool) -> bool:
    """Freezes or thaws every normaliser in a stack, and says whether it has any."""
    ours = [layer for layer in walk(environment) if isinstance(layer, (EnvironmentWrapper, Batch))]
    return sum(layer._freeze(frozen) for layer in ours) > 0
