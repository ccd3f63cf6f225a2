"""A batch on a JAX source, with all its layers, as pure functions."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from envkit._extras import require
from envkit._types import Mask, TimeStep, ValueTree
from envkit.batch.base import BatchEnvironment
from envkit.batch.from_engine import EngineBatch
from envkit.batch.repeating import discounted_rows
from envkit.bridges.engines.jax_functions import JaxEngine, JaxSource, chosen_rows
from envkit.core.batch import batch_layers
from envkit.core.extraction import take
from envkit.core.layer import links_of
from envkit.errors import UnsupportedError
from envkit.pipeline.chained import Pipeline, pipeline_of
from envkit.specs.namespaces import namespace
from envkit.specs.timesteps import FIRST, LAST, MID
from envkit.transforms.chain import StepChain
from envkit.transforms.counting import Tally
from envkit.transforms.links import Link
from envkit.transforms.statistics import CompensatedMoments, Moments, RunningStatistics
from envkit.transforms.streams import Stream
from envkit.wrappers.action_repeat import only_repeats, sum_of

_OWNER = "to_jax"


class State(NamedTuple):
    """What the caller holds.

    Attributes:
        rows: All that has a row for each member.
        ended: The members whose next step starts an episode.
        moments: Those of each set of statistics.
    """

    rows: Any
    ended: Any
    moments: list[dict[str, CompensatedMoments]]


class _Layers:
    """Adjacent layers on `inner`. The state is that of `inner`, and then of each link."""

    def __init__(self, inner: Any, links: Sequence[Link], size: int) -> None:
        self._inner, self._shape = inner, (size,)
        self._chain = StepChain(links[0].transform.source_spec, links)

    def reset(self, key: Any) -> tuple[Any, TimeStep]:
        jax, states = require("jax", "jax"), []
        key, *own = jax.random.split(key, 1 + len(self._chain.links))
        for link, link_key in zip(self._chain.links, own, strict=True):
            state = jax.tree.map(jax.numpy.asarray, link.init(self._shape, 0))
            if link.transform.draws:
                seeds = jax.random.bits(link_key, self._shape, np.uint32).view(np.int32)
                state = state[0], Stream(seeds, state[1].position)
            states.append(state)
        inner, timestep = self._inner.reset(key)
        observed, timestep = self._chain.observe(states, timestep, self._shape)
        return (inner, _with_dtypes_of(states, observed)), timestep

    def step(self, state: Any, actions: ValueTree, restart: Mask) -> tuple[Any, TimeStep]:
        inner, states = state
        states, actions = self._chain.act(states, actions, self._shape, ~restart, restart)
        inner, timestep = self._inner.step(inner, actions, restart)
        states, timestep = self._chain.observe(states, timestep, self._shape)
        return (inner, states), timestep

    def info(self, state: Any) -> dict[str, Any]:
        info = self._inner.info(state[0])
        for link, own in zip(self._chain.links, state[1], strict=True):
            if isinstance(link.transform, Tally):
                info["episode"] = {"r": link.transform.rewards.unflatten(own[1:]), "l": own[0]}
        return info


class _Repeated:
    """Action repeat on `inner`. All rows are computed, and those that stand still are put back."""

    def __init__(self, inner: Any, layer: BatchEnvironment, model: Any) -> None:
        self._inner, self._sum, self._rows = inner, sum_of(model), layer._field_rows
        self.info = inner.info

    def reset(self, key: Any) -> tuple[Any, TimeStep]:
        state, timestep = self._inner.reset(key)
        return state, self._with_sums(timestep, [(timestep.reward, timestep.discount)])

    def step(self, state: Any, actions: ValueTree, restart: Mask) -> tuple[Any, TimeStep]:
        jax, rows = require("jax", "jax"), self._rows

        def again(before: Any, _: None) -> Any:
            goes_on = before[1].step_type == MID
            after = self._inner.step(before[0], actions, jax.numpy.zeros_like(restart))
            reward = rows.rewards.blanked(after[1].reward, ~goes_on)
            discount = rows.discounts.blanked(after[1].discount, ~goes_on)
            return _with_dtypes_of(before, chosen_rows(goes_on, after, before)), (reward, discount)

        stepped, first = self._inner.step(state, actions, restart)
        start, count = (_with_dtypes_of(state, stepped), first), self._sum.terms - 1
        (state, last), more = jax.lax.scan(again, start, length=count)
        later = (jax.tree.map(lambda x, i=i: x[i], more) for i in range(count))
        return state, self._with_sums(last, [(first.reward, first.discount), *later])

    def _with_sums(self, timestep: TimeStep, terms: Sequence[Any]) -> TimeStep:
        xp, rows, first = namespace(timestep.step_type), self._rows, timestep.step_type == FIRST
        reward, discount = discounted_rows(self._sum, rows, terms)
        return timestep._replace(
            reward=rows.rewards.reader.read_in(xp, reward, first.shape),
            discount=rows.discounts.reader.read_in(xp, discount, first.shape),
        )


class JaxFunctions:
    """What `BatchEnvironment.to_jax` returns. The batch itself is never changed."""

    def __init__(self, batch: BatchEnvironment) -> None:
        (source, _), *layers = batch_layers(batch)
        if not (isinstance(source, EngineBatch) and isinstance(source._engine, JaxEngine)):
            raise UnsupportedError(
                f"{_OWNER}: {source!r} is not made of JAX functions. Use a task that is, such as "
                "gymnax:Pendulum-v1, or batch.from_jax. Pipeline.of takes the layers of any other."
            )
        self._batch, self._source, self._rows = batch, JaxSource(source._engine), batch._field_rows
        # Each layer as it now is: an action repeat with its batch, or else its links.
        self._layers = [
            (layer, model) if only_repeats(model) else [*map(dataclasses.replace, links_of(model))]
            for layer, model in layers
        ]
        links: list[Link] = []
        for layer in self._layers:
            if isinstance(layer, list):
                links += layer
            elif learning := [link for link in links if link.statistics and not link.frozen]:
                raise UnsupportedError(
                    f"{_OWNER}: {learning[0].name} would learn from members that stand still "
                    "beneath the action repeat. Put it above that."
                )
        StepChain(source._specs, links).require_statistics()
        if not any(isinstance(link.transform, Tally) for link in links):
            self._layers.insert(0, [Link("Tally", Tally(source._specs))])
        self._statistics = [*dict.fromkeys(link.statistics for link in links if link.statistics)]
        self._moments = [
            {name: _compensated(x) for name, x in statistics.moments.items()}
            for statistics in self._statistics
        ]

    def reset(self, key: Any) -> tuple[State, TimeStep]:
        """A new state, and a FIRST row for each member. Statistics begin as the batch's were."""
        jax = require("jax", "jax")
        moments = jax.tree.map(jax.numpy.asarray, self._moments)
        stack, statistics = self._stack(moments)
        rows, timestep = stack.reset(key)
        moments = _with_dtypes_of(moments, [own.moments for own in statistics])
        return State(rows, timestep.step_type == LAST, moments), timestep

    def step(self, state: State, actions: ValueTree) -> tuple[State, TimeStep]:
        """The next state and timestep. As in the batch, a member restarts after its LAST."""
        restart, reader = state.ended, self._rows.actions.reader
        actions = reader.read_in(namespace(restart), actions, restart.shape)
        stack, statistics = self._stack(state.moments)
        rows, timestep = stack.step(
            state.rows, self._rows.actions.blanked(actions, restart), restart
        )
        after = State(rows, timestep.step_type == LAST, [own.moments for own in statistics])
        return _with_dtypes_of(state, after), timestep

    def info(self, state: State) -> dict[str, Any]:
        """The source's info, and under `"episode"` each member's return `r` and length `l` so far.

        Those are as the outermost `EpisodeStatisticsWrapper` sees them, or else the source's.
        """
        return self._stack(state.moments)[0].info(state.rows)

    def pipeline(self, state: State, above: Any = None) -> Pipeline:
        """`Pipeline.of` the batch, with the statistics that `state` has learnt."""
        if state.ended.ndim != 1:
            raise ValueError("pipeline: this holds several runs. Index each leaf to choose one.")
        learnt = {}
        for statistics, moments in zip(self._statistics, state.moments, strict=True):
            learnt[statistics] = _statistics_of(
                {name: _on_host(x.rounded) for name, x in moments.items()}
            )
        taken = take(self._batch, above, "pipeline")
        parts = [part._replace(link=_with_statistics(part.link, learnt)) for part in taken.parts]
        return pipeline_of(taken._replace(parts=parts))

    def _stack(self, moments: Sequence[Any]) -> tuple[Any, list[Any]]:
        """The layers for one call, and the statistics that they then learn into."""
        own = dict(zip(self._statistics, map(_statistics_of, moments), strict=True))
        stack: Any = self._source
        for layer in self._layers:
            if not isinstance(layer, list):
                stack = _Repeated(stack, *layer)
            elif layer:
                stack = _Layers(
                    stack, [_with_statistics(link, own) for link in layer], self._batch.size
                )
        return stack, [*own.values()]


def _compensated(moments: Moments) -> CompensatedMoments:
    return CompensatedMoments(
        Moments(*map(np.asarray, moments)), Moments(*map(np.zeros_like, moments))
    )


def _statistics_of(moments: dict[str, Any]) -> RunningStatistics:
    statistics = RunningStatistics()
    statistics.moments = moments
    return statistics


def _with_statistics(link: Link, statistics: dict[RunningStatistics, RunningStatistics]) -> Link:
    if link.statistics is None:
        return link
    return dataclasses.replace(link, statistics=statistics[link.statistics])


def _on_host(moments: Moments) -> Moments:
    weight, mean, variance = (np.asarray(x, np.float64)[()] for x in moments)
    return Moments(float(weight), mean, variance)


def _with_dtypes_of(model: Any, tree: Any) -> Any:
    """`scan` needs a state's dtypes to stay as they were."""
    return require("jax", "jax").tree.map(lambda old, new: new.astype(old.dtype), model, tree)
