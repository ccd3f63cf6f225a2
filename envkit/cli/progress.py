"""Shows how far a run has come, if standard error is a terminal."""

from __future__ import annotations

from typing import Any

import tqdm

from envkit._types import ValueTree


class Progress:
    """An observer for `EnvironmentLoop`, which counts its steps and shows its episodes."""

    def __init__(self, episodes: int) -> None:
        self.steps = 0
        self.bar = tqdm.tqdm(
            total=episodes, unit=" episodes", leave=False, disable=None, miniters=0
        )

    def observe_first(self, environment: Any, timestep: Any) -> None:
        pass

    def observe(self, environment: Any, timestep: Any, action: ValueTree) -> None:
        self.advance(1, int(timestep.last()))

    def get_metrics(self) -> dict[str, Any]:
        return {}

    def advance(self, steps: int, episodes: int) -> None:
        self.steps += steps
        self.bar.set_postfix_str(f"{self.steps} steps", refresh=False)
        self.bar.update(episodes)
