"""Runs an agent in a batch, and adds up each member's rewards."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from dm_env.specs import Array

from envkit._arguments import real_number, whole_number
from envkit._types import FilePath, Indices, LeafValue, Mask, TimeStep, ValueTree
from envkit.core.batch import Batch, batch_layers, holds_members, renders, scored_rewards, truncate
from envkit.core.layer import links_of
from envkit.errors import UnsupportedError
from envkit.loops.loggers import Logger
from envkit.media.pictures import screen_axes, to_rgb
from envkit.media.video_file import VideoWriter
from envkit.specs.environment import make_environment_spec
from envkit.specs.rows import FieldRows
from envkit.specs.timesteps import FIRST, LAST, MID
from envkit.wrappers.action_repeat import only_repeats

if TYPE_CHECKING:
    from envkit.batch.base import BatchEnvironment

_OWNER = "run_rollouts"
_FILMED = 16


class _Pair(NamedTuple):
    observations: Any
    returns: Any


class Rollouts(_Pair):
    """What `run_rollouts` returns. It unpacks into its first two.

    Attributes:
        observations: Each member's observation at the end of its last counted episode.
        returns: Each member's discounted return, in float64 and in the reward's structure.
        lengths: The steps of each episode, along the axes of `returns`.
        infos: The last info of each episode, in lists along those axes.
    """

    lengths: Any
    infos: list[Any]


def _tiled(frames: Any) -> Any:
    """Frames of one size in a grid, row by row."""
    columns = math.ceil(math.sqrt(len(frames)))
    rows = math.ceil(len(frames) / columns)
    height, width, _ = frames[0].shape
    grid = np.zeros((rows * columns, height, width, 3), np.uint8)
    grid[: len(frames)] = frames
    grid = grid.reshape(rows, columns, height, width, 3).swapaxes(1, 2)
    return grid.reshape(rows * height, columns * width, 3)


def _camera(env: BatchEnvironment) -> Callable[[Any], Any]:
    """A function from the batch's observations to one frame of video."""
    if renders(env):
        return lambda _: _tiled(env.render(range(min(env.size, _FILMED))))
    spec = env.observation_spec()
    if isinstance(spec, Array) and (axes := screen_axes(spec)):
        return lambda observations: _tiled([to_rgb(row, axes) for row in observations[:_FILMED]])
    raise UnsupportedError(
        f"{_OWNER}: {env!r} neither renders nor observes uint8 images. Leave video out."
    )


class _Tally:
    """The episodes of each member that count."""

    def __init__(self, env: BatchEnvironment, episodes: int, observations: Any) -> None:
        self._episodes = episodes
        self.rows = FieldRows.of(make_environment_spec(env), _OWNER)
        self.finished = np.zeros(env.size, int)
        self.lengths = np.zeros((env.size, episodes), int)
        self.infos: list[list[Any]] = [[] for _ in range(env.size)]
        self.observations = self.rows.observations.read(observations, env.size)
        leaves = self.rows.rewards.structure.leaves
        self.returns = [np.zeros((env.size, episodes, *leaf.shape)) for leaf in leaves]

    def counting(self) -> Mask:
        return self.finished < self._episodes

    def add(self, members: Indices, first: Mask, reward: ValueTree, factor: float) -> LeafValue:
        """Adds a row for each of these members, and returns the lengths of their episodes."""
        # An episode that restarts with no LAST was interrupted, and does not count.
        for column in (self.lengths, *self.returns):
            column[members[first], self.finished[members[first]]] = 0
        episodes = members, self.finished[members]
        weights = factor ** self.lengths[episodes]
        for total, leaf in zip(self.returns, self.rows.rewards.flatten(reward), strict=True):
            total[episodes] += (leaf.T * weights).T
        self.lengths[episodes] += ~first
        return self.lengths[episodes]

    def finish(self, member: int, observations: Any, info: Any) -> tuple[Any, int]:
        """Ends a member's episode, and returns its return and its length."""
        rows, episode = self.rows.observations, (member, self.finished[member])
        rows.put(self.observations, member, rows.take(observations, member))
        self.infos[member].append(info)
        self.finished[member] += 1
        totals = [total[episode].copy() for total in self.returns]
        return self.rows.rewards.unflatten(totals), int(self.lengths[episode])

    def rollouts(self, many: bool) -> Rollouts:
        lengths, *returns = (x if many else x[:, 0] for x in (self.lengths, *self.returns))
        result = Rollouts(self.observations, self.rows.rewards.unflatten(returns))
        result.lengths = lengths
        result.infos = self.infos if many else [own[0] if own else {} for own in self.infos]
        return result


def _step(
    env: BatchEnvironment, rows: FieldRows, actions: ValueTree, going: Mask, observations: Any
) -> TimeStep:
    """Steps the members that are `going`, alone if the others can stand still.

    The rows of those are then FIRST, which is no transition to learn from.
    """
    if going.all() or not holds_members(env):
        return env.step(actions)
    stepped = env.step(rows.actions.take_loose(actions, going), members=going)
    step_type = np.full(env.size, FIRST, stepped.step_type.dtype)
    observations = rows.observations.read(observations, env.size)
    step_type[going] = stepped.step_type
    rows.observations.put(observations, going, stepped.observation)
    paid = (
        rows.rewards.spread(stepped.reward, going),
        rows.discounts.spread(stepped.discount, going),
    )
    return TimeStep(step_type, *paid, observations)


def _require_own_rewards(env: BatchEnvironment) -> None:
    """Refuses an action repeat that has summed rewards which were conditioned for a learner."""
    conditioning: list[str] = []
    for _, model in batch_layers(env)[1:]:
        if conditioning and only_repeats(model):
            raise UnsupportedError(
                f"{_OWNER}: {type(model).__name__} sums the rewards of {conditioning[0]}, so the "
                "task's own returns are lost. Wrap the batch in the action repeat first."
            )
        conditioning += (x.name for x in links_of(model) if x.transform.conditions_rewards)


def run_rollouts(
    env: BatchEnvironment,
    agent: Any,
    step_limit: int | None = None,
    discount_factor: float = 1.0,
    *,
    episodes_per_member: int | None = None,
    initial_observations: ValueTree = None,
    logger: Logger | None = None,
    video: FilePath | None = None,
    frame_rate: float = 30,
) -> Rollouts:
    """Runs every member to the end of its first episode, or of several.

    The reward of an episode's step t, counted from 0, has weight `discount_factor ** t`, and the
    last one counts too. Returns are the task's own: they are taken from beneath the batch's layers
    that only normalise, scale, clip or sign rewards. A member that is done stands still, or, if
    the source cannot hold it, goes on uncounted.

    The agent still gets the rewards of the whole stack, and a FIRST row for a member that stands
    still. Layers in the members count as part of the task. So do the batch's reward layers if
    another layer above them changes rewards, as any `Stateful` of your own may. Beneath the batch's
    action repeat, they are refused.

    >>> from envkit import batch
    >>> from envkit.testing import fakes
    >>> env = batch.make(lambda index: fakes.CountingEnvironment(2 + index), 2)
    >>> run_rollouts(env, lambda observations: [0, 0], discount_factor=0.5).returns.tolist()
    [2.0, 2.75]

    Args:
        env: The batch. It is left open.
        agent: A function from a batch of observations to a batch of actions, or an object with
            such a `select_action`. If it has `observe_first` or `observe`, they are called too.
        step_limit: The most steps of one episode.
        discount_factor: From 0 to 1.
        episodes_per_member: If given, returns have a second axis of this length.
        initial_observations: Goes on from where the batch stands, and these, without a reset.
        logger: Gets a row as each episode ends: `member`, `episode_return`, `episode_length`,
            and the run's `episodes`, `steps` and `steps_per_second`.
        video: An mp4 or GIF file for the first 16 members, in a grid. Frames come from `render`,
            or else from image observations. Needs the `video` extra.
        frame_rate: The video's frames a second.
    """
    if not isinstance(env, Batch):
        raise TypeError(
            f"{_OWNER}: expected a batch, got {type(env).__name__}. Use envkit.batch.make, or "
            "EnvironmentLoop for one environment."
        )
    _require_own_rewards(env)
    act = getattr(agent, "select_action", agent)
    if not callable(act):
        raise TypeError(f"{_OWNER}: agent must be a function or have select_action, got {agent!r}.")
    limit = math.inf if step_limit is None else whole_number(_OWNER, "step_limit", step_limit, 0)
    discount_factor = real_number(_OWNER, "discount_factor", discount_factor, 0, 1)
    many = episodes_per_member is not None
    episodes = 1
    if many:
        episodes = whole_number(_OWNER, "episodes_per_member", episodes_per_member, 1, 10**7)
    with contextlib.ExitStack() as stack:
        if video is not None:
            camera = _camera(env)
            writer = stack.enter_context(VideoWriter(video, frame_rate=frame_rate))
        observations = initial_observations
        if observations is None:
            timestep = env.reset()
            observations = timestep.observation
            if hasattr(agent, "observe_first"):
                agent.observe_first(timestep)
        tally = _Tally(env, episodes, observations)
        steps, started = 0, time.perf_counter()
        while True:
            if video is not None:
                writer.write(camera(observations))
            if not limit or not (going := tally.counting()).any():
                break
            actions, members = act(observations), np.flatnonzero(going)
            timestep = _step(env, tally.rows, actions, going, observations)
            observations, step_type = timestep.observation, timestep.step_type[members]
            reward = scored_rewards(env, timestep, members)
            lengths = tally.add(members, step_type == FIRST, reward, discount_factor)
            steps += int(np.count_nonzero(step_type != FIRST))
            is_cut = (step_type == MID) & (lengths >= limit)
            # A member's last episode stays open, so that the caller can go on from there.
            truncate(env, members[is_cut & (tally.finished[members] + 1 < episodes)])
            ended = members[is_cut | (step_type == LAST)]
            timestep.step_type[ended] = LAST
            infos = env.get_info(ended) if len(ended) else ()
            for member, info in zip(ended.tolist(), infos, strict=True):
                episode_return, length = tally.finish(member, observations, info)
                if logger is not None:
                    row = {
                        "member": member,
                        "episode_return": episode_return,
                        "episode_length": length,
                        "episodes": int(tally.finished.sum()),
                        "steps": steps,
                        "steps_per_second": steps / (time.perf_counter() - started),
                    }
                    logger.write(row)
            if hasattr(agent, "observe"):
                agent.observe(actions, timestep)
    return tally.rollouts(many)
