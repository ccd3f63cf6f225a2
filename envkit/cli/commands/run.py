"""Runs a random actor, and prints the specs, the returns and the speed."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import pathlib
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from absl import flags

import envkit
from envkit import loops, specs, wrappers
from envkit.cli import target
from envkit.cli.progress import Progress
from envkit.core.batch import on_members
from envkit.core.bridge import Bridge
from envkit.core.episode import has_ended
from envkit.core.returns import return_text
from envkit.core.stack import find_layer
from envkit.specs.masks import keep_rows_to_masks, needs_masks
from envkit.specs.rows import FieldRows
from envkit.wrappers.step_limit import limits_in
from envkit.wrappers.video import VideoWrapper

USAGE = target.USAGE


def define(values: flags.FlagValues) -> None:
    target.define(values)
    own: dict[str, Any] = {"flag_values": values}
    flags.DEFINE_integer(
        "episodes",
        3,
        "How many episodes to run. A batch rounds it up to the same number for each member.",
        1,
        **own,
    )
    flags.DEFINE_integer("step_limit", 10_000, "Truncates longer episodes; 0 for no cap.", 0, **own)
    flags.DEFINE_string("csv", None, "A file to add a row to for each episode.", **own)
    flags.DEFINE_string("record", None, "A folder for the episodes and metrics.jsonl.", **own)
    flags.DEFINE_bool("video", False, "Films episodes into videos/, under --record.", **own)
    flags.DEFINE_integer("video_every", 1, "Films every n-th episode.", 1, **own)
    flags.DEFINE_integer("batch", None, "Runs this many environments at once.", 1, **own)
    flags.DEFINE_enum("backend", "inline", ["inline", "process", "ray"], "The batch's.", **own)
    flags.DEFINE_integer("workers", None, "Processes, or Ray actors, for the batch.", 1, **own)


@dataclasses.dataclass(frozen=True)
class _Stack:
    """Builds the environment, or one member of a batch, with what the flags add to it."""

    named: target.Target
    step_limit: int | None
    record: pathlib.Path | None
    videos: pathlib.Path | None
    video_every: int

    def __call__(self, seed: int | None, index: int = 0) -> Any:
        environment: Any = wrappers.StepLimitWrapper(self.named(seed), self.step_limit)
        if self.videos is not None and index == 0:
            environment = VideoWrapper(environment, path=self.videos, record_every=self.video_every)
        if self.record is not None:
            metrics = envkit.recording.MetricsWriter(self.record / "metrics.jsonl")
            environment = envkit.recording.EpisodeRecorder(
                environment, self.record, callbacks=[metrics]
            )
        return environment


def _was_capped(environment: Any) -> bool:
    """Whether the episode that has just ended would have gone on without --step_limit."""
    cap: Any = find_layer(environment, wrappers.StepLimitWrapper)
    if any(steps <= cap._step_limit for _, steps in limits_in(cap.environment)):
        return False
    return not has_ended(find_layer(cap, Bridge) or cap)


# An episode's return, its length, and the member that it was in.
_Result = tuple[Any, int, int]


def _one_by_one(environment: Any, seed: int | None, progress: Progress) -> Iterator[_Result]:
    actor = loops.RandomActor(environment.action_spec(), seed)
    loop = loops.EnvironmentLoop(environment, actor, observers=[progress])
    while True:
        result = loop.run_episode()
        yield result["episode_return"], result["episode_length"], 0


def _together(batch: Any, seed: int | None, progress: Progress, each: int) -> Iterator[_Result]:
    """`each` episodes of every member. The first so many of all would favour the short ones."""
    rng, spec = np.random.default_rng(seed), specs.make_environment_spec(batch)
    rows, lengths = FieldRows.of(spec, "run"), np.zeros(batch.size, int)
    returns = [np.zeros((batch.size, *leaf.shape)) for leaf in rows.rewards.structure.leaves]
    left, observation = np.full(batch.size, each), batch.reset().observation
    while len(members := np.flatnonzero(left)):
        actions = batch.sample_actions(rng)
        if needs_masks(spec.actions):
            actions = keep_rows_to_masks(spec, actions, observation, rng)
        timestep = batch.step(rows.actions.take(actions, members), members=members)
        rows.observations.put(observation, members, timestep.observation)
        moved, ended = ~timestep.first(), members[timestep.last()]
        for column, leaf in zip(returns, rows.rewards.flatten(timestep.reward), strict=True):
            column[members] += leaf
        lengths[members] += moved
        left[ended] -= 1
        progress.advance(int(moved.sum()), len(ended))
        for member in ended.tolist():
            own = rows.rewards.unflatten([column[member].copy() for column in returns])
            yield own, int(lengths[member]), member
            for column in (*returns, lengths):
                column[member] = 0


def run(words: list[str], values: flags.FlagValues) -> None:
    named = target.parse(words, values)
    if values.batch is None and values["backend"].present:
        raise ValueError("--backend is for a batch. Add --batch N.")
    if values.workers is not None and (
        values.batch is None or (values["backend"].present and values.backend == "inline")
    ):
        raise ValueError("--workers is for a batch on the process or ray back end. Add --batch N.")
    backend: Any = "process" if values.workers and values.backend == "inline" else values.backend
    record = None if values.record is None else pathlib.Path(values.record).resolve()
    videos = (record or pathlib.Path.cwd()) / "videos" if values.video else None
    build = _Stack(named, values.step_limit or None, record, videos, values.video_every)
    logger = loops.NoOpLogger() if values.csv is None else loops.CSVLogger(values.csv)
    with contextlib.ExitStack() as stack:
        if values.batch is None:
            environment = build(named.seed)
        else:
            environment = envkit.batch.make(
                build, values.batch, backend, named.seed, workers=values.workers
            )
        stack.enter_context(environment)
        print(f"{named.name}\n{specs.table(specs.make_environment_spec(environment))}\n")
        each = math.ceil(values.episodes / (values.batch or 1))
        progress = Progress(total := each * (values.batch or 1))
        stack.callback(progress.bar.close)
        scores = []
        started = time.perf_counter()
        if values.batch is None:
            episodes = _one_by_one(environment, named.seed, progress)
        else:
            episodes = _together(environment, named.seed, progress, each)
        results = zip(range(1, total + 1), episodes, strict=False)
        for number, (episode_return, length, member) in results:
            logger.write(
                {"episode": number, "episode_return": episode_return, "episode_length": length}
            )
            scores.append(episode_return)
            capped = length == values.step_limit and (
                on_members(environment, _was_capped)[member]
                if values.batch
                else _was_capped(environment)
            )
            note = " (the --step_limit cap)" if capped else ""
            progress.bar.clear()
            text = return_text(episode_return)
            print(f"episode {number}: return {text}, {length} steps{note}")
            writes_files = record or videos or values.csv
            if not (writes_files or getattr(sys.stdout, "has_reader", True)):
                return
        rate = progress.steps / (time.perf_counter() - started)
    print(f"mean return {return_text(*scores)}, {rate:.0f} steps a second")
