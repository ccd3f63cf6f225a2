"""Applies ordinary wrappers to a whole batch, through the objects that hold their logic."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import dm_env
import numpy as np
from dm_env import TimeStep

from envkit.batch.base import FIRST, LAST, BatchEnvironment, SplitBatch
from envkit.batch.rows import Rows
from envkit.errors import UnsupportedError
from envkit.specs.environment import EnvironmentSpec, make_environment_spec
from envkit.wrappers.base import layers
from envkit.wrappers.episodes import StepLimitWrapper
from envkit.wrappers.frame_stacking import FrameStacker, FrameStackingWrapper
from envkit.wrappers.transforming import TransformWrapper, has_stock_hooks


class _Layer(SplitBatch):
    """Forwards to the batch inside. `model` is the ordinary wrapper, built on specs alone."""

    def __init__(self, inner: BatchEnvironment, model: Any) -> None:
        self._inner, self._model = inner, model
        super().__init__(make_environment_spec(model), inner.size)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self._inner, name)

    def __repr__(self) -> str:
        return f"{self._label()}({self._inner!r})"

    def _label(self) -> str:
        return type(self._model).__name__

    def _reset(self, members: Any) -> Any:
        return self._inner.reset(members).observation

    def _send(self, actions: Any, restart: Any) -> None:
        self._inner._require_idle("send")
        self._inner._submit(actions, restart | self._inner._ended)

    def _infos(self, members: Any) -> list[dict[str, Any]]:
        return self._inner.get_info(members)

    def _access(self, members: Any, name: str, arguments: Any) -> list[Any]:
        self._inner._require_idle("call")
        return self._inner._access(members, name, arguments)

    def _render(self, members: Any) -> list[Any]:
        return self._inner.render(members)

    def _can_render(self) -> bool:
        return self._inner._can_render()

    def _reseed(self, seed: int) -> None:
        self._inner.reseed(seed)

    def _get_state(self) -> Any:
        return self._inner.snapshot(), copy.deepcopy(self._state)

    def _set_state(self, state: Any) -> None:
        self._inner.restore(state[0])
        self._state = copy.deepcopy(state[1])

    def _close(self) -> None:
        self._inner.close()

    _state: Any = None


class _Transformed(_Layer):
    def _reset(self, members: Any) -> Any:
        return self._observe(super()._reset(members), len(members))

    def _send(self, actions: Any, restart: Any) -> None:
        inner = self._inner
        restart = restart | inner._ended
        actions = self._on_rows("action", self._actions, inner._actions, actions, restart)
        super()._send(actions, restart)

    def _receive(self, actions: Any, restart: Any) -> TimeStep:
        inner = self._inner
        step_type, reward, discount, observation = inner.receive()
        first = step_type == FIRST
        return TimeStep(
            step_type,
            self._on_rows("reward", inner._rewards, self._rewards, reward, first),
            self._on_rows("discount", inner._discounts, self._discounts, discount, first),
            self._observe(observation, self._size),
        )

    def _observe(self, observation: Any, count: int) -> Any:
        apply = self._model._observation
        if apply is None:
            return observation
        return self._named("observation", apply, observation, (count,))

    def _on_rows(self, field: str, source: Rows, target: Rows, value: Any, skipped: Any) -> Any:
        """Transforms the rows that hold a value. The function never sees a placeholder."""
        function = getattr(self._model, f"_{field}")
        if function is None:
            return value
        count = self._size - int(np.count_nonzero(skipped))
        if count == self._size:
            return self._named(field, function, value, (count,))
        if not count:
            return target.blank(self._size)
        kept = ~skipped
        return target.spread(self._named(field, function, source.take(value, kept), (count,)), kept)


class _Stacked(_Layer):
    def __init__(self, inner: BatchEnvironment, model: Any) -> None:
        super().__init__(inner, model)
        self._state = model._stackers
        # Gives every stacker its rows, so that any member can be the first to be reset.
        self._stack(inner._observations.blank(self._size), self._ended)

    def _stack(self, observation: Any, first: Any) -> Any:
        pairs = zip(self._state, self._inner._observations.flatten(observation), strict=True)
        return self._observations.unflatten([stacker.step(leaf, first) for stacker, leaf in pairs])

    def _reset(self, members: Any) -> Any:
        frames = self._inner._observations.flatten(super()._reset(members))
        stacks = []
        for stacker, frame in zip(self._state, frames, strict=True):
            # A second stacker begins these rows, since a step would age all the others.
            fresh: FrameStacker = copy.copy(stacker)
            fresh.reset()
            stacks.append(fresh.step(frame, np.ones(len(members), bool)))
            stacker._frames[members] = fresh._frames
        return self._observations.unflatten(stacks)

    def _receive(self, actions: Any, restart: Any) -> TimeStep:
        timestep = self._inner.receive()
        return TimeStep(*timestep[:3], self._stack(timestep[3], timestep[0] == FIRST))


class _Limited(_Layer):
    def __init__(self, inner: BatchEnvironment, model: Any) -> None:
        super().__init__(inner, model)
        self._state = model._counter
        self._state.step(self._ended)

    def _reset(self, members: Any) -> Any:
        self._state.steps[members] = 0
        return super()._reset(members)

    def _receive(self, actions: Any, restart: Any) -> TimeStep:
        timestep = self._inner.receive()
        timestep.step_type[self._state.step(timestep.step_type == FIRST)] = LAST
        return timestep


_LAYERS: dict[type, type[_Layer]] = {
    TransformWrapper: _Transformed,
    FrameStackingWrapper: _Stacked,
    StepLimitWrapper: _Limited,
}


class _SpecsOnly(dm_env.Environment):
    """What a wrapper is built on, so that it works out its specs and checks its arguments."""

    def __init__(self, spec: EnvironmentSpec) -> None:
        self._spec = spec

    def observation_spec(self) -> Any:
        return self._spec.observations

    def action_spec(self) -> Any:
        return self._spec.actions

    def reward_spec(self) -> Any:
        return self._spec.rewards

    def discount_spec(self) -> Any:
        return self._spec.discounts

    def reset(self) -> TimeStep:
        raise UnsupportedError("A wrapper of a batch cannot step by itself. Put it on the members.")

    def step(self, action: Any) -> TimeStep:
        return self.reset()


def _layer_for(kind: type) -> type[_Layer]:
    for base, layer in _LAYERS.items():
        if has_stock_hooks(kind, base, "reset", "step"):
            return layer
    raise UnsupportedError(
        f"{kind.__name__} cannot wrap a whole batch: only stateless transforms, frame stacking and "
        f"step limits can. Put it on the members: batch.make(..., wrappers=[{kind.__name__}])."
    )


def wrap(
    batch: BatchEnvironment, wrapper: Callable[..., Any], args: Any, kwargs: Any
) -> BatchEnvironment:
    if isinstance(wrapper, type):
        _layer_for(wrapper)  # Before it is built, which might open files.
    bottom = _SpecsOnly(make_environment_spec(batch))
    *models, found = layers(wrapper(bottom, *args, **kwargs))
    if found is not bottom:
        raise TypeError(
            f"wrap: {wrapper!r} must return wrappers around the environment that it is given, "
            f"got {type(found).__name__}."
        )
    for model in reversed(models):
        batch = _layer_for(type(model))(batch, model)
    return batch
