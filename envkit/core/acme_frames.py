"""Runs a frame stack on a tree of `_stackers`, once a subclass written for Acme asks for them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from envkit._types import TimeStep
from envkit.core.acme import AcmeSubclassing, SpecAttribute
from envkit.core.stateful import StageWrapper
from envkit.errors import blaming
from envkit.specs.comparison import diff
from envkit.specs.structure import Structure
from envkit.transforms.stackers import FrameStacker, Stackers, for_each, reset_all, resume, stacked


class AcmeFrameStacking(AcmeSubclassing, StageWrapper):
    """The base of `FrameStackingWrapper`."""

    _unsaved = {"_stock_stage", "_stacker_arguments"}
    _acme_hook = "_process_timestep"
    _observation_spec = SpecAttribute()

    def _offer_stackers(self, **arguments: Any) -> None:
        """Notes the arguments of each `FrameStacker`."""
        self._stacker_arguments, self._stock_stage = arguments, self._stage
        self.__dict__.pop("_own_stackers", None)

    @property
    def _stackers(self) -> Any:
        if "_own_stackers" not in vars(self):
            structure = Structure(self._stage.source_spec.observations)
            stackers = [FrameStacker(**self._stacker_arguments) for _ in structure.leaves]
            if self._running:
                for stacker, frames, leaf in zip(
                    stackers, self._stage_state["frames"], structure.leaves, strict=True
                ):
                    resume(stacker, frames, leaf.shape)
            self._stackers = structure.unflatten(stackers)
        return self._own_stackers

    @_stackers.setter
    def _stackers(self, stackers: Any) -> None:
        self._own_stackers = stackers
        if "_stage" in vars(self):
            self._run_stackers()

    def _process_timestep(self, timestep: TimeStep) -> TimeStep:
        return stacked(self._stackers, timestep)

    def _call_acme_hook(self, timestep: TimeStep) -> TimeStep:
        if timestep.first():  # The override may step them itself.
            reset_all(self._stackers)
        return self._process_timestep(timestep)

    def _without_init(self) -> None:
        if "_own_stackers" not in vars(self):
            super()._without_init()
        StageWrapper.__init__(self, self._environment)

    def _without_reset(self, timestep: TimeStep, again: Callable[[], TimeStep]) -> TimeStep:
        if "_own_stackers" not in vars(self):
            raise TypeError(
                f"{type(self).__name__}: its reset stacks no frames. Have it call super().reset(), "
                "or _process_timestep."
            )
        return timestep

    def _set_state(self, state: Any) -> None:
        super()._set_state(state)
        if "_own_stackers" in vars(self):
            self._run_stackers()
        elif isinstance(self._stage, Stackers):
            self._stage = self._stock_stage

    def _after_init(self) -> None:
        if "_own_stackers" in vars(self):
            self._run_stackers()

    def _run_stackers(self) -> None:
        source, stackers = self._source_specs(), self._own_stackers
        observations = vars(self).get("_observation_spec")
        if observations is None and "_stage" in vars(self) and diff(self._specs, self._stage.spec):
            observations = self._specs.observations  # From `_set_specs`.
        if observations is None:
            with blaming(self, "observation"):
                observations = for_each(
                    lambda x, leaf: x.update_spec(leaf), stackers, source.observations
                )
        self._stage = Stackers(
            type(self).__name__, source, source._replace(observations=observations)
        )
        self.__dict__.setdefault("_stage_readers", (None,) * 4)
        self._stage_state, self._specs = stackers, self._specs._replace(observations=observations)
