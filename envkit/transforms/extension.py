"""Adds keys to an observation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from envkit._types import SpecTree, TimeStep
from envkit.errors import SpecError, name_of_owner
from envkit.specs.reading import Reader
from envkit.specs.structure import Constant, copy_spec, mapping_like


class Extension(Constant):
    """Adds the keys of `extra` to an observation. One that is not a dict moves under `under`.

    Its errors name `owner`, if that is not "".
    """

    def __init__(
        self, owner: object, spec: SpecTree, extra: Mapping[str, Any], under: str = "observation"
    ) -> None:
        self._owner = name_of_owner(owner)
        self._under = None if isinstance(spec, Mapping) else under
        self._model = copy_spec(spec) if self._under is None else {under: spec}
        for key in extra:
            if key in (None, ""):
                problem = f"key must be a name, got {key!r}"
                raise SpecError(problem, "Give one, or leave it out.").within(
                    self._owner, "observation"
                )
            if key in self._model:
                raise SpecError(
                    f"already has the key {key!r}", "Move it with RenameObservationWrapper first."
                ).within(self._owner, "observation")
        self.spec = mapping_like(self._model, {**self._model, **extra})
        self._read = Reader(dict(extra), owner, "observation", copy=True, loose=True).read

    def __call__(self, timestep: TimeStep, extra: Mapping[str, Any]) -> TimeStep:
        return self.adding(timestep, self._read(extra, ()))

    def adding(self, timestep: TimeStep, extra: Mapping[str, Any]) -> TimeStep:
        """The same, for values that need no reading."""
        observation = timestep.observation
        if self._under is not None:
            observation = {self._under: observation}
        elif not isinstance(observation, Mapping):
            raise SpecError(
                f"expected a mapping, got {type(observation).__name__}", "Correct the spec."
            ).within(self._owner, "observation")
        extended = mapping_like(self._model, {**observation, **extra})
        return timestep._replace(observation=extended)
