"""A pipeline as one layer of a stack."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from envkit.bridges.adopting import adopt
from envkit.core.batch import Batch
from envkit.core.builds import Build
from envkit.core.episode import streams_in
from envkit.core.layer import Layer, Part, TransformWrapper, require_specs
from envkit.core.pace import Pace
from envkit.errors import UnsupportedError
from envkit.specs.comparison import diff
from envkit.specs.environment import EnvironmentSpec
from envkit.transforms.counting import StepLimit
from envkit.transforms.functions import Map


class PipelineWrapper(Layer):
    """What `Pipeline.wrap` returns: a layer with a link for each of the pipeline's."""

    _unsaved = {"_taken"}

    def __init__(
        self, environment: Any, source_spec: EnvironmentSpec, parts: Sequence[Part]
    ) -> None:
        super().__init__(environment)
        require_specs("Pipeline.wrap", source_spec, self._specs)
        streams = [part.link.stream for part in parts if part.link.transform.draws]
        # Past the source's own random layers, so that one seed for all gives each other numbers.
        shift = max(streams_in(self._environment) + 1 - min(streams), 0) if streams else 0
        links = [
            dataclasses.replace(p.link.frozen_copy(), stream=p.link.stream + shift) for p in parts
        ]
        self._taken = [part._replace(link=link) for part, link in zip(parts, links, strict=True)]
        self._layer_record.streams = len(streams)
        self._hold_links(links)
        if links:
            self._set_specs(**links[-1].transform.spec._asdict())

    @property
    def statistics(self) -> Any:
        """A copy of those of its outermost normaliser."""
        held = [link.statistics for link in self._links if link.statistics]
        return copy.deepcopy(held[-1]) if held else self._environment.statistics

    @statistics.setter
    def statistics(self, statistics: Any) -> None:
        if any(link.statistics for link in self._links):
            raise UnsupportedError(
                "A pipeline's statistics never change. Set them on its stack, and take a new one."
            )
        self._environment.statistics = statistics

    def _parts(self) -> list[Part]:
        return list(self._taken)

    def _paced(self, inner: Pace) -> Pace:
        limits = (x.transform.limit for x in self._links if isinstance(x.transform, StepLimit))
        return inner.limited(min(limits, default=None))

    def _how_built(self) -> Build:
        layers = [[part.build.name, part.build.settings] for part in self._taken]
        return Build.of(type(self).__name__, self._specs, layers=layers)


def wrapped(source: Any, source_spec: EnvironmentSpec, parts: Sequence[Part]) -> Any:
    if isinstance(source, Batch):
        return source.wrap(PipelineWrapper, source_spec, parts)  # type: ignore[attr-defined]
    environment = adopt(source, "Pipeline.wrap", repair=False)
    if environment is not source:
        environment = _with_scalar_specs(environment, source_spec)
    return PipelineWrapper(environment, source_spec, parts)


def _with_scalar_specs(bridge: Any, wanted: EnvironmentSpec) -> Any:
    """Gymnasium declares no dtype or bounds for a reward or a discount, so the pipeline's hold."""
    casts = {}
    for field, found in (("reward", bridge.reward_spec()), ("discount", bridge.discount_spec())):
        spec = getattr(wanted, f"{field}s")
        if getattr(spec, "shape", None) == getattr(found, "shape", None) == () and diff(
            spec, found
        ):
            casts[field] = Map(found, np.asarray, spec)
    return TransformWrapper(bridge, **casts) if casts else bridge
