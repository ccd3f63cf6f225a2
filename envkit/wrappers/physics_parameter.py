"""A physics parameter that changes between episodes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, get_args

import dm_env
import numpy as np

from envkit._arguments import one_of, real_number, whole_number
from envkit._types import Schedule, TimeStep
from envkit.bridges.parameters import check_source_parameter, set_source_parameter, source_has
from envkit.core.bridge import Bridge, SetsParameters
from envkit.core.episode import EpisodeWrapper
from envkit.core.stack import find_layer, layers
from envkit.errors import UnsupportedError
from envkit.specs.copying import OwnFunction

_SCHEDULES = get_args(Schedule)


class _Schedule:
    def __init__(self, kind: str, low: float, high: float, start: float, std: float) -> None:
        self._kind, self._low, self._high, self._start, self._std = kind, low, high, start, std
        self.restart()

    def restart(self) -> None:
        self._value: float | None = None
        self._direction = -1 if self._kind.endswith("down") else 1

    def advance(self, random: np.random.Generator) -> float:
        self._value = min(max(self._proposal(random), self._low), self._high)
        return self._value

    def _proposal(self, random: np.random.Generator) -> float:
        if self._kind == "uniform":
            return random.uniform(self._low, self._high)
        if self._value is None or self._kind == "constant":
            return self._start
        change = self._std * random.standard_normal()
        if self._kind == "random_walk":
            return self._value + change
        if self._value == (self._high if self._direction > 0 else self._low):
            if self._kind.startswith("cyclic"):
                return self._start
            if self._kind == "saw_wave":
                self._direction *= -1
        return self._value + self._direction * abs(change)


class PhysicsParameterWrapper(EpisodeWrapper):
    """Sets a physics parameter before each episode, by a schedule, within [minimum, maximum].

    The value is also in the info, as `parameters[name]`.

    A parameter is one of these:

    - `pole_length`, `thigh_length`, `shin_length` or `contact_friction`, in its control domain. The
      model is compiled again, so positions and inertias follow. The pole's mass is a tenth of its
      length, and the friction is the floor's too.
    - A field of any MuJoCo model, or one element of it, such as `geom.floor.friction.0` or
      `opt.gravity.2`. Inertia follows a mass, and bounds and inertia follow a geom's size.
    - An attribute of Gymnasium's classic-control tasks or LunarLander, such as `LINK_MASS_1`, with
      what is derived from it. Only this environment changes.
    - A function, which is called before the reset. Its effect is not checked.

    A name is refused unless envkit knows that it takes effect. So is a range that would take values
    beyond their specs, the size of a geom that shares a moving body with others, and a name that a
    layer inside already sets. A contact takes the greater of two frictions, so one below that of a
    geom which it may touch is refused too.

    If a dm_control task's reset sets the field, envkit sets it again before the first observation.
    If another source's reset does, `reset` raises `UnsupportedError`.

    The schedule `"uniform"` draws each value anew, and `"constant"` stays at `start`. The others
    move by Gaussian steps: `"random_walk"` either way, and the rest one way at a time. A drift
    stops at the end of the range.

    Specs: unchanged.

    >>> import envkit
    >>> env = PhysicsParameterWrapper(envkit.load("gym:Pendulum-v1"), "g", 5, 6, seed=0)
    >>> env.reset().first(), 5 <= env.unwrapped.g <= 6
    (True, True)

    Args:
        environment: The environment to wrap.
        parameter: An attribute of one of Gymnasium's own tasks, such as `g`; a MuJoCo field, such
            as `body.torso.mass`; one that the suite names, such as `pole_length`; or for anything
            else, a function of (environment, value).
        minimum: The least value.
        maximum: The greatest value.
        schedule: `"uniform"`, `"constant"`, `"random_walk"`, `"drift_up"`, `"drift_down"`,
            `"cyclic_up"`, `"cyclic_down"` (which go back to `start` from the end of the range)
            or `"saw_wave"` (which turns round there).
        start: The first value. By default, the end that the schedule leaves, or the middle.
        std: The deviation of each change. By default, a tenth of the range.
        period: The episodes between changes.
        seed: Fixes the values.
    """

    _keeps_values = True
    _unsaved = {"_parameter", "_name"}

    def __init__(
        self,
        environment: dm_env.Environment,
        parameter: str | Callable[[Any, float], Any],
        minimum: float,
        maximum: float,
        schedule: Schedule = "uniform",
        *,
        start: float | None = None,
        std: float | None = None,
        period: int = 1,
        seed: int | None = None,
    ) -> None:
        super().__init__(environment)
        low = real_number(self, "minimum", minimum)
        high = real_number(self, "maximum", maximum, low)
        one_of(self, "schedule", schedule, _SCHEDULES)
        if start is None:
            ends = {"up": low, "wave": low, "down": high}
            start = ends.get(schedule.rpartition("_")[2], (low + high) / 2)
        self._schedule = _Schedule(
            schedule,
            low,
            high,
            real_number(self, "start", start, low, high),
            real_number(self, "std", (high - low) / 10 if std is None else std, 0),
        )
        self._period = whole_number(self, "period", period)
        self._parameter = OwnFunction(parameter) if callable(parameter) else str(parameter)
        self._name = getattr(parameter, "__name__", str(parameter))
        self._value: float | None = None
        if not callable(parameter):
            for layer in layers(self._environment):
                if isinstance(layer, PhysicsParameterWrapper) and layer._overlaps(self._name):
                    raise ValueError(
                        f"{type(self).__name__}: a layer inside sets {parameter!r} too, and would "
                        "overwrite this one's value. Keep one of the two."
                    )
            if (bridge := find_layer(self._environment, SetsParameters)) is not None:
                bridge.check_physics_parameter(self._name, low)
            else:
                check_source_parameter(self._source(), self._name, low, high)
        self._on_reseed(seed)

    def get_info(self) -> dict[str, Any]:
        info = super().get_info()
        return {**info, "parameters": {**info.get("parameters", {}), self._name: self._value}}

    def _called_functions(self) -> list[Any]:
        return [self._parameter] * callable(self._parameter)

    def _overlaps(self, name: str) -> bool:
        """A whole field, such as `geom.floor.friction`, includes each of its elements."""
        short, long = sorted((f"{self._name}.", f"{name}."), key=len)
        return not callable(self._parameter) and long.startswith(short)

    def _set(self, value: Any) -> None:
        if callable(self._parameter):
            self._parameter(self._environment, value)
        elif (bridge := find_layer(self._environment, SetsParameters)) is not None:
            bridge.set_physics_parameter(self._parameter, value)
        else:
            set_source_parameter(self._source(), self._parameter, value)

    def _source(self) -> Any:
        bottom = find_layer(self._environment, Bridge)
        source = layers(self)[-1] if bottom is None else bottom.environment
        return getattr(source, "unwrapped", source)

    def _is_in_force(self, value: Any) -> bool:
        """A function, or a bridge that sets parameters, answers for that itself."""
        if callable(self._parameter) or find_layer(self._environment, SetsParameters) is not None:
            return True
        return source_has(self._source(), self._parameter, value)

    def _on_reseed(self, seed: int | None) -> None:
        self._random = self._generator(seed)
        self._schedule.restart()
        self._episodes = 0

    def _reset_source(self) -> TimeStep:
        if self._episodes % self._period == 0:
            self._value = self._schedule.advance(self._random)
        self._episodes += 1
        self._set(self._value)
        timestep = self._environment.reset()
        # To set it again would leave the first observation, and all else that the reset derived.
        if not self._is_in_force(self._value):
            raise UnsupportedError(
                f"{type(self).__name__}: the task's or an inner layer's reset overwrites "
                f"{self._name!r}. Vary what the reset takes it from."
            )
        return timestep
