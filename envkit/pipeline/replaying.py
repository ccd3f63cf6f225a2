"""Takes a stored episode through a pipeline's layers, one layer at a time."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np
from dm_env import StepType

from envkit._seeds import member_seed, seed_or_random
from envkit._types import TimeStep, ValueTree
from envkit.core.layer import require_specs
from envkit.errors import UnsupportedError, blaming
from envkit.recording.episode import Episode, in_spec_dtypes, layout_of, with_values
from envkit.recording.layout import Layout
from envkit.specs.comparison import as_opened, diff
from envkit.specs.reading import Reader
from envkit.specs.rows import FieldRows
from envkit.specs.step_types import FIRST, LAST, STEP_TYPE
from envkit.specs.structure import leaves_with_paths, map_leaves
from envkit.transforms.base import function_of
from envkit.transforms.chain import StepChain
from envkit.transforms.checked import Checked
from envkit.transforms.links import Link
from envkit.transforms.stateful import Fields, blank
from envkit.transforms.windows import Windowed

_OWNER = "Pipeline.replay"


class Replay:
    """Each layer gets all of an episode's rows at once, unless it looks back without limit."""

    def __init__(self, chain: StepChain) -> None:
        self._chain, self._rows = chain, FieldRows.of(chain.source_spec, _OWNER)
        self._read_observations = Reader(chain.source_spec.observations, _OWNER, "observation").read
        self._alone = [StepChain(link.transform.source_spec, [link]) for link in chain.links]
        # The layout of the last folder, whose specs have been checked, and that of the results.
        self._layouts: tuple[Any, Any] = None, None

    def __call__(self, episode: Episode, seed: int | None) -> Episode:
        if not isinstance(episode, Episode):
            raise TypeError(
                f"{_OWNER}: expected one of load_episodes' episodes, got {episode!r:.60}."
            )
        layout = self._layout_for(layout_of(episode))
        timesteps, actions = self._read(episode)
        for chain in self._alone:
            (link,) = chain.links
            actions = _agents_actions(link, actions, len(timesteps.step_type) - 1)
            if isinstance(link.transform, Windowed) and link.transform.field == "observation":
                timesteps = link.transform.observe_episode(timesteps)
            elif link.has_state or link.transform.draws:
                timesteps, actions = _step_by_step(
                    chain, timesteps, actions, _seed(link, episode, seed)
                )
            else:
                batch_shape = timesteps.step_type.shape
                timesteps = chain.observe(chain.init(batch_shape), timesteps, batch_shape)[1]
        leaves = (leaf for _, leaf in leaves_with_paths(actions))
        spec = self._chain.spec
        actions = map_leaves(
            lambda _, x: np.concatenate([blank(x, (1,)), next(leaves)]), spec.actions
        )
        return with_values(episode, layout, timesteps, actions)

    def _layout_for(self, stored: Layout) -> Layout:
        known, made = self._layouts
        if stored is not known:
            if stored.is_declared:
                expected = self._chain.source_spec
                require_specs(_OWNER, expected, as_opened(stored.spec, expected))
            self._layouts = stored, (made := Layout(self._chain.spec, stored.info, None))
        return made

    def _read(self, episode: Episode) -> tuple[TimeStep, ValueTree]:
        """The episode's timesteps, and the actions of all rows but the first, which has none."""
        rows = self._rows
        stored, actions = in_spec_dtypes(episode)
        first, count = stored.step_type == FIRST, episode.length + 1
        timesteps = TimeStep(
            stored.step_type,
            rows.rewards.blanked(rows.rewards.read(stored.reward, count), first),
            rows.discounts.blanked(rows.discounts.read(stored.discount, count), first),
            self._read_observations(stored.observation, (count,)),
        )
        return timesteps, rows.actions.read(rows.actions.take(actions, slice(1, None)), count - 1)


def _seed(link: Link, episode: Episode, seed: int | None) -> int:
    """Each episode has its own noise, and the same at every replay."""
    own = seed_or_random(link.seed if seed is None else seed)
    return member_seed(own, zlib.crc32(episode.path.name.encode()))


def _lost(link: Link) -> UnsupportedError:
    return UnsupportedError(
        f"{_OWNER}: under {link.name}, the agent's action cannot be told from the stored one. "
        f"Record outside that layer, and take the pipeline with above={link.name}."
    )


def _agents_actions(link: Link, actions: ValueTree, count: int) -> ValueTree:
    transform = link.transform
    if not isinstance(transform, Fields):
        # Whether a user's `act` changes an action shows at each step.
        changes = "action" in transform.changes and not isinstance(transform, Checked)
        inner, outer = transform.source_spec.actions, transform.spec.actions
        if changes or (inner is not outer and diff(inner, outer)):
            raise _lost(link)
        return actions
    if (forward := function_of(transform.transforms.actions, "apply")) is None:
        return actions
    try:
        with blaming(link.name, "action"):
            mapped = forward(actions, (count,))
    except UnsupportedError as error:
        raise _lost(link) from error
    if _is_finite(actions) and not _is_finite(mapped):  # A saturated tanh has no inverse.
        raise _lost(link)
    return mapped


def _is_finite(value: ValueTree) -> bool:
    return all(np.isfinite(x).all() for _, x in leaves_with_paths(value) if x.dtype.kind == "f")


def _step_by_step(
    chain: StepChain, timesteps: TimeStep, actions: ValueTree, seed: int
) -> tuple[TimeStep, ValueTree]:
    """The timesteps and the actions, up to the first LAST."""
    (link,) = chain.links
    inner, outer = (FieldRows.of(spec, link.name) for spec in (chain.source_spec, chain.spec))
    fields = (inner.rewards, inner.discounts, inner.observations)
    states, results = chain.init((), seed), []
    for time, step_type in enumerate(map(StepType, timesteps.step_type)):
        if time and chain.acts:
            action = inner.actions.read_one(inner.actions.take(actions, time - 1))
            states, sent = chain.act(states, action, ())
            if not all(map(np.array_equal, *map(inner.actions.flatten, (action, sent)))):
                raise _lost(link)
        columns = zip(fields, timesteps[1:], strict=True)
        values = (rows.read_one(rows.take(column, time)) for rows, column in columns)
        states, result = chain.observe(states, (step_type, *values), ())
        results.append(result)
        if result.step_type == LAST:
            break
    step_types, *seen = zip(*results, strict=True)
    fields = (outer.rewards, outer.discounts, outer.observations)
    stacked = (rows.unflatten(rows.stack(x)) for rows, x in zip(fields, seen, strict=True))
    timesteps = TimeStep(np.array(step_types, STEP_TYPE.dtype), *stacked)
    return timesteps, inner.actions.take(actions, slice(len(results) - 1))
