"""What subclasses that were written for Acme's wrappers need. Only Acme's wrappers use it.

Such a subclass may skip `super().__init__`, write its own `reset` without `super`, and override or
set Acme's private names. Each of those takes effect, or the class is refused.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from envkit._types import SpecTree, TimeStep
from envkit.core.layer import TransformWrapper
from envkit.core.stateful import StageWrapper


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith("envkit.")


def overrides(kind: type, *names: str) -> bool:
    """Whether the class takes any of these names from a class that is not envkit's."""
    homes = (next((b for b in kind.__mro__ if name in vars(b)), None) for name in names)
    return any(home is not None and not is_ours(home) for home in homes)


class AcmeSubclassing:
    """The first base of each of Acme's wrappers. It costs a step nothing."""

    # Acme's method that each timestep goes through. Overriding it replaces `_on_first` and
    # `_on_step`.
    _acme_hook: ClassVar[str | None] = None
    # Acme's names that a subclass cannot override or set, each with what to do instead.
    _acme_refusals: ClassVar[Mapping[str, str]] = {}
    # Whether the wrapper is whole with no arguments, so that its `__init__` can be run late.
    _acme_has_no_init: ClassVar[bool] = False

    _running: bool

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if is_ours(cls):
            return
        own: Any = cls
        for name in cls._acme_refusals:
            if overrides(cls, name):
                raise _refusal(cls, name)
        if cls._acme_hook and overrides(cls, cls._acme_hook):
            for name in ("_on_first", "_on_step"):
                if not overrides(cls, name):
                    setattr(cls, name, cls._call_acme_hook)
        for name, watch in (("__init__", _watching_init), ("reset", _watching_reset)):
            method = getattr(cls, name)
            if overrides(cls, name) and not hasattr(method, "_watches"):
                setattr(cls, name, watch(method))
                getattr(own, name)._watches = method

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name == "_specs" and "_environment" in vars(self):  # Asked for within `__init__`.
                self._without_init()
                return vars(self)[name]
            if name in self._acme_refusals:
                raise AttributeError(
                    f"{type(self).__name__} has no {name}. {self._acme_refusals[name]}"
                )
            return super().__getattr__(name)

    @property
    def _reset_next_step(self) -> bool:
        return not self._running

    @_reset_next_step.setter
    def _reset_next_step(self, due: bool) -> None:
        self._running = not due

    def _is_built(self) -> bool:
        return "_specs" in vars(self)

    def _call_acme_hook(self, timestep: TimeStep) -> TimeStep:
        return getattr(self, self._acme_hook or "")(timestep)

    def _without_init(self) -> None:
        """Makes up for a subclass's `__init__` that has not called the wrapper's."""
        if not self._acme_has_no_init:
            raise TypeError(
                f"{type(self).__name__}: its __init__ must call super().__init__, which works "
                "out the specs. To start from nothing, base it on EnvironmentWrapper."
            )
        stock: Any = next(filter(is_ours, type(self).__mro__))
        stock.__init__(self, vars(self)["_environment"])

    def _after_init(self) -> None:
        """Takes in what a subclass's `__init__` has set."""

    def _without_reset(self, timestep: TimeStep, again: Callable[[], TimeStep]) -> TimeStep:
        """Makes up for a subclass's `reset` that has gone round `super`. `again` repeats it."""
        return timestep


class AcmeTransformWrapper(AcmeSubclassing, TransformWrapper):
    """Base of those that take no arguments, and have Acme's `_convert_timestep`."""

    _acme_hook = "_convert_timestep"
    _acme_has_no_init = True

    def _convert_timestep(self, timestep: TimeStep) -> TimeStep:
        convert = TransformWrapper._on_first if timestep.first() else TransformWrapper._on_step
        return convert(self, timestep)


class AcmeStageWrapper(AcmeSubclassing, StageWrapper):
    """Base of those that count or add up, which a `reset` of any kind must start afresh."""

    def _without_reset(self, timestep: TimeStep, again: Callable[[], TimeStep]) -> TimeStep:
        self._stage_state = self._stage.init(())
        return timestep


class SpecAttribute:
    """Acme's `_observation_spec` or `_action_spec`: setting it, or editing it, changes the spec.

    With `place`, it is that item of the spec.
    """

    def __init__(self, place: int | None = None) -> None:
        self._place = place

    def __set_name__(self, owner: type, name: str) -> None:
        self._name, self._field = name, name[1:].removesuffix("_spec") + "s"

    def __get__(self, layer: Any, owner: type | None = None) -> SpecTree:
        if layer is None:
            return self
        if self._name in vars(layer):
            return vars(layer)[self._name]
        spec = getattr(layer._specs, self._field)
        return spec if self._place is None else spec[self._place]

    def __set__(self, layer: Any, spec: SpecTree) -> None:
        vars(layer)[self._name] = spec
        if "_specs" not in vars(layer):
            return
        if self._place is not None:
            whole = getattr(layer._specs, self._field)
            spec = type(whole)(spec if i == self._place else x for i, x in enumerate(whole))
        layer._specs = layer._specs._replace(**{self._field: spec})


class Setting:
    """An attribute in which Acme keeps an argument. A subclass may read it.

    Another value gets a warning, and no refusal: the name may be one of the subclass's own.

    Args:
        read: From the layer to the value in force.
        instead: What to do in place of setting it.
    """

    def __init__(self, read: Callable[[Any], Any], instead: str) -> None:
        self._read, self._instead = read, instead

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, layer: Any, owner: type | None = None) -> Any:
        if layer is None:
            return self
        return vars(layer)[self._name] if self._name in vars(layer) else self._read(layer)

    def __set__(self, layer: Any, value: Any) -> None:
        vars(layer)[self._name] = value
        if "_specs" in vars(layer) and repr(value) != repr(self._read(layer)):
            warnings.warn(
                f"{type(layer).__name__}: envkit does not read {self._name}, as Acme does. "
                f"{self._instead}",
                stacklevel=2,
            )


def _refusal(kind: type[AcmeSubclassing], name: str) -> TypeError:
    return TypeError(
        f"{kind.__name__}: envkit would not use its {name}. {kind._acme_refusals[name]}"
    )


def _watching_init(own: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(own)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        own(self, *args, **kwargs)
        if type(self).__init__ is not init:  # A further subclass is still at work.
            return
        if "_specs" not in vars(self):
            self._without_init()
        for name in self._acme_refusals.keys() & vars(self).keys():
            raise _refusal(type(self), name)
        for name, value in list(vars(self).items()):
            if isinstance(getattr(type(self), name, None), (SpecAttribute, Setting)):
                setattr(self, name, value)  # It may have been set before `super().__init__`.
        self._after_init()

    return init


def _watching_reset(own: Callable[..., TimeStep]) -> Callable[..., TimeStep]:
    @functools.wraps(own)
    def reset(self: Any, *args: Any, **kwargs: Any) -> TimeStep:
        call = functools.partial(own, self, *args, **kwargs)
        if getattr(type(self).reset, "_watches", None) is not own:  # A subclass's is under way.
            return call()
        record = self._layer_record
        begun = record.episodes
        timestep = call()
        if record.episodes == begun:
            timestep = self._without_reset(timestep, call)
            self._running = record.used = True
        return timestep

    return reset
