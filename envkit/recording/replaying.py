"""Takes stored rows through a pipeline's layers, one layer at a time."""

from __future__ import annotations

import math
import pathlib
import zlib
from collections.abc import Collection
from typing import Any

import numpy as np
from dm_env import StepType

from envkit._seeds import member_seed, seed_or_random
from envkit._types import Indices, Mask, TimeStep, ValueTree
from envkit.core.layer import require_specs
from envkit.errors import UnsupportedError, blaming
from envkit.recording.episode import Episode, Rows, in_spec_dtypes, named_arrays
from envkit.recording.layout import Layout
from envkit.specs.comparison import as_opened, diff
from envkit.specs.environment import FIELDS
from envkit.specs.reading import Reader
from envkit.specs.rows import FieldRows
from envkit.specs.structure import leaves_with_paths, map_leaves
from envkit.specs.timesteps import FIRST, LAST, MID, STEP_TYPE
from envkit.transforms.base import function_of
from envkit.transforms.chain import StepChain
from envkit.transforms.checked import Checked
from envkit.transforms.counting import StepLimit
from envkit.transforms.links import Link
from envkit.transforms.stateful import Fields, blank
from envkit.transforms.windows import Windowed

_OWNER = "Pipeline.replay"


class Replayable:
    """The base of `Pipeline`, by which samplers know one."""

    _replay: Any


def replay_of(pipeline: object, owner: str) -> Replay:
    if not isinstance(pipeline, Replayable):
        raise TypeError(
            f"{owner}: pipeline must be a Pipeline, got {type(pipeline).__name__}. "
            "Take one with Pipeline.of(stack)."
        )
    return pipeline._replay


class Replay:
    """Each layer gets all rows at once, unless it looks back without limit.

    Time is the last of the leading axes. `times` has each row's place in its episode. Where that is
    negative, the row is only padding, and is a copy of FIRST.

    Attributes:
        looks_back: The earlier rows that all the layers together need.
        step_limit: The most steps that they let an episode have.
    """

    def __init__(self, chain: StepChain, folders: Collection[pathlib.Path]) -> None:
        self._chain, self._folders = chain, folders
        self._rows = FieldRows.of(chain.source_spec, _OWNER)
        self._readers = [
            Reader(spec, _OWNER, f"stored {f}")
            for spec, f in zip(chain.source_spec, FIELDS, strict=True)
        ]
        self._layers = [_Layer(link) for link in chain.links]
        transforms = [link.transform for link in chain.links]
        self.looks_back = sum(transform.looks_back or 0 for transform in transforms)
        limits = (transform.limit for transform in transforms if isinstance(transform, StepLimit))
        self.step_limit = math.ceil(min([2**31 - 1, *limits]))
        # The layout of the last folder, whose specs have been checked, and that of the results.
        self._layouts: tuple[Any, Any] = None, None

    def __call__(self, episode: Episode, seed: int | None) -> Episode:
        if not isinstance(episode, Episode):
            raise TypeError(
                f"{_OWNER}: expected one of load_episodes' episodes, got {episode!r:.60}."
            )
        self._require_raw(_OWNER, episode.path.parent)
        layout = self.layout_for(episode._layout)
        stored, actions = in_spec_dtypes(episode)
        cut = (stored.step_type == LAST) & bool(episode._note.get("cut"))
        values = self._read(stored, actions, cut)
        for layer in self._layers:
            times, own = np.arange(len(values[0].step_type)), _seed(layer.link, episode, seed)
            if (reach := layer.link.transform.looks_back) is None:
                values = layer.step_by_step(*values, own)
                continue
            if reach:
                times = np.arange(-reach, len(times))
                values = _taken(values, np.maximum(times, 0))
            values = layer.at_once(*values, times, own)
            if len(early := np.flatnonzero(values[0].step_type[:-1] == LAST)):
                values = _taken(values, slice(early[0] + 1))
        info, cut = _taken((episode.with_spec_dtypes("info"), cut), slice(len(values[0].step_type)))
        return Episode(_arrays(layout, *values, info, cut), layout, episode.path, episode._note)

    def windows(
        self, stored: Rows, times: Indices, lengths: Indices, is_cut: Mask, seed: int
    ) -> dict[str, Any]:
        """The agent's arrays for windows of episodes of `lengths`, less `looks_back` first rows."""
        cut = stored["is_last"] & is_cut
        values = self._read(stored.timestep, stored.action, cut)
        for layer in self._layers:
            values = layer.at_once(*values, times, seed)
            times = times[:, layer.link.transform.looks_back :]
            if np.any((values[0].step_type == LAST) & (times < lengths)):
                raise UnsupportedError(
                    f"{layer.link.name} ends an episode that was recorded as going on, so windows "
                    "of it cannot be drawn. Use Pipeline.replay on whole episodes."
                )
        info, cut = _taken((stored.info, cut), np.s_[:, self.looks_back :])
        arrays = _arrays(self.layout_for(stored._layout), *values, info, cut)
        return {name: np.ascontiguousarray(array) for name, array in arrays.items()}

    def require_windows_of(self, owner: str, folder: pathlib.Path) -> None:
        """Refuses a pipeline whose windows of that folder would not be what the agent saw."""
        self._require_raw(owner, folder)
        for layer in self._layers:
            if layer.loses_actions:
                raise _lost(layer.link, owner)
            if layer.link.transform.looks_back is None:
                name = layer.link.name
                raise UnsupportedError(
                    f"{owner}: {name} may look back to its episode's start, which a window lacks. "
                    f"Record outside that layer, and take the pipeline with above={name}. Or, if "
                    "it is a Stateful of your own that needs only some steps, set its looks_back."
                )

    def _require_raw(self, owner: str, folder: pathlib.Path) -> None:
        if self._folders and folder.resolve() in self._folders:
            raise ValueError(
                f"{owner}: {folder} was recorded outside these layers, which would be applied "
                "twice. Take the pipeline with above=EpisodeRecorder."
            )

    def layout_for(self, stored: Layout) -> Layout:
        """The layout of the results. It refuses a folder of other specs than the source's."""
        known, made = self._layouts
        if stored is not known:
            if stored.is_declared:
                expected = self._chain.source_spec
                require_specs(_OWNER, expected, as_opened(stored.spec, expected))
            self._layouts = stored, (made := Layout(self._chain.spec, stored.info, None))
        return made

    def _read(self, stored: TimeStep, actions: ValueTree, cut: Mask) -> tuple[TimeStep, ValueTree]:
        """The timesteps and the actions. FIRST has no action, and gets a valid one in its place.

        A row is `cut` if a layer above the recorder ended the episode. Those between saw it as MID.
        """
        first, given = stored.step_type == FIRST, (stored.observation, actions, *stored[1:3])
        observation, *others = (
            r.read(x, first.shape) for r, x in zip(self._readers, given, strict=True)
        )
        actions, reward, discount = (
            r.blanked(x, first) for r, x in zip(self._rows[1:], others, strict=True)
        )
        step_type = np.where(cut, MID, stored.step_type).astype(STEP_TYPE.dtype)
        return TimeStep(step_type, reward, discount, observation), actions


def _taken(values: Any, rows: Any) -> Any:
    return map_leaves(lambda _, leaf: leaf[rows], values)


def _arrays(
    layout: Layout, timesteps: TimeStep, actions: ValueTree, info: Any, cut: Mask
) -> dict[str, Any]:
    timesteps = timesteps._replace(step_type=np.where(cut, LAST, timesteps.step_type))
    arrays = named_arrays(layout, timesteps, actions, info)
    for column in layout.by_field["action"]:
        arrays[column.name] = np.array(arrays[column.name])
        arrays[column.name][arrays["is_first"]] = blank(column.leaf)
    return arrays


def _seed(link: Link, episode: Episode, seed: int | None) -> int:
    """Each episode has its own noise, and the same at every replay."""
    if not link.transform.draws:
        return 0
    own = seed_or_random(link.seed if seed is None else seed)
    return member_seed(own, zlib.crc32(episode.path.name.encode()))


def _lost(link: Link, owner: str = _OWNER) -> UnsupportedError:
    return UnsupportedError(
        f"{owner}: under {link.name}, the agent's action cannot be told from the stored one. "
        f"Record outside that layer, and take the pipeline with above={link.name}."
    )


def _is_finite(value: ValueTree) -> bool:
    return all(np.isfinite(x).all() for _, x in leaves_with_paths(value) if x.dtype.kind == "f")


class _Layer:
    """One link alone. It takes and gives timesteps, with the actions that led to them."""

    def __init__(self, link: Link) -> None:
        transform = link.transform
        self.link, self._chain = link, StepChain(transform.source_spec, [link])
        self._inner, self._outer = (
            FieldRows.of(spec, link.name) for spec in (transform.source_spec, transform.spec)
        )
        self._forward, self.loses_actions = None, False
        if isinstance(transform, Fields):
            self._forward = function_of(transform.transforms.actions, "apply")
        else:
            # Whether a user's `act` changes an action shows at each step.
            changes = "action" in transform.changes and not isinstance(transform, Checked)
            differs = diff(transform.source_spec.actions, transform.spec.actions)
            self.loses_actions = changes or bool(differs)

    def at_once(
        self, timesteps: TimeStep, actions: ValueTree, times: Indices, seed: int
    ) -> tuple[TimeStep, ValueTree]:
        """For all but the first `looks_back` rows, which each get a run of their own that long."""
        transform, reach = self.link.transform, self.link.transform.looks_back
        actions = self._agents_actions(actions, timesteps.step_type != FIRST)

        def shifted(values: Any, start: int) -> Any:
            rows = slice(start, start + times.shape[-1] - reach)
            return _taken(values, (slice(None),) * (times.ndim - 1) + (rows,)) if reach else values

        if isinstance(transform, Windowed) and transform.field == "observation":
            observation = transform.observe_rows(timesteps.observation, times)
            timesteps, actions = shifted((timesteps, actions), reach)
            return timesteps._replace(observation=observation), actions
        shape = shifted(times, 0).shape
        states = (
            [np.maximum(times - 1, 0)] if transform.counts_steps else self._chain.init(shape, seed)
        )
        for start in range(reach + 1):
            given, taken = shifted((timesteps, actions), start)
            if transform.acts:
                states = self._acted(states, taken, shape, given.step_type != FIRST)
            states, seen = self._chain.observe(states, given, shape)
        return seen, taken

    def step_by_step(
        self, timesteps: TimeStep, actions: ValueTree, seed: int
    ) -> tuple[TimeStep, ValueTree]:
        """For one episode, up to the first LAST."""
        actions = self._agents_actions(actions, timesteps.step_type != FIRST)
        inner, outer = self._inner, self._outer
        fields = (inner.rewards, inner.discounts, inner.observations)
        states, results = self._chain.init((), seed), []
        for time, step_type in enumerate(map(StepType, timesteps.step_type)):
            if time and self.link.transform.acts:
                action = inner.actions.read_one(inner.actions.take(actions, time))
                states = self._acted(states, action, (), np.True_)
            columns = zip(fields, timesteps[1:], strict=True)
            values = (rows.read_one(rows.take(column, time)) for rows, column in columns)
            states, result = self._chain.observe(states, (step_type, *values), ())
            results.append(result)
            if result.step_type == LAST:
                break
        step_types, *seen = zip(*results, strict=True)
        fields = (outer.rewards, outer.discounts, outer.observations)
        stacked = (rows.unflatten(rows.stack(x)) for rows, x in zip(fields, seen, strict=True))
        timesteps = TimeStep(np.array(step_types, STEP_TYPE.dtype), *stacked)
        return timesteps, _taken(actions, slice(len(results)))

    def _acted(self, states: list[Any], action: ValueTree, shape: Any, is_real: Any) -> list[Any]:
        states, sent = self._chain.act(states, action, shape)
        pairs = zip(*map(self._inner.actions.flatten, (action, sent)), strict=True)
        if not all(np.array_equal(a[is_real], b[is_real]) for a, b in pairs):
            raise _lost(self.link)
        return states

    def _agents_actions(self, actions: ValueTree, is_real: Mask) -> ValueTree:
        if self.loses_actions:
            raise _lost(self.link)
        if self._forward is None:
            return actions
        real = self._inner.actions.take(actions, is_real)
        try:
            with blaming(self.link.name, "action"):
                mapped = self._forward(real, (int(np.count_nonzero(is_real)),))
        except UnsupportedError as error:
            raise _lost(self.link) from error
        if not _is_finite(mapped) and _is_finite(real):  # A saturated tanh has no inverse.
            raise _lost(self.link)
        return self._outer.actions.spread(mapped, is_real)
