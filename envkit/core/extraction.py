"""Takes the transforms out of a stack, be it an environment, a batch, or a batch's members."""

from __future__ import annotations

import dataclasses
import pathlib
from typing import Any, NamedTuple

import dm_env
import numpy as np

from envkit._declarations import declares, voided_by
from envkit.core.batch import Batch
from envkit.core.bridge import Bridge
from envkit.core.layer import Layer, Part, links_of
from envkit.core.stack import value_specs
from envkit.core.walking import walk
from envkit.core.wrapper import DESCRIBING, STEPPING, EnvironmentWrapper, keeps_values
from envkit.core.writing import WritingWrapper
from envkit.errors import UnsupportedError
from envkit.specs.comparison import diff
from envkit.specs.environment import EnvironmentSpec, make_environment_spec
from envkit.specs.structure import leaves_with_paths
from envkit.transforms.base import Chain, EnvironmentTransform
from envkit.transforms.stateful import Fields
from envkit.transforms.trials import first_to_differ

# What a batch asks of its members, and not of the wrapper that it applies.
ASKED_OF_MEMBERS = {"get_info", "render", "close", "reseed", "snapshot", "restore", "_on_reseed"}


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


def has_only_transforms(layer: Any) -> bool:
    """Whether its transforms are all that a layer, or any of a class, does to values."""
    return declares(layer, "_only_transforms", STEPPING | DESCRIBING)


def parts_of(layer: Any) -> list[Part] | None:
    """The layer's logic, or None if it is not made of transforms."""
    return layer._parts() if has_only_transforms(layer) else None


def obstacle_of(layer: Any) -> str | None:
    """Why the layer can be neither put on a whole batch nor taken into a pipeline."""
    return layer._obstacle if has_only_transforms(layer) else "it is not made of transforms"


def _changes_nothing(layer: Any) -> bool:
    return keeps_values(layer) and not any(link.transform.changes for link in links_of(layer))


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
    parts = []
    if not (_changes_nothing(model) or _only_casts(layer, inner)):
        if (obstacle := obstacle_of(model)) is not None:
            raise _refusal(owner, model, obstacle)
        parts = model._parts()
    if isinstance(layer, Batch):
        parts = [_seeded(p, layer._given_seed) if p.link.seed is None else p for p in parts]
    below = _take(inner, above, owner)
    if below.parts and isinstance(model, WritingWrapper) and "directory" in vars(model):
        below = below._replace(folders=below.folders | {model.directory})
    return below._replace(parts=below.parts + parts)


def _seeded(part: Part, seed: int | None) -> Part:
    return part if seed is None else part._replace(link=dataclasses.replace(part.link, seed=seed))


def _is_of(layer: Any, kind: type) -> bool:
    """Also true of the layer that holds a user's stateful transform of that class."""
    return isinstance(layer, kind) or any(isinstance(link.source, kind) for link in links_of(layer))


def _only_casts(layer: Any, inner: Any) -> bool:
    """Whether it is a bridge from a dm_env, with that one's specs."""
    return (
        isinstance(layer, Bridge)
        and declares(layer, "_reads_values", STEPPING)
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
    if (found := _first_difference(members)) is not None:
        raise UnsupportedError(
            f"{owner}: members 0 and {found[0]} differ in {found[1]}. Put such a layer on the "
            "whole batch with batch.wrap, or pass its class as `above`."
        )
    # So that row i draws as member i does.
    parts = [_seeded(part, batch._given_seed) for part in first.parts]
    folders = frozenset().union(*(member.folders for member in members))
    return first._replace(parts=parts, folders=folders)


def _has_layers(stack: Any) -> bool:
    try:
        return bool(_take(stack, None, "").parts)
    except UnsupportedError:
        return True


def _first_difference(members: list[Taken]) -> tuple[int, str] | None:
    """A member that differs from member 0, and in what."""
    for index, other in enumerate(members):
        if (difference := _difference(members[0], other)) is not None:
            return index, difference
    for parts in zip(*(member.parts for member in members), strict=True):
        if (found := first_to_differ([part.link for part in parts])) is not None:
            return found, f"the values that {parts[0].link.name} gives"
    return None


def _difference(first: Taken, other: Taken) -> str | None:
    names = [[part.link.name for part in taken.parts] for taken in (first, other)]
    if names[0] != names[1] or first.found != other.found:
        return f"their layers, {names[0]} and {names[1]}"
    if lines := diff(first.source_spec, other.source_spec):
        return f"their sources ({'; '.join(lines)})"
    for ours, theirs in zip(first.parts, other.parts, strict=True):
        if (setting := ours.build.difference(theirs.build)) is not None:
            return f"{ours.link.name}: {setting}"
        saved = (
            leaves_with_paths(part.link.statistics and part.link.statistics.moments)
            for part in (ours, theirs)
        )
        if not all(np.array_equal(a, b) for (_, a), (_, b) in zip(*saved, strict=True)):
            return f"the statistics of {ours.link.name}"
    return None


def stack_transforms(environment: Any, above: Any = None) -> EnvironmentTransform:
    """The stateless transforms of an environment or a batch, chained, for use on stored values.

    They lead from the values of the layer `above`, or of the bottom layer, to those of
    `environment`. Layers that change no value, such as a step limit, are passed over.
    `envkit.Pipeline` also takes layers with state.

    Raises:
        UnsupportedError: A layer in between keeps state that changes values.
    """
    taken, found = take(environment, above, "stack_transforms"), []
    for part in taken.parts:
        if isinstance(part.link.transform, Fields):
            found.append(part.link.transform.transforms)
        elif set(part.link.transform.changes) != {"step_type"}:
            raise UnsupportedError(
                f"{part.link.name} is not a stateless transform. Pass that layer as "
                "`above` to take only the transforms outside it, or use envkit.Pipeline."
            )
    fields = enumerate(taken.source_spec)
    return EnvironmentTransform(*(Chain(spec, *(x[i] for x in found)) for i, spec in fields))


def steps_in_time(layer: Any) -> bool:
    """Whether the layer is known to step its source once a step, and to reset it with itself."""
    return has_only_transforms(layer) or keeps_values(layer)


def method_lost_on_batch(kind: type[Layer]) -> str | None:
    """A method that a subclass has replaced, and for which a batch would ask its members."""
    return voided_by(kind, "_only_transforms", ASKED_OF_MEMBERS)
