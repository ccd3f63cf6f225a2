"""Saves, restores and copies a Gymnasium environment, with its own wrappers around it."""

from __future__ import annotations

import copy
import functools
import types
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import dm_env

from envkit.bridges.saving import gym_mujoco
from envkit.bridges.saving.gym_mujoco import ENGINES, InexactError, PhysicsEngine, SavedEngine
from envkit.bridges.saving.object_state import (
    ATOMS,
    ObjectState,
    generator_state,
    load_objects,
    require_loadable,
    save_objects,
    set_generator,
)
from envkit.core.walking import walk
from envkit.errors import UnsupportedError

# How an instance was built, and where its files are. Another instance keeps its own.
_OWN = frozenset(
    {"_ezpickle_args", "_ezpickle_kwargs", "render_mode", "fullpath", "tmp_xml_file_path"}
)
_SPACE_NAMES = ("observation_space", "action_space", "_observation_space", "_action_space")


@functools.lru_cache(maxsize=1024)
def _traits(cls: type) -> frozenset[str]:
    package, names = str(cls.__module__).partition(".")[0], {base.__name__ for base in cls.__mro__}
    tests = {
        "drawing": package == "pygame",
        "engine": package in ENGINES,
        "rebuilt": "EzPickle" in names,
        "space": "Space" in names and hasattr(cls, "np_random"),
        "record": package in ("gym", "gymnasium") and cls.__name__ == "EnvSpec",
        "environment": hasattr(cls, "step") and hasattr(cls, "reset"),
        "saves": hasattr(cls, "snapshot") and hasattr(cls, "restore"),
        "toy": ".envs.toy_text." in str(cls.__module__),
    }
    return frozenset(name for name, holds in tests.items() if holds)


def _is(trait: str, value: Any) -> bool:
    cls: Any = type(value)
    return trait in _traits(cls)


def _chain(source: Any) -> list[Any]:
    """Gymnasium's wrappers and the environment, down to the first that saves itself."""
    found = []
    for layer in walk(source, ["env"]):
        found.append(layer)
        if _is("saves", layer):
            break
    return found


def _attributes(item: Any) -> dict[str, Any]:
    return getattr(item, "__dict__", {})


def _is_drawing(value: Any) -> bool:
    if type(value) in (list, tuple, dict) and value:
        value = next(iter(value.values() if type(value) is dict else value))
    return _is("drawing", value)


def _ignores(layer: Any, name: str, value: Any) -> bool:
    # A toy's table of transitions is its definition, and takes far longer to copy than to use.
    if name == "_saved_kwargs" or (name == "P" and _is("toy", layer)):
        return True
    return type(value) not in ATOMS and (_is_drawing(value) or _is("record", value))


def _beside_engine(layer: Any, name: str, value: Any) -> bool:
    if isinstance(value, types.ModuleType) or gym_mujoco.is_engine(value):
        return True
    # Gymnasium's habits say nothing of a dm_env, whose pygame objects may well be its state.
    return not isinstance(layer, dm_env.Environment) and (
        name in _OWN or _ignores(layer, name, value)
    )


def _only_generators(layer: Any, name: str, value: Any) -> bool:
    if _loses_state(layer, set()) is layer:
        return name != "_np_random"
    return _ignores(layer, name, value)


def _loses_state(item: Any, seen: set[int]) -> Any:
    """The environment, `item` or one that it holds, whose copy is not exact; else None."""
    seen.add(id(item))
    if _is("rebuilt", item) or _is("engine", item):
        return item
    for value in _attributes(item).values():
        if type(value) in ATOMS:
            continue
        for part in value[:64] if type(value) in (list, tuple) else (value,):
            if _is("environment", part) and id(part) not in seen:
                if (found := _loses_state(part, seen)) is not None:
                    return found
            elif _is("engine", part) and id(part) not in seen:
                return item
    return None


def _with_held(chain: list[Any]) -> list[Any]:
    """The layers, and the environments that they hold, as a maze holds its ant."""
    found = {id(layer): layer for layer in chain}
    pending = list(chain)
    while pending:
        attributes = _attributes(pending.pop(0))
        for name in sorted(name for name, item in attributes.items() if _is("environment", item)):
            if id(held := attributes[name]) not in found and hasattr(held, "__dict__"):
                found[id(held)] = held
                pending.append(held)
    return list(found.values())


def _engine(source: Any) -> PhysicsEngine | None:
    """The parts of a source that a plain copy would lose, if they can be saved one by one.

    Those are MuJoCo's objects, and the attributes of an `EzPickle` that holds no other engine.
    """
    chain = _chain(source)
    if _is("saves", chain[-1]) or _loses_state(source, set()) is None:
        return None
    if not all(hasattr(layer, "__dict__") for layer in chain):
        return None
    engine = PhysicsEngine(_with_held(chain), type(chain[-1]).__name__)
    held = (value for holder in engine.holders for value in vars(holder).values())
    return engine if engine.data or not any(_is("engine", value) for value in held) else None


def _objects_beside(engine: PhysicsEngine, shared: Sequence[Any] = ()) -> ObjectState:
    shared = [*shared, *_declared_spaces(engine.holders)]
    views = engine.views(_beside_engine, shared)
    try:
        return save_objects(engine.holders, _beside_engine, [*engine.parts, *shared], views)
    except UnsupportedError as error:
        raise InexactError(str(error)) from None


def why_inexact(source: Any) -> str | None:
    """The cause and the fix, if a copy of `source` would silently lose its state."""
    if (engine := _engine(source)) is not None:
        try:
            _objects_beside(engine)
        except InexactError as error:
            return str(error)
        return None
    culprit = _loses_state(source, set())
    if culprit is None:
        return None
    atari = "ale" in _attributes(culprit)
    fix = "The suite atari:GAME is exact." if atari else "Reseed it and replay the actions."
    return f"a copy of {type(culprit).__name__} loses the state of its engine. {fix}"


def refuse_inexact(owner: object, source: Any, action: str) -> None:
    if (reason := why_inexact(source)) is not None:
        raise UnsupportedError(f"{type(owner).__name__} cannot {action}: {reason}")


def _spaces(values: Any) -> Iterator[Any]:
    for value in values:
        if _is("space", value):
            yield value
            parts = _attributes(value).get("spaces", ())
            yield from _spaces(parts.values() if hasattr(parts, "values") else parts)


def _parts(source: Any) -> tuple[list[Any], list[Any], list[Any]]:
    """The layers whose attributes are saved, the one that saves itself, and the spaces."""
    chain = _chain(source)
    own = [chain.pop()] if _is("saves", chain[-1]) else []
    for layer in chain:
        if not hasattr(layer, "__dict__"):
            raise UnsupportedError(
                f"{type(layer).__name__} cannot snapshot: it keeps no attributes in Python. "
                "Give it snapshot() and restore(snapshot)."
            )
    return chain, own, _declared_spaces(chain)


def _declared_spaces(layers: list[Any]) -> list[Any]:
    held = map(vars, layers)
    return list(_spaces([own[name] for own in held for name in _SPACE_NAMES if name in own]))


def _draws(spaces: list[Any]) -> list[Any]:
    """Some environments draw from their own spaces."""
    return [generator_state(space.np_random) for space in spaces]


def _set_draws(spaces: list[Any], draws: list[Any]) -> None:
    for space, draw in zip(spaces, draws, strict=False):
        space._np_random = set_generator(space._np_random, draw)


class _ByParts(NamedTuple):
    started: bool
    objects: ObjectState
    engine: SavedEngine
    draws: list[Any]


def save_parts(engine: PhysicsEngine, started: bool, shared: Sequence[Any] = ()) -> _ByParts:
    """The engine and its holders' attributes, in which references to `shared` stay references."""
    objects = _objects_beside(engine, shared)
    draws = _draws(_declared_spaces(engine.holders))
    return _ByParts(started, objects, gym_mujoco.save_engine(engine), draws)


def require_parts(engine: PhysicsEngine, saved: _ByParts) -> None:
    """Refuses, before anything has changed, what `load_parts` could not put back."""
    require_loadable(engine.holders, saved.objects)
    gym_mujoco.require_same_engine(engine, saved.engine)


def load_parts(engine: PhysicsEngine, saved: _ByParts, shared: Sequence[Any] = ()) -> None:
    """The reverse of `save_parts`."""
    spaces = _declared_spaces(engine.holders)
    gym_mujoco.load_engine(engine, saved.engine)
    load_objects(engine.holders, saved.objects, _beside_engine, [*engine.parts, *shared, *spaces])
    _set_draws(spaces, saved.draws)


def save_by_parts(owner: object, source: Any, started: bool = False) -> _ByParts | None:
    """All of a source that has an `_engine`. None for any other, or if it is inexact and unused."""
    if (engine := _engine(source)) is None:
        return None
    try:
        return save_parts(engine, started)
    except InexactError as error:
        if not started:
            return None
        raise UnsupportedError(f"{type(owner).__name__} cannot snapshot: {error}") from None


def _load_by_parts(source: Any, saved: _ByParts) -> None:
    chain = _chain(source)
    engine = PhysicsEngine(_with_held(chain), type(chain[-1]).__name__)
    require_parts(engine, saved)
    load_parts(engine, saved)


def save_source(owner: object, source: Any, started: bool) -> Any:
    is_plain = _loses_state(source, set()) is None
    if not is_plain and (saved := save_by_parts(owner, source, started)) is not None:
        return saved
    chain, own, spaces = _parts(source)
    if started and not (is_plain or own):
        refuse_inexact(owner, source, "snapshot")
    # Until an episode starts, an engine's future lies in its generator alone.
    state = save_objects(chain, _ignores if started else _only_generators, [*own, *spaces])
    return started, state, [layer.snapshot() for layer in own], _draws(spaces)


def load_source(source: Any, saved: Any) -> bool:
    """Returns whether an episode had started when the state was saved."""
    if isinstance(saved, _ByParts):
        _load_by_parts(source, saved)
        return saved.started
    started, state, snapshots, draws = saved
    chain, own, spaces = _parts(source)
    load_objects(chain, state, _ignores if started else _only_generators, [*own, *spaces])
    for layer, snapshot in zip(own, snapshots, strict=True):
        layer.restore(snapshot)
    _set_draws(spaces, draws)
    return started


def without_drawings(source: Any) -> Any:
    """`source`, or if it has rendered, a copy that lacks pygame's objects and makes new ones."""
    drawings = [
        (layer, name, value)
        for layer in _chain(source)
        for name, value in _attributes(layer).items()
        if _is_drawing(value)
    ]
    if not drawings:
        return source
    memo: dict[int, Any] = {id(value): None for _, _, value in drawings}
    twin = copy.deepcopy(source, memo)
    for layer, name, _ in drawings:
        # Blackjack asks whether it has a screen, where the others ask whether theirs is None.
        if type(layer).__name__ == "BlackjackEnv":
            del vars(memo[id(layer)])[name]
    return twin
