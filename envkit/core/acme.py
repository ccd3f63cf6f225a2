"""What subclasses that were written for Acme's wrappers need. Only Acme's wrappers use it.

Acme's private names are the real ones, so a subclass that sets one is obeyed. Such a subclass may
also skip `super().__init__`, write its own `reset` without `super`, and override Acme's hooks.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from envkit._types import TimeStep
from envkit.core.episode import SPEC_NAMES
from envkit.core.layer import Layer, TransformWrapper, links_of
from envkit.core.record import kept


class AcmeSubclassing:
    """The first base of each of Acme's wrappers. It costs a step nothing.

    A wrapper gives its facts in the class statement.

    Args:
        hook: Acme's method that each timestep goes through. An override of it is called by
            `_call_acme_hook`, in place of `_on_first` and `_on_step`.
        init_is_optional: Whether a subclass may skip `__init__`, which then runs with defaults.
        refusals: Acme's names that a subclass cannot override or set, each with what to do instead.
    """

    _acme_hook: ClassVar[str | None] = None
    _acme_refusals: ClassVar[Mapping[str, str]] = {}
    # The wrapper whose `__init__` is run for a subclass that has skipped it.
    _acme_init: ClassVar[Any] = None

    def __init_subclass__(
        cls,
        hook: str | None = None,
        init_is_optional: bool = False,
        refusals: Mapping[str, str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init_subclass__(**kwargs)
        own: Any = cls
        for name in filter(functools.partial(hasattr, cls), cls._acme_refusals):
            raise _refusal(cls, name)
        if cls._acme_hook and _is_overridden(cls, cls._acme_hook):
            for name in ("_on_first", "_on_step"):
                if not _is_overridden(cls, name):
                    setattr(cls, name, cls._call_acme_hook)
        if _is_overridden(cls, "reset"):
            own.reset = _beginning_episodes(own.reset)
        if hook is not None:
            cls._acme_hook = hook
        cls._acme_refusals = refusals or cls._acme_refusals
        cls._acme_init = cls if init_is_optional else cls._acme_init

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in self._acme_refusals:
                raise AttributeError(
                    f"{type(self).__name__} has no {name}. {self._acme_refusals[name]}"
                )
            if name in SPEC_NAMES and "_environment" in vars(self) and not self._is_built():
                self._build_late()
                return getattr(self, name)
            return super().__getattr__(name)

    def _has_transform(self) -> bool:
        return bool(links_of(self))

    def _rebuild_transform(self) -> None:
        """For a wrapper with a `Setting`: builds its transform from their present values."""
        raise NotImplementedError

    def _is_built(self) -> bool:
        return "_answers" in vars(self)

    def _when_built(self) -> None:
        for name in self._acme_refusals.keys() & vars(self).keys():
            raise _refusal(type(self), name)
        if not self._is_built():
            self._build_late()

    def _build_late(self) -> None:
        """Runs the `__init__` that a subclass has skipped. What the subclass has set stays."""
        if self._acme_init is None:
            raise TypeError(
                f"{type(self).__name__}: its __init__ must call super().__init__, which works "
                "out the specs. To start from nothing, base it on EnvironmentWrapper."
            )
        own = dict(vars(self))
        self._acme_init.__init__(self, own.pop("_environment"))
        for name, value in own.items():
            setattr(self, name, value)

    def _call_acme_hook(self, timestep: TimeStep) -> TimeStep:
        return getattr(self, self._acme_hook or "")(timestep)

    def _without_reset(self, timestep: TimeStep, again: Callable[[], TimeStep]) -> TimeStep:
        """Makes up for a subclass's `reset` that has gone round `super`. `again` repeats it."""
        if isinstance(self, Layer):
            self._restart_states()
        return timestep


class Setting:
    """An attribute in which Acme keeps `argument`. Setting it builds the transform again."""

    def __init__(self, argument: str) -> None:
        self._argument = argument

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, layer: Any, owner: type | None = None) -> Any:
        if layer is not None and self._name not in vars(layer):
            raise AttributeError(self._name)
        return self if layer is None else vars(layer)[self._name]

    def __set__(self, layer: Any, value: Any) -> None:
        before = dict(vars(layer))
        vars(layer)[self._name] = value
        try:
            if layer._has_transform():
                layer._rebuild_transform()
        except Exception:
            vars(layer).update(before)
            raise
        if layer._has_transform() and not layer._layer_record.is_building:
            layer._layer_record.changed[self._argument] = kept(value)


def _is_overridden(kind: type, name: str) -> bool:
    """Whether the class has the method otherwise than the nearest of Acme's wrappers above it."""
    bases = [base for base in kind.__bases__ if issubclass(base, AcmeSubclassing)]
    stock = [base for base in bases if base is not AcmeSubclassing]
    return bool(stock) and getattr(kind, name) is not getattr(stock[0], name)


def _refusal(kind: type[AcmeSubclassing], name: str) -> TypeError:
    return TypeError(
        f"{kind.__name__}: envkit would not use its {name}. {kind._acme_refusals[name]}"
    )


def _beginning_episodes(own: Callable[..., TimeStep]) -> Callable[..., TimeStep]:
    """A subclass's `reset`, which then begins an episode even if it goes round `super`."""

    @functools.wraps(own)
    def reset(self: Any, *args: Any, **kwargs: Any) -> TimeStep:
        call, begun = functools.partial(own, self, *args, **kwargs), self._layer_record.episodes
        timestep = call()
        if self._layer_record.episodes == begun:
            timestep = self._without_reset(timestep, call)
            self._note_first()
        return timestep

    return reset


class ConvertsTimesteps(AcmeSubclassing, TransformWrapper, hook="_convert_timestep"):
    """Base of those that have Acme's `_convert_timestep`."""

    def _convert_timestep(self, timestep: TimeStep) -> TimeStep:
        return self._observe_alone(timestep)
