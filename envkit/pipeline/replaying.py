"""Takes a stored episode through a pipeline's layers, one layer at a time."""

from __future__ import annotations

from typing import Any

import numpy as np
from dm_env import StepType

from envkit._types import TimeStep, ValueTree
from envkit.core.stateful import require_specs
from envkit.errors import UnsupportedError, blaming
from envkit.recording.episode import Episode, in_spec_dtypes, layout_of, with_values
from envkit.specs.comparison import as_opened, diff
from envkit.specs.libraries import NUMPY
from envkit.specs.rows import FieldRows
from envkit.specs.step_types import FIRST, LAST, STEP_TYPE
from envkit.specs.structure import Structure, leaves_with_paths
from envkit.transforms.stages import ActingRows, Fieldwise, Series, Stage, blanked
from envkit.transforms.stateful import blank

_OWNER = "Pipeline.replay"


def replayed(series: Series, episode: Episode, seed: int | None) -> Episode:
    if not isinstance(episode, Episode):
        raise TypeError(f"{_OWNER}: expected one of load_episodes' episodes, got {episode!r:.60}.")
    if layout_of(episode).is_declared:
        require_specs(
            _OWNER, series.source_spec, as_opened(layout_of(episode).spec, series.source_spec)
        )
    stored, actions = in_spec_dtypes(episode)
    rows, count = FieldRows.of(series.source_spec, _OWNER), episode.length + 1
    first = stored.step_type == FIRST
    timestep = TimeStep(
        stored.step_type,
        blanked(NUMPY, rows.rewards, rows.rewards.read(stored.reward, count), first),
        blanked(NUMPY, rows.discounts, rows.discounts.read(stored.discount, count), first),
        rows.observations.read(stored.observation, count),
    )
    # Row 0 has no action.
    actions = rows.actions.read(rows.actions.take(actions, slice(1, None)), count - 1)
    for stage in series.stages:
        if isinstance(stage, Fieldwise):
            timestep, actions = _all_at_once(stage, timestep, actions)
        else:
            timestep, actions = _step_by_step(stage, timestep, actions, seed)
    structure = Structure(series.spec.actions)
    pairs = zip(structure.leaves, structure.flatten(actions), strict=True)
    actions = structure.unflatten([np.concatenate([blank(leaf, (1,)), x]) for leaf, x in pairs])
    return with_values(episode, series.spec, timestep, actions)


def _lost(stage: Stage) -> UnsupportedError:
    return UnsupportedError(
        f"{_OWNER}: under {stage.name}, the agent's action cannot be told from the stored one. "
        f"Record outside that layer, and take the pipeline with above={stage.name}."
    )


def _all_at_once(
    stage: Fieldwise, timestep: TimeStep, actions: ValueTree
) -> tuple[TimeStep, ValueTree]:
    try:
        with blaming(stage.name, "action"):
            mapped = stage.transforms.actions.apply(actions, (len(timestep.step_type) - 1,))
    except UnsupportedError as error:
        raise _lost(stage) from error
    if _is_finite(actions) and not _is_finite(mapped):  # A saturated tanh has no inverse.
        raise _lost(stage)
    return stage.observe((), timestep)[1], mapped


def _is_finite(value: ValueTree) -> bool:
    return all(np.isfinite(x).all() for _, x in leaves_with_paths(value) if x.dtype.kind == "f")


def _step_by_step(
    stage: Any, timestep: TimeStep, actions: ValueTree, seed: int | None
) -> tuple[TimeStep, ValueTree]:
    if stage.transform.loses_actions or diff(stage.source_spec.actions, stage.spec.actions):
        raise _lost(stage)
    inner, outer = (FieldRows.of(spec, stage.name) for spec in (stage.source_spec, stage.spec))
    fields = (inner.rewards, inner.discounts, inner.observations)
    state, results = stage.init((), seed), []
    for time, step_type in enumerate(map(StepType, timestep.step_type)):
        if time:
            action = inner.actions.read_one(inner.actions.take(actions, time - 1))
            state, sent = stage.act(state, action, ActingRows())
            if not all(map(np.array_equal, *map(inner.actions.flatten, (action, sent)))):
                raise _lost(stage)
        values = (
            rows.read_one(rows.take(x, time)) for rows, x in zip(fields, timestep[1:], strict=True)
        )
        state, result = stage.observe(state, TimeStep(step_type, *values))
        results.append(result)
        if result.step_type == LAST:
            break
    step_types, *columns = zip(*results, strict=True)
    fields = (outer.rewards, outer.discounts, outer.observations)
    stacked = (rows.unflatten(rows.stack(x)) for rows, x in zip(fields, columns, strict=True))
    timestep = TimeStep(np.array(step_types, STEP_TYPE.dtype), *stacked)
    return timestep, inner.actions.take(actions, slice(len(results) - 1))
