"""OpenSpiel's games as the suite `openspiel`."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from dm_env import StepType

from envkit._arguments import one_of
from envkit._extras import require
from envkit._types import TimeStep
from envkit.bridges.players.open_spiel import NOBODY, GameBridge
from envkit.errors import UnsupportedError
from envkit.suites.arguments import refuse_unknown
from envkit.suites.suite import Suite, unknown_task


class GameWrapper(GameBridge):
    """A game that refuses an illegal move, or with `"lose"`, ends at one."""

    def __init__(
        self, environment: Any, illegal_actions: Literal["error", "lose"] = "error"
    ) -> None:
        super().__init__(environment)
        self._refuses = illegal_actions == "error"
        self._forfeited = False

    @property
    def current_player(self) -> int:
        """Whose turn it is. It is negative when the game is over."""
        return NOBODY if self._forfeited else super().current_player

    def get_info(self) -> dict[str, Any]:
        return {**super().get_info(), "illegal_action": self._forfeited}

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        self._forfeited = False
        return timestep

    def _on_illegal(self, move: int, legal: list[int]) -> TimeStep:
        if self._refuses:
            return super()._on_illegal(move, legal)
        rewards = np.zeros(self.num_players)
        rewards[self.current_player] = self._environment.game.min_utility()
        self._answered()
        self._forfeited = True
        views = self._views(self._environment.get_time_step(), True)
        return TimeStep(StepType.LAST, rewards, np.zeros(self.num_players), views)


def _types() -> dict[str, Any]:
    return {kind.short_name: kind for kind in require("pyspiel", "openspiel").registered_games()}


def _is_playable(kind: Any) -> bool:
    has_tensor = kind.provides_information_state_tensor or kind.provides_observation_tensor
    has_numbered_moves = not getattr(kind, "action_structs_only", False)
    return has_tensor and has_numbered_moves and kind.dynamics.name != "MEAN_FIELD"


def _tasks() -> list[str]:
    return sorted(n for n, kind in _types().items() if _is_playable(kind) and kind.default_loadable)


def _load(
    task: str,
    seed: int | None,
    illegal_actions: Literal["error", "lose"] = "error",
    **arguments: Any,
) -> GameWrapper:
    pyspiel, name = require("pyspiel", "openspiel"), f"openspiel:{task}"
    one_of(name, "illegal_actions", illegal_actions, ("error", "lose"))
    kind = _types().get(task.partition("(")[0])
    if kind is None:
        raise unknown_task("openspiel", task, _tasks())
    parameters = kind.parameter_specification
    refuse_unknown(name, arguments, [*parameters, "illegal_actions"])
    has_own_generator = kind.chance_mode.name == "SAMPLED_STOCHASTIC"
    keys = [key for key in ("seed", "rng_seed") if key in parameters and has_own_generator]
    # Such a game's default seed is a constant.
    drawn = dict.fromkeys(keys, int(np.random.default_rng().integers(2**31)))
    if seed is not None:
        arguments = dict.fromkeys(keys, seed % 2**31) | arguments
    try:
        written = pyspiel.game_parameters_from_string(task)
        del written["name"]
        game = pyspiel.load_game(kind.short_name, drawn | written | arguments)
    except pyspiel.SpielError as error:
        raise ValueError(f"{name}: {error}") from None
    if not _is_playable(game.get_type()):
        raise UnsupportedError(
            f"{name} has no observation tensors or no numbered moves, or is a mean-field game."
        )
    if game.get_type().dynamics.name == "SIMULTANEOUS":
        game = pyspiel.convert_to_turn_based(game)
    source = require("open_spiel.python.rl_environment", "openspiel").Environment(game)
    source.seed(seed)
    try:
        return GameWrapper(source, illegal_actions)
    except pyspiel.SpielError as error:
        raise UnsupportedError(f"{name} cannot describe its observations: {error}") from None


def _examples(task: str) -> dict[str, Any]:
    return getattr(_types().get(task.partition("(")[0]), "parameter_specification", {})


SUITE = Suite(_load, _tasks, examples=_examples)
