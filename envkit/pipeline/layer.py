"""A pipeline as one layer of a stack."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from envkit.bridges.adopting import adopt
from envkit.core.batch import Batch
from envkit.core.builds import Build
from envkit.core.episode import streams_in
from envkit.core.fields import FieldFunctions
from envkit.core.pace import Pace
from envkit.core.stateful import Part, StageWrapper, require_specs
from envkit.specs.environment import FIELDS, EnvironmentSpec
from envkit.transforms.fusing import fused
from envkit.transforms.stages import Fieldwise, Series
from envkit.transforms.timing import StepLimit


class PipelineWrapper(StageWrapper):
    """What `Pipeline.wrap` returns. It casts and copies the source's values, as a bridge does."""

    _unsaved = {"_taken"}

    def __init__(
        self, environment: Any, source_spec: EnvironmentSpec, parts: Sequence[Part]
    ) -> None:
        super().__init__(environment)
        require_specs("Pipeline.wrap", source_spec, self._specs)
        streams = [part.stage.stream for part in parts if part.stage.streams]
        # Past the source's own generators, so that one seed for all gives each other numbers.
        shift = max(streams_in(self._environment) + 1 - min(streams), 0) if streams else 0
        self._taken = [p._replace(stage=p.stage.frozen_copy().seeded(None, shift)) for p in parts]
        self._layer_record.streams = len(streams)
        self._run(Series("Pipeline", source_spec, [p.stage for p in self._taken]), as_bridge=True)
        stages = [part.stage for part in self._taken]
        if all(type(stage) is Fieldwise for stage in stages):
            given = source_spec._replace(actions=self._specs.actions)
            chains = ([stage.transforms[place] for stage in stages] for place in range(4))  # type: ignore[attr-defined]
            self._go_direct(FieldFunctions(*map(fused, given, FIELDS, chains)))

    def _parts(self) -> list[Part]:
        return list(self._taken)

    def _paced(self, inner: Pace) -> Pace:
        held = (part.stage.source() for part in self._taken)
        limits = (item.limit for item in held if isinstance(item, StepLimit))
        return inner.limited(min(limits, default=None))

    def _how_built(self) -> Build:
        layers = [[part.build.name, part.build.settings] for part in self._taken]
        return Build.of(type(self).__name__, self._specs, layers=layers)


def wrapped(source: Any, source_spec: EnvironmentSpec, parts: Sequence[Part]) -> Any:
    if isinstance(source, Batch):
        return source.wrap(PipelineWrapper, source_spec, parts)  # type: ignore[attr-defined]
    return PipelineWrapper(adopt(source, "Pipeline.wrap", repair=False), source_spec, parts)
