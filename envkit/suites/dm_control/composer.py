"""The bridge of dm_control's composer tasks: locomotion and manipulation."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from envkit._arguments import real_number
from envkit._types import TimeStep, ValueTree
from envkit.bridges.mujoco_parameters import (
    check_model_parameter,
    keep_model_parameters,
    set_model_parameter,
)
from envkit.core.bridge import SetsParameters
from envkit.suites.dm_control.physics_bridge import PhysicsBridge, without_new_context
from envkit.suites.opengl import import_dm_control


class _GlobalStream:
    """Stands in for NumPy's global generator, from which some of these tasks draw."""

    def __init__(self, seed: int | None) -> None:
        bits = np.random.MT19937(np.random.SeedSequence(seed))
        self._state = np.random.RandomState(bits).get_state()

    @contextlib.contextmanager
    def in_place(self) -> Iterator[None]:
        before = np.random.get_state()
        np.random.set_state(self._state)
        try:
            yield
        finally:
            self._state = np.random.get_state()
            np.random.set_state(before)


@contextlib.contextmanager
def _blind(camera: Any) -> Iterator[None]:
    """A task reads its cameras as it is built, before there is a chance to turn them off."""
    original = camera._callable
    camera._callable = lambda self, physics: self.array_spec.generate_value
    try:
        yield
    finally:
        camera._callable = original


class ComposerWrapper(PhysicsBridge, SetsParameters):
    """A composer task, which `build(seed)` makes. It has new `physics` in every episode."""

    def __init__(
        self,
        build: Callable[[int | None], Any],
        seed: int | None,
        *,
        camera_id: int = 0,
        cameras: bool = True,
        time_limit: float | None = None,
    ) -> None:
        self._build, self._cameras = build, cameras
        self._seconds = time_limit
        if time_limit is not None:
            real_number("load", "time_limit", time_limit, 0, finite=False)
        self._parameters = {}
        self._exits = contextlib.ExitStack()
        super().__init__(self._new_source(seed), camera_id)
        # The seed of a source that has not run yet, and that of one to be built at the next reset.
        self._unused_seed, self._next_seed = seed, None

    def _why_not_copied(self) -> str:
        return (
            "dm_control cannot copy a composer task. "
            "Load it again with the same seed, and replay the actions."
        )

    def _new_source(self, seed: int | None) -> Any:
        self._global = _GlobalStream(seed)
        with self._global.in_place():
            camera = import_dm_control("dm_control.composer.observation.observable").MJCFCamera
            with contextlib.nullcontext() if self._cameras else _blind(camera):
                source = self._build(seed)
            observables = source.task.observables.values()
            cameras = [item for item in observables if isinstance(item, camera) and item.enabled]
            self._has_cameras = bool(cameras) and self._cameras
            if cameras and not self._cameras:
                for item in cameras:
                    item.enabled = False
                source._recompile_physics_and_update_observables()
        if self._seconds is not None:
            source._time_limit = self._seconds
        source.add_extra_hook("after_compile", self._after_compile)
        source.add_extra_hook("initialize_episode", self._after_initializing)
        return source

    def _after_initializing(self, physics: Any, random_state: Any) -> None:
        keep_model_parameters(physics.model.ptr, self._parameters)

    def _after_compile(self, physics: Any, random_state: Any) -> None:
        for name, value in self._parameters.items():
            set_model_parameter(physics.model.ptr, name, value)
        if not self._has_cameras:
            self._exits.close()
            self._exits.enter_context(without_new_context(self._environment._physics))

    def check_physics_parameter(self, name: str, least: float) -> None:
        check_model_parameter(self._environment.physics.model.ptr, name, least)

    def set_physics_parameter(self, name: str, value: float) -> None:
        self._parameters[name] = value

    def _on_reseed(self, seed: int) -> None:
        # A maze has a generator of its own that cannot be reseeded, so the task is built again.
        self._next_seed = None if seed == self._unused_seed else seed  # type: ignore[assignment]

    def _reset_source(self) -> TimeStep:
        if self._next_seed is not None:
            self._environment.physics.free()
            self._environment = self._new_source(self._next_seed)
        self._unused_seed = self._next_seed = None
        with self._global.in_place(), self._exits:
            return super()._reset_source()

    def _step_source(self, action: ValueTree) -> TimeStep:
        with self._global.in_place():
            timestep = super()._step_source(action)
            self._answered()
        return timestep
