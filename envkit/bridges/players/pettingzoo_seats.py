"""The spaces of a turn-based PettingZoo game, as one view for each player and one move for all."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray, DiscreteArray

from envkit._types import LeafValue, SpecTree, ValueTree
from envkit.bridges.players.open_spiel import OLT
from envkit.errors import SpecError, blaming
from envkit.specs.bounds import is_integer, nearest
from envkit.specs.comparison import diff
from envkit.specs.conversions.from_spaces import codec
from envkit.specs.masks import LEGAL_MOVE
from envkit.specs.reading import Reader
from envkit.specs.structure import Constant

_MASK = "action_mask"


def _moves(spec: SpecTree) -> range:
    """The values of an action that is one whole number. Any other has none."""
    if isinstance(spec, BoundedArray) and is_integer(spec) and not spec.shape:
        return range(int(spec.minimum), int(spec.maximum) + 1)
    return range(0)


class Seat(Constant):
    """One player's spaces. Where its moves are numbered, its mask leaves its observation."""

    def __init__(self, owner: object, index: int, observations: Any, actions: Any) -> None:
        self._owner, self._index = type(owner).__name__, index
        with blaming(owner, "action"):
            self.mover = codec(actions, "action")
        with blaming(owner, "observation"):
            self._observer = codec(observations, "observation", (index,))
        self.moves, spec = _moves(self.mover.spec), self._observer.spec
        self._has_mask = bool(self.moves) and isinstance(spec, Mapping) and _MASK in spec
        self._is_pair = self._has_mask and spec.keys() == {"observation", _MASK}
        self.spec = self._without_mask(spec)
        self.blank = nearest(self.spec)
        self._read = Reader(self.spec, owner, "observation", copy=True).read

    def view_spec(self, moves: range) -> OLT:
        return OLT(self.spec, Array((len(moves),), np.float32), Array((1,), np.float32))

    def observation(self, seen: Any) -> ValueTree:
        """A copy of what the game shows, without the mask."""
        try:
            return self._read(self._without_mask(self._observer.encode(seen)), ())
        except SpecError as error:
            error.path = (self._index, "observation", *error.path)
            raise

    def mask(self, seen: Any, info: Any, moves: range) -> LeafValue:
        """1 for each legal one of the game's `moves`. With no mask, all of its own are legal."""
        found = [part.get(_MASK) for part in (seen, info) if isinstance(part, Mapping)]
        given = next((np.asarray(item) for item in found if item is not None), None)
        mask, count = np.zeros(len(moves), np.float32), len(self.moves)
        if count and given is not None and given.shape != (count,):
            raise SpecError(
                f"expected an {_MASK} of shape {(count,)}, got {given.shape}",
                "Give a 0 or 1 for each action.",
                (self._index, "legal_actions"),
            ).within(self._owner, "observation")
        if count:
            start = self.moves.start - moves.start
            mask[start : start + count] = 1 if given is None else given != 0
        return mask

    def _without_mask(self, value: Any) -> Any:
        if not (self._has_mask and isinstance(value, Mapping)):
            return value
        rest = {key: item for key, item in value.items() if key != _MASK}
        return rest.get("observation", rest) if self._is_pair else rest


def shared_action(seats: Mapping[Any, Seat]) -> tuple[SpecTree, range]:
    """The one action spec of all players, and its moves if they are numbered."""
    if all(seat.moves for seat in seats.values()):
        low = min(seat.moves.start for seat in seats.values())
        moves = range(low, max(seat.moves.stop for seat in seats.values()))
        if low == 0:
            return DiscreteArray(len(moves), np.int32, LEGAL_MOVE), moves
        return BoundedArray((), np.int32, low, moves[-1], LEGAL_MOVE), moves
    (first, seat), *others = seats.items()
    for agent, other in others:
        if differences := diff(seat.mover.spec, other.mover.spec):
            raise SpecError(
                f"{first} and {agent} have different spaces ({differences[0]}), and a turn-based "
                "game has one action spec",
                "Give them the same space, or use the game's parallel form.",
            )
    return seat.mover.spec, range(0)
