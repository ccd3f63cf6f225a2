"""Runs a frame stack on a tree of `_stackers`, once a subclass written for Acme asks for them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dm_env.specs import Array

from envkit._types import TimeStep
from envkit.core.acme import AcmeSubclassing
from envkit.core.layer import Layer
from envkit.errors import blaming
from envkit.specs.structure import Structure, leaves_with_paths, map_leaves
from envkit.transforms.stacker import stacker_of


class AcmeFrameStacking(AcmeSubclassing, Layer, hook="_process_timestep"):
    """The base of `FrameStackingWrapper`. Without stackers, it is a layer like any other."""

    _only_transforms = True  # Declared again, since overriding the hooks voids it.
    _own_stackers: Any = None

    @property
    def _stackers(self) -> Any:
        if self._own_stackers is None:
            stack = self._links[0].transform
            stackers: list[Any] = [None] * len(stack.structure.leaves)
            for leaf, window in zip(stack.leaves, self._link_states[0], strict=True):
                held = None if self._reset_next_step else window
                stackers[leaf.place] = stacker_of(stack.window, leaf.source, held)
            self._stackers = stack.structure.unflatten(stackers)
        return self._own_stackers

    @_stackers.setter
    def _stackers(self, stackers: Any) -> None:
        self._own_stackers, self._only_transforms = stackers, False
        if self._is_built():  # It steps alone from now on.
            self._leave_run(self._link_states)

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        if self._own_stackers is None:
            return super()._on_first(timestep)
        return self._call_acme_hook(timestep)

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        if self._own_stackers is None:
            return super()._on_step(timestep)
        return self._call_acme_hook(timestep)

    def _call_acme_hook(self, timestep: TimeStep) -> TimeStep:
        if timestep.first():
            for _, stacker in leaves_with_paths(self._stackers):
                if stacker is not None:
                    stacker.reset()
        return self._process_timestep(timestep)

    def _process_timestep(self, timestep: TimeStep) -> TimeStep:
        return timestep._replace(observation=self._each("step", timestep.observation))

    def _each(self, method: str, tree: Any) -> Any:
        """`tree`, with each part that has a stacker put through that one's method."""
        structure = Structure(map_leaves(lambda *_: Array((), float), self._stackers))
        pairs = zip(structure.flatten(self._stackers), structure.flatten(tree), strict=True)
        return structure.unflatten([x if s is None else getattr(s, method)(x) for s, x in pairs])

    def _when_built(self) -> None:
        super()._when_built()
        stock = self._links[0].transform.spec.observations
        if self._own_stackers is not None and self._observation_spec == stock:
            with blaming(self, "observation"):
                self._observation_spec = self._each(
                    "update_spec", self._source_specs().observations
                )

    def _without_reset(self, timestep: TimeStep, again: Callable[[], TimeStep]) -> TimeStep:
        if self._own_stackers is None:
            raise TypeError(
                f"{type(self).__name__}: its reset stacks no frames. Have it call super().reset(), "
                "or _process_timestep."
            )
        return timestep
