"""Takes the transforms out of a stack, be it an environment, a batch, or a batch's members."""

from __future__ import annotations

import pathlib
from typing import Any, NamedTuple

import dm_env
import numpy as np

from envkit.core.batch import Batch
from envkit.core.bridge import Bridge
from envkit.core.episode import EpisodeWrapper, KeepsValues
from envkit.core.layer import TransformWrapper, has_stock_hooks
from envkit.core.record import arguments_of
from envkit.core.stack import layers, value_specs
from envkit.core.stateful import Part, StageWrapper, transform_of
from envkit.core.walking import walk
from envkit.core.wrapper import EnvironmentWrapper
from envkit.core.writing import WritingWrapper
from envkit.errors import UnsupportedError
from envkit.specs.comparison import diff
from envkit.specs.environment import EnvironmentSpec, make_environment_spec
from envkit.specs.structure import leaves_with_paths
from envkit.transforms.base import Chain, EnvironmentTransform
from envkit.transforms.stages import Fieldwise

_HOOKS = ("_reset_source", "_step_source", "_on_first", "_on_step")
_METHODS = ("reset", "step", "observation_spec", "action_spec", "reward_spec", "discount_spec")


class Taken(NamedTuple):
    """The layers above a source, innermost first.

    Attributes:
        found: Whether the source is the one that was asked for.
        folders: Where recorders store values that some of those layers have changed already.
    """

    source_spec: EnvironmentSpec
    parts: list[Part]
    found: bool
    folders: frozenset[pathlib.Path] = frozenset()


def has_only_transforms(kind: type) -> bool:
    """Whether the class is a generic layer, and its transforms are all that it does to values."""
    return any(has_stock_hooks(kind, base, *_METHODS) for base in (TransformWrapper, StageWrapper))


def parts_of(layer: Any) -> list[Part] | None:
    """The layer's logic, or None if it cannot leave its stack."""
    if not has_only_transforms(type(layer)):
        return None
    if isinstance(layer, StageWrapper):
        return layer._parts()
    stage = Fieldwise(type(layer).__name__, layer.transforms)
    return [Part(type(layer), stage, arguments_of(layer), layer._how_built())]


def _changes_nothing(layer: Any) -> bool:
    kind = type(layer)
    if not isinstance(layer, EnvironmentWrapper) or isinstance(layer, (Bridge, StageWrapper)):
        return False
    base = EpisodeWrapper if isinstance(layer, EpisodeWrapper) else EnvironmentWrapper
    own = [
        getattr(kind, n)
        for n in _HOOKS + _METHODS
        if getattr(kind, n, 0) is not getattr(base, n, 0)
    ]
    if isinstance(layer, KeepsValues):
        return all(method.__module__.startswith("envkit.") for method in own)
    return not own


def _hides_layers(source: Any) -> bool:
    """Whether a bridge or another library's wrapper has layers of envkit's beneath it."""
    return any(
        isinstance(layer, (EnvironmentWrapper, Batch))
        and not (isinstance(layer, Bridge) or _changes_nothing(layer))
        for layer in list(walk(source))[1:]
    )


def take(stack: Any, above: Any, owner: str) -> Taken:
    """The layers outside `above`, which is a layer, a class, or None for the source.

    Raises:
        UnsupportedError: One of them cannot be taken, or a batch's members differ.
    """
    taken = _take(stack, above, owner)
    if above is not None and not taken.found:
        raise ValueError(
            f"{owner}: `above` is not a layer of this environment, nor the class of one."
        )
    return taken


def _take(layer: Any, above: Any, owner: str) -> Taken:
    model, inner = layer, None
    if isinstance(layer, Batch):
        model, inner = layer._as_layer() or (layer, None)
    elif isinstance(layer, EnvironmentWrapper):
        inner = layer.environment
    if layer is above or (isinstance(above, type) and _is_of(model, above)):
        return Taken(value_specs(layer), [], True)
    if isinstance(model, Batch):
        return _of_members(model, above, owner)
    if (inner is None or isinstance(layer, Bridge)) and not _hides_layers(layer):
        return Taken(value_specs(layer), [], False)
    parts = parts_of(model)
    if parts is None and not (_changes_nothing(model) or _only_casts(layer, inner)):
        raise _refusal(owner, model, "it is not made of transforms")
    for part in parts or ():
        if part.stage.obstacle is not None:
            raise _refusal(owner, model, part.stage.obstacle)
    if parts and isinstance(layer, Batch):
        seed = layer._given_seed
        parts = [
            p._replace(stage=p.stage.seeded(seed)) if p.stage.seed is None else p for p in parts
        ]
    below = _take(inner, above, owner)
    if below.parts and isinstance(model, WritingWrapper) and "directory" in vars(model):
        below = below._replace(folders=below.folders | {model.directory})
    return below._replace(parts=below.parts + (parts or []))


def _is_of(layer: Any, kind: type) -> bool:
    """Also true of the layer that holds a user's stateful transform of that class."""
    return isinstance(layer, kind) or isinstance(transform_of(layer), kind)


def _only_casts(layer: Any, inner: Any) -> bool:
    """Whether it is a bridge from a dm_env, with that one's specs."""
    is_plain = isinstance(layer, Bridge) and type(layer).__module__.startswith("envkit.")
    return (
        is_plain
        and isinstance(inner, dm_env.Environment)
        and not diff(make_environment_spec(layer), make_environment_spec(inner))
    )


def _refusal(owner: str, layer: Any, cause: str) -> UnsupportedError:
    name = type(layer).__name__
    return UnsupportedError(
        f"{owner}: {name} cannot be taken out of its stack, since {cause}. "
        f"Pass above={name} to take only the layers outside it."
    )


def _of_members(batch: Batch, above: Any, owner: str) -> Taken:
    kind = above if isinstance(above, type) else None
    members: list[Taken] = batch._on_members(_take, kind, owner)
    if any(map(_has_layers, batch._hidden())):
        raise UnsupportedError(
            f"{owner}: {batch!r} has envkit's layers beneath Gymnasium's interface. Take them from "
            "the stack inside, or pass that batch as `above` to take only the layers outside it."
        )
    if not members:
        return Taken(value_specs(batch), [], False)
    first = members[0]
    for index, other in enumerate(members):
        if (difference := _difference(first, other)) is not None:
            raise UnsupportedError(
                f"{owner}: members 0 and {index} differ in {difference}. Put such a layer on the "
                "whole batch with batch.wrap, or pass its class as `above`."
            )
    # So that row i draws as member i does.
    parts = [part._replace(stage=part.stage.seeded(batch._given_seed)) for part in first.parts]
    folders = frozenset().union(*(member.folders for member in members))
    return first._replace(parts=parts, folders=folders)


def _has_layers(stack: Any) -> bool:
    try:
        return bool(_take(stack, None, "").parts)
    except UnsupportedError:
        return True


def _difference(first: Taken, other: Taken) -> str | None:
    names = [[part.stage.name for part in taken.parts] for taken in (first, other)]
    if names[0] != names[1] or first.found != other.found:
        return f"their layers, {names[0]} and {names[1]}"
    if lines := diff(first.source_spec, other.source_spec):
        return f"their sources ({'; '.join(lines)})"
    for ours, theirs in zip(first.parts, other.parts, strict=True):
        if (setting := ours.build.difference(theirs.build)) is not None:
            return f"{ours.stage.name}: {setting}"
        saved = (leaves_with_paths(part.stage.save_shared()) for part in (ours, theirs))
        if not all(np.array_equal(a, b) for (_, a), (_, b) in zip(*saved, strict=True)):
            return f"the statistics of {ours.stage.name}"
    return None


def stack_transforms(environment: Any, above: Any = None) -> EnvironmentTransform:
    """The stateless transforms of an environment or a batch, chained, for use on stored values.

    They lead from the values of the layer `above`, or of the bottom layer, to those of
    `environment`. Layers that change no value, such as a step limit, are passed over.
    `envkit.Pipeline` also takes layers with state.

    Raises:
        UnsupportedError: A layer in between keeps state that changes values.
    """
    found: list[EnvironmentTransform] = []
    source, kept = _stateless_candidates(environment, above)
    for kind, transforms in kept:
        if transforms is not None:
            found.append(transforms)
        elif not issubclass(kind, KeepsValues):
            raise UnsupportedError(
                f"{kind.__name__} is not a stateless transform. Pass that layer as "
                "`above` to take only the transforms outside it, or use envkit.Pipeline."
            )
    return EnvironmentTransform(
        *(Chain(spec, *(item[index] for item in found)) for index, spec in enumerate(source))
    )


def _stateless_candidates(
    environment: Any, above: Any
) -> tuple[EnvironmentSpec, list[tuple[type, Any]]]:
    """The source's specs, and the class and the transforms, if any, of each layer outwards."""
    stack = layers(environment)
    depth = next((i for i, layer in enumerate(stack) if layer is above), None)
    if depth is None and (above is not None or isinstance([*walk(environment)][-1], Batch)):
        taken = take(environment, above, "stack_transforms")
        return taken.source_spec, [
            (p.kind, getattr(p.stage, "transforms", None)) for p in taken.parts
        ]
    *outer, source = stack if depth is None else stack[: depth + 1]
    is_stock = (has_stock_hooks(type(layer), TransformWrapper, "reset", "step") for layer in outer)
    kinds = [
        (type(x), x.transforms if stock else None) for x, stock in zip(outer, is_stock, strict=True)
    ]
    return make_environment_spec(source), kinds[::-1]


def steps_in_time(layer: Any) -> bool:
    """Whether the layer is known to step its source once a step, and to reset it with itself."""
    return has_only_transforms(type(layer)) or _changes_nothing(layer)


def method_lost_on_batch(kind: type) -> str | None:
    """A method that a user's class has replaced, and for which a batch would ask its members."""
    names = ("get_info", "render", "close", "reseed", "snapshot", "restore", "_on_reseed")
    homes = ((name, getattr(getattr(kind, name, None), "__module__", "envkit.")) for name in names)
    return next((name for name, home in homes if not home.startswith("envkit.")), None)
