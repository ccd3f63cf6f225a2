"""Has `GymWrapper` follow the specs that a subclass declares, as one written for Acme may."""

from __future__ import annotations

from envkit._declarations import overrides
from envkit._types import SpecTree, ValueTree
from envkit.core.acme import AcmeSubclassing
from envkit.core.old_render import RendersByMode
from envkit.errors import SpecError
from envkit.specs.comparison import equal
from envkit.specs.environment import FIELDS, EnvironmentSpec
from envkit.specs.reading import Reader
from envkit.specs.structure import Constant, Shape, ValueFunction


class _Either(Constant):
    """Reads a value by one spec or, where it does not fit that, by another."""

    def __init__(self, first: ValueFunction, second: ValueFunction) -> None:
        self._first, self._second = first, second

    def read(self, value: ValueTree, lead: Shape) -> ValueTree:
        try:
            return self._first(value, lead)
        except SpecError:
            return self._second(value, lead)


class AcmeGym(AcmeSubclassing, RendersByMode):
    """The base of `GymWrapper`."""

    _unsaved = {"_own_discounts", "_given_specs", *(f"_read_{field}" for field in FIELDS)}
    # The specs that its readers are for, until they have been compared with those declared.
    _given_specs: EnvironmentSpec | None = None
    # The discount spec of a subclass, where it differs.
    _own_discounts: SpecTree = None

    def _has_own_specs(self) -> bool:
        """Whether a subclass has set both, so that the source needs no spaces that convert."""
        return {"_observation_spec", "_action_spec"} <= vars(self).keys()

    def _follow_subclass(self, base: type) -> None:
        """Runs before the first episode, when a subclass's specs can surely be asked for."""
        given, self._given_specs = self._given_specs, None
        if given is None:
            return
        # Then the declared specs may be those of values that it goes on to make.
        has_hooks = overrides(self, base, "_on_step", "_step_source")
        converts = has_hooks or overrides(self, base, "step")
        for field, ours, held in zip(FIELDS, given, self._specs, strict=True):
            # Acme casts rewards to `reward_spec()` beneath any `step`.
            is_cast = field == "reward" and not has_hooks and overrides(self, base, "reward_spec")
            theirs = held if converts and not is_cast else getattr(self, f"{field}_spec")()
            if equal(ours, theirs):
                continue
            if field == "discount":
                self._own_discounts = None if converts else theirs
                continue
            source = getattr(self, f"_read_{field}")
            read = Reader(theirs, self, field, copy=True, loose=field == "reward").read
            if converts or field == "action":
                read = (_Either(read, source) if is_cast else _Either(source, read)).read
            setattr(self, f"_read_{field}", read)
