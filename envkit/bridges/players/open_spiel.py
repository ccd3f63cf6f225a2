"""Turn-based OpenSpiel games, as Acme presents them."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np
from dm_env import StepType
from dm_env.specs import Array, BoundedArray, DiscreteArray

from envkit._extras import require
from envkit._types import TimeStep, ValueTree
from envkit.bridges.saving.open_spiel_state import has_own_generator, load_game, save_game
from envkit.core.acme import AcmeSubclassing
from envkit.core.bridge import Bridge
from envkit.core.record import record_of
from envkit.errors import SpecError, UnsupportedError
from envkit.specs.conversions.serialization import register_namedtuple
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.masks import LEGAL_MOVE
from envkit.specs.moves import one_move

NOBODY = -4  # OpenSpiel's player of a finished game.
_CELL = (8, 14)  # The width and height of a character in a rendering.


class OLT(NamedTuple):
    """One player's view of a turn-based game.

    `observation` is what the player sees, `legal_actions` is a 0/1 mask of its moves, and
    `terminal` is 1 at the end.
    """

    observation: Any
    legal_actions: Any
    terminal: Any


register_namedtuple(OLT)


def illegal_move(owner: object, move: int, player: int, legal: list[int]) -> SpecError:
    return SpecError(
        f"{move} is not legal for player {player}",
        f"Choose one that legal_actions marks: {legal!s:.80}.",
    ).within(owner, "action")


class GameBridge(Bridge):
    """An `rl_environment.Environment`, with specs that describe all players together."""

    _unsaved = {"_move_spec"}

    def __init__(self, environment: Any) -> None:
        if not getattr(environment, "is_turn_based", False):
            raise TypeError(
                f"{type(self).__name__}: expected an rl_environment.Environment of a turn-based "
                "game. For simultaneous moves, use envkit.load('openspiel:GAME')."
            )
        super().__init__(environment)

    @property
    def num_players(self) -> int:
        return self._environment.num_players

    @property
    def current_player(self) -> int:
        """Whose turn it is. It is negative when the game is over."""
        state = self._environment.get_state
        if state is None:
            raise RuntimeError(f"{type(self).__name__}: no game has begun. Call reset first.")
        return state.current_player()

    def get_info(self) -> dict[str, Any]:
        return (
            {} if self._environment.get_state is None else {"current_player": self.current_player}
        )

    def render(self, height: int = 240, width: int = 320) -> Any:
        """The game's own text for the whole state, hidden cards included, as an RGB frame.

        The frame has `height` by `width` pixels.
        """
        rows = str(self._environment.get_state or "").splitlines() or [""]
        columns = max(map(len, rows))
        scale = max((columns + 2) * _CELL[0] / width, (len(rows) + 2) * _CELL[1] / height)
        size = round(width * scale), round(height * scale)
        image = require("PIL.Image", "openspiel").new("RGB", size, "white")
        draw = require("PIL.ImageDraw", "openspiel").Draw(image)
        for y, row in enumerate(rows, 1):
            for x, character in enumerate(row, 1):
                draw.text((x * _CELL[0], y * _CELL[1]), character, "black")
        return np.array(image.resize((width, height)))

    def close(self) -> None:
        """A game holds nothing but memory."""

    def _source_specs(self) -> EnvironmentSpec:
        source, players = self._environment, self.num_players
        self._num_actions = count = source.game.num_distinct_actions()
        self._move_spec = DiscreteArray(count, np.int32, LEGAL_MOVE)
        view = OLT(
            Array(tuple(source.observation_spec()["info_state"]), np.float32),
            Array((count,), np.float32),
            Array((1,), np.float32),
        )
        return EnvironmentSpec(
            [view] * players,
            self._move_spec,
            Array((players,), np.float64, "reward"),
            BoundedArray((players,), np.float64, 0, 1, "discount"),
        )

    def _on_reseed(self, seed: int) -> None:
        if has_own_generator(self._environment.game):
            raise UnsupportedError(
                f"{self._environment.name} keeps its generator to itself, and cannot be reseeded. "
                "Load it again with the seed."
            )
        self._environment.seed(seed)

    def _task(self) -> Any:
        source = self._environment
        game = re.sub(r"\b(rng_)?seed=-?\d+", "", str(source.game))
        return [game, getattr(source, "use_observation", None)]

    def _save_inside(self) -> Any:
        if hasattr(self._environment, "snapshot"):
            return super()._save_inside()
        return save_game(self, self._environment)

    def _load_inside(self, state: Any) -> None:
        if hasattr(self._environment, "snapshot"):
            super()._load_inside(state)
        else:
            load_game(self, self._environment, state)

    def _reset_source(self) -> TimeStep:
        return TimeStep(
            StepType.FIRST, None, None, self._convert_observation(self._environment.reset())
        )

    def _step_source(self, action: ValueTree) -> TimeStep:
        move = int(self._read_action(one_move(self._move_spec, action), ()))
        legal = self._environment.get_state.legal_actions()
        if move not in legal:
            return self._on_illegal(move, legal)
        result = self._environment.step([move])
        self._answered()
        return TimeStep(
            StepType.LAST if result.last() else StepType.MID,
            np.array(result.rewards, np.float64),
            np.array(result.discounts, np.float64),
            self._convert_observation(result),
        )

    def _on_illegal(self, move: int, legal: list[int]) -> TimeStep:
        raise illegal_move(self, move, self.current_player, legal)

    def _convert_observation(self, open_spiel_timestep: Any) -> list[OLT]:
        return self._views(open_spiel_timestep, open_spiel_timestep.last())

    def _views(self, result: Any, is_over: bool) -> list[OLT]:
        views = []
        for player in range(self.num_players):
            mask = np.zeros(self._num_actions, np.float32)
            mask[result.observations["legal_actions"][player]] = not is_over
            views.append(OLT(result.observations["info_state"][player], mask, [is_over]))
        return self._read_observation(views, ())


class OpenSpielWrapper(AcmeSubclassing, GameBridge, init_is_optional=True):
    """Acme's wrapper of an `rl_environment.Environment`, whose specs describe one player.

    The observation is a list with an `OLT` for each player, rewards and discounts have an entry
    for each, and the action is a list of one move. So, alone in envkit, this class's values do
    not match its specs. Those of `envkit.load("openspiel:GAME")` do.

    `SinglePrecisionWrapper` and `OpenSpielEnvironmentLoop` work on top of it. For other wrappers,
    use `load`. As in Acme, a subclass may use or replace `_convert_observation`.

    Needs the `openspiel` extra.

    Specs: one player's.

    >>> from open_spiel.python import rl_environment
    >>> env = OpenSpielWrapper(rl_environment.Environment("tic_tac_toe"))
    >>> _ = env.reset()
    >>> int(env.step([4]).observation[1].legal_actions.sum())
    8
    """

    def __init__(self, environment: Any) -> None:
        super().__init__(environment)
        game = environment.game
        record_of(self).value_specs = self._specs._replace(actions=[self._specs.actions])
        self._set_specs(
            observations=self._specs.observations[0],
            rewards=BoundedArray((), np.float32, game.min_utility(), game.max_utility()),
            discounts=BoundedArray((), np.float32, 0, 1),
        )
