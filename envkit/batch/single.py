"""A batch of one as a plain dm_env."""

from __future__ import annotations

from typing import Any

import dm_env
from dm_env import StepType, TimeStep

from envkit.batch.base import BatchEnvironment
from envkit.wrappers.base import EnvironmentWrapper
from envkit.wrappers.bridge import DmEnvWrapper


class OnlyMember(EnvironmentWrapper):
    """Adds the batch axis to actions, and takes it off timesteps."""

    def reset(self) -> TimeStep:
        return self._row(self._environment.reset())

    def step(self, action: Any) -> TimeStep:
        rows = self._environment._actions
        return self._row(self._environment.step(rows.unflatten(rows.stack([action]))))

    def _row(self, timestep: TimeStep) -> TimeStep:
        batch = self._environment
        fields = (batch._rewards, batch._discounts, batch._observations)
        values = (rows.take(value, 0) for rows, value in zip(fields, timestep[1:], strict=True))
        return TimeStep(StepType(timestep.step_type[0]), *values)

    def get_info(self) -> dict[str, Any]:
        return self._environment.get_info()[0]

    @property
    def render_mode(self) -> str | None:
        return "rgb_array" if self._environment._can_render() else None

    def render(self) -> Any:
        return self._environment.render()[0]

    # The batch is no dm_env, and must not be taken for one through the attributes it forwards.
    _is_batch = False


def as_environment(batch: BatchEnvironment) -> dm_env.Environment:
    if batch.size != 1:
        raise ValueError(
            f"as_environment: only a batch of one is a plain environment, and this has "
            f"{batch.size} members. Make it with size 1."
        )
    return DmEnvWrapper(OnlyMember(batch))
