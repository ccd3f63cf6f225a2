"""A batch of one as a plain dm_env."""

from __future__ import annotations

from typing import Any

from dm_env import StepType

from envkit._types import TimeStep, ValueTree
from envkit.batch.base import BatchEnvironment
from envkit.bridges.plain import DmEnvWrapper
from envkit.core.wrapper import EnvironmentWrapper


class OnlyMember(EnvironmentWrapper):
    """Adds the batch axis to actions, and takes it off timesteps."""

    _keeps_values = True

    def reset(self) -> TimeStep:
        return self._row(self._environment.reset())

    def step(self, action: ValueTree) -> TimeStep:
        rows = self._environment._field_rows.actions
        return self._row(self._environment.step(rows.unflatten(rows.stack([action]))))

    def _row(self, timestep: TimeStep) -> TimeStep:
        every = self._environment._field_rows
        fields = (every.rewards, every.discounts, every.observations)
        values = (rows.take(value, 0) for rows, value in zip(fields, timestep[1:], strict=True))
        return TimeStep(StepType(timestep.step_type[0]), *values)

    def get_info(self) -> dict[str, Any]:
        return self._environment.get_info()[0]

    @property
    def render_mode(self) -> str | None:
        return "rgb_array" if self._environment._can_render() else None

    def render(self) -> Any:
        return self._environment.render()[0]


def as_environment(batch: BatchEnvironment) -> EnvironmentWrapper:
    if batch.size != 1:
        raise ValueError(
            f"as_environment: only a batch of one is a plain environment, and this has "
            f"{batch.size} members. Make it with size 1."
        )
    return DmEnvWrapper(OnlyMember(batch))
