"""Finds the action masks that environments give, and keeps actions to them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from dm_env.specs import BoundedArray

from envkit._types import LeafValue, SpecTree, ValueTree
from envkit.specs.bounds import bounds, is_integer
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.kinds import OneHotArray
from envkit.specs.structure import Constant, Path, Structure, children

# The name of an action that is illegal unless `legal_actions` marks it.
LEGAL_MOVE = "legal_move"
_NAMES = ("action_mask", "action_masks", "legal_actions", "legal_actions_mask")


def masks_in(value: Any, path: Path = (), depth: int = 6) -> Iterator[tuple[Path, LeafValue]]:
    """Each array under one of the usual names in an observation or an info, with its place."""
    for key, child in (children(value) or ()) if depth else ():
        if key not in _NAMES:
            yield from masks_in(child, (*path, key), depth - 1)
        elif isinstance(child, Mapping):
            yield from (((*path, name), np.asarray(part)) for name, part in child.items())
        elif isinstance(child, np.ndarray) and child.ndim and child.dtype != object:
            yield path, child.ravel()  # Chess has 4,672 moves, which are slow to join one by one.
        elif isinstance(child, (list, tuple)) or getattr(child, "shape", ()) != ():
            yield path, np.hstack([*map(np.ravel, child), []])


def is_mask(path: Path) -> bool:
    """Whether a leaf of an observation stands under one of the usual names."""
    return any(key in _NAMES for key in path)


def needs_masks(spec: SpecTree) -> bool:
    """Whether a random action of this spec may be an illegal move."""
    return any(leaf.name == LEGAL_MOVE for leaf in Structure(spec).leaves)


def _counts(leaf: Any) -> list[int]:
    """How many values each element of a discrete leaf has."""
    if isinstance(leaf, OneHotArray):
        return [leaf.num_values]
    if not (isinstance(leaf, BoundedArray) and is_integer(leaf)):
        return []
    low, high = (bound.ravel().tolist() for bound in bounds(leaf))
    return [most - least + 1 for least, most in zip(low, high, strict=True)]


def keep_to_masks(
    spec: SpecTree,
    action: ValueTree,
    masks: Iterable[tuple[Path, LeafValue]],
    rng: np.random.Generator,
    player: Any = None,
) -> ValueTree:
    """`action`, with a random legal move for each one that a mask rules out.

    Args:
        spec: The action's.
        action: A valid one.
        masks: From `masks_in`. A leaf takes one of its size: that under its own key or under
            `player`, or else the first that allows anything.
        rng: Is drawn from only for an illegal move.
        player: Whose turn it is.
    """
    masks = [(path, mask) for path, mask in masks if mask.any() and np.isin(mask, (0, 1)).all()]
    if not masks:
        return action
    structure = Structure(spec)
    leaves = structure.flatten(action)
    for index, (path, leaf) in enumerate(structure.items()):
        counts, keys = _counts(leaf), {*path} if len(leaves) > 1 else {player}
        fitting = [(place, mask) for place, mask in masks if mask.size == sum(counts)]
        own = [mask for place, mask in fitting if keys & {*place}]
        if found := own or [mask for place, mask in fitting if len(leaves) == 1 or not place]:
            leaves[index] = _legal(
                leaf, leaves[index], np.split(found[0], np.cumsum(counts)[:-1]), rng
            )
    return structure.unflatten(leaves)


class LegalMoves(Constant):
    """Keeps random actions to an observation's masks, in a game that has illegal moves."""

    def __init__(self, spec: SpecTree) -> None:
        self._spec = spec if needs_masks(spec) else None

    def keep(
        self, action: ValueTree, observation: ValueTree, rng: np.random.Generator
    ) -> ValueTree:
        if self._spec is None:
            return action
        return keep_to_masks(self._spec, action, masks_in(observation), rng)


def keep_rows_to_masks(
    spec: EnvironmentSpec, actions: ValueTree, observations: ValueTree, rng: np.random.Generator
) -> ValueTree:
    """`keep_to_masks` for each row of a batch, by the masks in that row's observation."""
    moves, seen = Structure(spec.actions), Structure(spec.observations)
    columns, shown = [np.array(leaf) for leaf in moves.flatten(actions)], seen.flatten(observations)
    for row in range(len(columns[0])):
        action = moves.unflatten([column[row] for column in columns])
        masks = masks_in(seen.unflatten([leaf[row] for leaf in shown]))
        legal = moves.flatten(keep_to_masks(spec.actions, action, masks, rng))
        for column, value in zip(columns, legal, strict=True):
            column[row] = value
    return moves.unflatten(columns)


def _legal(
    leaf: Any, value: LeafValue, masks: list[LeafValue], rng: np.random.Generator
) -> LeafValue:
    is_one_hot = isinstance(leaf, OneHotArray)
    low = 0 if is_one_hot else bounds(leaf)[0]
    moves = [np.argmax(value)] if is_one_hot else np.ravel(value - low).tolist()
    moves = [
        move if mask[move] or not mask.any() else rng.choice(np.flatnonzero(mask))
        for move, mask in zip(moves, masks, strict=True)
    ]
    if is_one_hot:
        return (np.arange(leaf.num_values) == moves[0]).astype(leaf.dtype)
    return (np.reshape(moves, leaf.shape) + low).astype(leaf.dtype)[()]
