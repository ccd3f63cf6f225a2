"""Recorded rows in memory: one episode, or a batch of windows."""

from __future__ import annotations

import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from dm_env import StepType

from envkit._types import TimeStep, ValueTree
from envkit.recording.documents import read_run
from envkit.recording.layout import FLAGS, Layout
from envkit.recording.notebook import episode_html
from envkit.specs.structure import leaves_with_paths, map_leaves
from envkit.specs.timesteps import FIRST, LAST, STEP_TYPE


class Rows(Mapping[str, Any]):
    """Arrays by their names in the file, as Dreamer uses them, and as trees by field.

    Row 0 of an episode has the first observation, a zero action, reward 0 and discount 1. Row t
    has the action that led to observation t.

    The samplers make these, from a dict of `arrays` and the folder's `layout` of their names.
    """

    def __init__(self, arrays: dict[str, Any], layout: Layout) -> None:
        self._arrays, self._layout = arrays, layout

    def __getitem__(self, name: str) -> Any:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    @property
    def observation(self) -> ValueTree:
        """The observations, in the structure of their spec."""
        return self._layout.tree("observation", self._arrays)

    @property
    def action(self) -> ValueTree:
        """The actions, in the structure of their spec."""
        return self._layout.tree("action", self._arrays)

    @property
    def reward(self) -> ValueTree:
        """The rewards, in the structure of their spec."""
        return self._layout.tree("reward", self._arrays)

    @property
    def discount(self) -> ValueTree:
        """The discounts. A Dreamer version 2 file has none, so they follow `is_terminal`."""
        return self._layout.tree("discount", self._arrays)

    @property
    def timestep(self) -> TimeStep:
        """All rows as one timestep with their leading axes, as `Pipeline.observe` takes them."""
        step_type = np.where(self["is_first"], FIRST, np.where(self["is_last"], LAST, StepType.MID))
        return TimeStep(
            step_type.astype(STEP_TYPE.dtype), self.reward, self.discount, self.observation
        )

    @property
    def info(self) -> dict[str, Any]:
        """The info entries that were recorded."""
        return self._layout.tree("info", self._arrays)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in self._arrays.items())
        return f"<{type(self).__name__}: {shapes}>"


class Episode(Rows):
    """One episode: `length` steps, and one row more.

    `load_episodes` and the recorder make these, from a file's `arrays`, the folder's `layout` of
    their names, and the `note` in the file's zip comment.

    Attributes:
        path: Its file.
        length: The number of steps.
        ending: `"termination"`, `"truncation"`, or `"interrupted"` by a reset or close.
        seed: The seed that the environment had last been given, or None if unknown.
    """

    def __init__(
        self, arrays: dict[str, Any], layout: Layout, path: pathlib.Path, note: Mapping[str, Any]
    ) -> None:
        super().__init__(arrays, layout)
        self.path, self._note = path, note
        self.length = len(arrays["is_first"]) - 1
        self.seed = note.get("seed")
        ending = "termination" if arrays["is_terminal"][-1] else "truncation"
        self.ending = ending if arrays["is_last"][-1] else "interrupted"

    @property
    def episode_return(self) -> ValueTree:
        """The sum of the rewards, in float64."""
        return map_leaves(lambda _, rows: rows.sum(axis=0, dtype=np.float64), self.reward)

    @property
    def run(self) -> dict[str, Any]:
        """What its recorder noted: `name`, `seed`, `versions` and `config`. Empty if unknown."""
        return read_run(self.path.parent, self._note.get("run")) or {}

    def _repr_html_(self) -> str:
        return episode_html(self, self._layout)

    def with_spec_dtypes(self, field: str) -> Any:
        """The tree of one `field`, cast back to the dtypes of its spec.

        The field is `"observation"`, `"action"`, `"reward"` or `"discount"`. Where `precision`
        rounded a value past its bound, it is put back on the bound.
        """
        columns = self._layout.by_field[field]
        return self._layout.tree(field, {c.name: c.widened(self[c.name].copy()) for c in columns})


def values_by_row(episode: Episode, field: str) -> list[Any]:
    """The field's value at each row, in its spec's dtypes."""
    structure = episode._layout.structures[field]
    leaves = structure.flatten(episode.with_spec_dtypes(field))
    return [
        structure.unflatten([np.array(leaf[row, ...]) for leaf in leaves])
        for row in range(episode.length + 1)
    ]


def layout_of(episode: Episode) -> Layout:
    return episode._layout


def in_spec_dtypes(episode: Episode) -> tuple[TimeStep, ValueTree]:
    """The episode's timestep and its actions, cast back."""
    fields = map(episode.with_spec_dtypes, ("reward", "discount", "observation"))
    return TimeStep(episode.timestep.step_type, *fields), episode.with_spec_dtypes("action")


def named_arrays(
    layout: Layout, timestep: TimeStep, action: ValueTree, info: Any
) -> dict[str, Any]:
    """The arrays that a file of this layout would have for these rows, with any leading axes."""
    values, arrays = {**timestep._asdict(), "action": action, "info": info}, dict[str, Any]()
    for field, columns in layout.by_field.items():
        leaves = layout.structures[field].flatten(values[field])
        arrays.update(zip((column.name for column in columns), leaves, strict=True))
    is_terminal = is_last = timestep.step_type == LAST
    for _, discount in leaves_with_paths(timestep.discount):
        is_terminal = is_terminal & ~discount.any(tuple(range(is_last.ndim, discount.ndim)))
    flags = timestep.step_type == FIRST, is_last, is_terminal
    return arrays | dict(zip(FLAGS, flags, strict=True))
