"""Saves and restores an `rl_environment.Environment`: its position, and its draws of chance."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

from envkit._extras import require
from envkit.errors import UnsupportedError

_MODULE = "open_spiel.python.rl_environment"


class _Position:
    """A state: as a clone, which is quick, and once pickled, as the moves that led to it."""

    def __init__(self, state: Any) -> None:
        self._state = state

    def __reduce__(self) -> Any:
        state = self._state
        return _Position, (state if isinstance(state, (list, str)) else _written(state),)

    def state_in(self, game: Any) -> Any:
        state = self._state
        if isinstance(state, list):
            return _played(game, state)
        return game.deserialize_state(state) if isinstance(state, str) else state.clone()


def _written(state: Any) -> list[int] | str:
    """Some games' own text leaves things out, so it serves only where the moves do not."""
    game = state.get_game()
    if _is_same(_played(game, state.history()), state):
        return state.history()
    with contextlib.suppress(RuntimeError):  # Which `SpielError` is.
        if _is_same(game.deserialize_state(state.serialize()), state):
            return state.serialize()
    raise UnsupportedError(
        f"A snapshot of {game} cannot be pickled: its position was set up by hand, and the game "
        "cannot write that. Restore it in this process."
    )


def _is_same(twin: Any, state: Any) -> bool:
    return twin is not None and (str(twin), twin.serialize()) == (str(state), state.serialize())


def _played(game: Any, moves: list[int]) -> Any:
    """The state after these moves and outcomes of chance, or None if one is illegal."""
    state = game.new_initial_state()
    for move in moves:
        if move not in state.legal_actions():
            return None
        state.apply_action(move)
    return state


class SavedGame(NamedTuple):
    position: _Position | None
    should_reset: bool
    generator: Any


def has_own_generator(game: Any) -> bool:
    """Whether the game draws in C++, where no seed or snapshot reaches."""
    return bool(game.get_type().chance_mode.name == "SAMPLED_STOCHASTIC")


def _refuse_inexact(owner: object, source: Any) -> None:
    stock = require(_MODULE, "openspiel")
    if type(source) is not stock.Environment:
        reason = f"{type(source).__name__} may have state of its own. Give it snapshot and restore."
    elif has_own_generator(source.game):
        reason = (
            f"{source.name} keeps its generator to itself. "
            "Load it again with the same seed, and replay the moves."
        )
    elif type(source._chance_event_sampler) is not stock.ChanceEventSampler:
        reason = "its chance_event_sampler may have state of its own. Use OpenSpiel's default one."
    else:
        return
    raise UnsupportedError(f"{type(owner).__name__} cannot snapshot: {reason}")


def save_game(owner: object, source: Any) -> SavedGame:
    _refuse_inexact(owner, source)
    state = source.get_state
    return SavedGame(
        None if state is None else _Position(state.clone()),
        source._should_reset,
        source._chance_event_sampler._rng.get_state(),
    )


def load_game(owner: object, source: Any, saved: SavedGame) -> None:
    _refuse_inexact(owner, source)
    # `set_state` would refuse a state of another instance of the same game.
    source._state = saved.position and saved.position.state_in(source.game)
    source._should_reset = saved.should_reset
    source._chance_event_sampler._rng.set_state(saved.generator)
