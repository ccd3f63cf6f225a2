"""What every batch is: the episode protocol, for any of its members."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, NoReturn, ParamSpec

import numpy as np

from envkit._arguments import whole_number
from envkit._declarations import declares, overrides
from envkit._types import (
    BatchTimeStep,
    Indices,
    Mask,
    Members,
    RenderMode,
    SpecTree,
    TimeStep,
    ValueTree,
)
from envkit.batch.autoreset import AutoresetMode
from envkit.batch.locking import Turn, in_turn
from envkit.batch.roster import Roster, Shelf
from envkit.core.batch import Batch, batch_layers
from envkit.core.builds import Build
from envkit.core.infos import copied
from envkit.core.layer import has_statistics
from envkit.core.resets import hiding_keywords, keywords_error
from envkit.core.snapshots import Snapshot, require_snapshot_of
from envkit.core.wrapper import EnvironmentWrapper, own_attribute
from envkit.errors import SpecError, UnsupportedError
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.notebook import layers_html
from envkit.specs.reading import LeafReader
from envkit.specs.rows import FieldRows, Rows, batched
from envkit.specs.sampling import Sampler
from envkit.specs.structure import copy_spec, is_namedtuple
from envkit.specs.timesteps import FIRST, FIRST_ARRAY, LAST_ARRAY, STEP_TYPE
from envkit.transforms.statistics import RunningStatistics

if TYPE_CHECKING:
    from typing_extensions import Self

    from envkit.batch.to_jax import JaxFunctions

MAX_SIZE = 1_000_000
# The methods that give each timestep of a batch, be it inside another, for the checker to hear.
TIMESTEP_HOOKS = ("_start", "_receive")
_P = ParamSpec("_P")


class BatchEnvironment(Batch):
    """`size` environments with the same `spec`, stepped together or a few at a time.

    Every leaf of an action or a timestep has a leading axis of `size`. `spec` is the
    `EnvironmentSpec` of one member. A member restarts on the step after its LAST, and ignores its
    action on that step, even an invalid one.

    FIRST rows carry reward 0 and discount 1. `members` is always indices or a boolean mask, and
    None is all of them.

    A subclass supplies `_reset` and `_step`; what they return is copied and cast to the specs.
    It may add `_step_members`, `_infos`, `_reseed`, `_get_state` with `_set_state`, `_render` and
    `_close`.

    - `_reset(members)` takes indices, and returns a first observation for each.
    - `_step(actions, restart)` begins an episode where the mask `restart` is true.
    - `_step_members(members, actions, restart)` has a row for each of `members`, and serves for
      `_step` too. Without it, the batch refuses to step only some members, and refuses
      `receive_ready` and action repeat.

    The base checks actions, tracks who must restart and fills in FIRST rows. Arrays that a batch
    hands out are yours, and are never views of shared memory. `step_type` is int8.

    >>> import numpy as np
    >>> from dm_env import StepType, TimeStep
    >>> from envkit.specs import Array, DiscreteArray, EnvironmentSpec
    >>> class Counters(BatchEnvironment):
    ...     def __init__(self, size):
    ...         number = Array((), float)
    ...         super().__init__(EnvironmentSpec(number, DiscreteArray(3), number, number), size)
    ...         self.total = np.zeros(size)
    ...     def _reset(self, members):
    ...         self.total[members] = 0
    ...         return self.total[members]
    ...     def _step(self, actions, restart):
    ...         self.total = np.where(restart, 0, self.total + actions)
    ...         done = self.total >= 2
    ...         step_type = np.where(done, StepType.LAST, StepType.MID)
    ...         return TimeStep(step_type, actions, ~done, self.total)
    >>> batch = Counters(2)
    >>> [batch.step([1, 2]).observation.tolist() for _ in range(3)]
    [[0.0, 0.0], [1.0, 2.0], [2.0, 0.0]]
    """

    # How many generators each member's own layers have.
    _member_streams = 0
    # The one process that may use it, if it has workers.
    _owner_pid: int | None = None
    # Whether `_infos` and `_render` give copies. An override voids it.
    _gives_copies = True

    def __init__(self, spec: EnvironmentSpec, size: int) -> None:
        self._size = whole_number(self, "size", size, 1, MAX_SIZE)
        named = spec._asdict() if is_namedtuple(spec) else {}
        parts = map(named.get, EnvironmentSpec._fields, spec)
        self._specs: EnvironmentSpec = copy_spec(EnvironmentSpec(*parts))
        self._field_rows = FieldRows.of(self._specs, self._label())
        self._step_types = LeafReader(STEP_TYPE, copy=True, owner=self._label(), field="step_type")
        self._roster, self._turn, self._closed = Roster(self._size), Turn(), False
        self._sent = Shelf(self._roster)
        self._sampler: Sampler | None = None

    @property
    def size(self) -> int:
        """The number of members."""
        return self._size

    @property
    def frozen(self) -> bool:
        """Set it to stop, or to resume, the updates of every normaliser, the members' included."""
        return own_attribute(self, "frozen")

    @frozen.setter
    def frozen(self, frozen: bool) -> None:
        if not self._freeze(frozen):
            vars(self)["frozen"] = frozen

    @property
    def statistics(self) -> Any:
        """The `RunningStatistics` of the outermost normaliser on the whole batch."""
        return own_attribute(self, "statistics")

    @statistics.setter
    def statistics(self, statistics: Any) -> None:
        bottom = batch_layers(self)[0][0]
        if isinstance(statistics, RunningStatistics) and any(bottom._on_members(has_statistics)):
            raise UnsupportedError(
                f"{self!r} has its normalisers in its members. Give them `statistics=` as they are "
                "built, or put one on the whole batch with batch.wrap."
            )
        vars(self)["statistics"] = statistics

    @property
    def _ended(self) -> Mask:
        return self._roster.ended

    def __len__(self) -> int:
        return self._size

    def observation_spec(self) -> SpecTree:
        return copy_spec(self._specs.observations)

    def action_spec(self) -> SpecTree:
        return copy_spec(self._specs.actions)

    def reward_spec(self) -> SpecTree:
        return copy_spec(self._specs.rewards)

    def discount_spec(self) -> SpecTree:
        return copy_spec(self._specs.discounts)

    def batched_spec(self) -> EnvironmentSpec:
        """The four specs with the leading axis. Their bounds hold what FIRST rows carry."""
        pairs = zip(self._specs, (None, None, 0, 1), strict=True)
        return EnvironmentSpec(*(batched(spec, self._size, number) for spec, number in pairs))

    def sample_actions(self, rng: np.random.Generator | int) -> ValueTree:
        """An action for each member, as by `specs.sample`. `rng` is a NumPy generator or a seed."""
        if self._sampler is None:
            self._sampler = Sampler(self._specs.actions, (self._size,))
        return self._sampler(np.random.default_rng(rng))

    @in_turn
    def reset(self, members: Members | None = None, **keywords: NoReturn) -> BatchTimeStep:
        """Starts new episodes for `members`, or for all, and leaves the others as they are.

        The timestep has a FIRST row for each of `members`, in their order, with reward 0 and
        discount 1.
        """
        if keywords:
            raise keywords_error(self, keywords)
        indices = self._choose("reset", members)
        self._ended[indices] = True
        if not len(indices):
            return self._first(self._field_rows.observations.blank(0), 0)
        timestep = self._start(indices)
        self._ended[indices] = False
        return timestep

    hiding_keywords(reset)  # As a decorator, it would hide `members` from type checkers.

    def step(
        self, actions: ValueTree, restart: Members | None = None, *, members: Members | None = None
    ) -> BatchTimeStep:
        """Steps each member with its row of `actions`, and returns a timestep of such rows.

        A member that is fresh, or whose last row was LAST, ignores its action and starts an
        episode. Its row is then FIRST, with reward 0 and discount 1, and is no transition to
        learn from. So do the members in `restart`. A LAST row has the true last observation, and
        discount 0 only for a termination.

        With `members`, the actions and the timestep have a row for each of those, in their order.
        The others stand still. `restart` still has indices in the whole batch.

        Raises:
            SpecError: An action does not fit its spec. No member has stepped.
            UnsupportedError: The source can only step all its members.
        """
        with self._turn.lock:
            try:
                return self._take(self._give("step", actions, restart, members))
            except BaseException as error:
                if not isinstance(error, Exception):
                    self._abandon()
                raise

    def send(
        self, actions: ValueTree, restart: Members | None = None, *, members: Members | None = None
    ) -> None:
        """The first half of `step`. It returns at once, and workers step in the meantime.

        `actions`, `restart` and `members` are as for `step`. Other members may still be stepping.
        Until these are received, no other call may name them.
        """
        with self._turn.lock:
            try:
                self._give("send", actions, restart, members)
            except BaseException as error:
                if not isinstance(error, Exception):
                    self._abandon()
                raise

    def receive(self) -> BatchTimeStep:
        """The second half of `step`: waits for all that were sent. Rows are in the order sent."""
        with self._turn.lock:
            return self._take(self._under_way("receive", 1))

    @in_turn
    def receive_ready(self, count: int) -> tuple[Indices, BatchTimeStep]:
        """Waits until `count` of the members that were sent have stepped, whichever they are.

        If more are ready, it takes those sent earliest. Each member's run is the same as when all
        step together, but for statistics that members share.

        A worker steps its own members one after another, and `get_info`, `call` and `reset` wait
        for it too. Members that are sent while it is busy start at your next call. Inline and on
        JAX, members step when you ask for them, in the order sent. So do EnvPool's, unless it has a
        `batch_size`.

        Returns:
            Their indices, those sent earliest first, and a timestep with a row for each.
        """
        count = whole_number("receive_ready", "count", count, 1, self._size)
        self._under_way("receive_ready", count)
        self._require_holds("receive_ready")
        try:
            members = self._ready(count)
        except UnsupportedError:  # Nothing has moved.
            raise
        except BaseException:
            self._abandon()
            raise
        return members.copy(), self._take(members)

    def _give(
        self, method: str, actions: ValueTree, restart: Members | None, members: Members | None
    ) -> Indices:
        roster, chosen = self._roster, self._choose(method, members)
        if chosen is not roster.everyone:
            self._require_holds(f"{method}(members=)")
        restarts = roster.ended.copy()
        if restart is not None:
            restarts[self._within(method, restart, chosen)] = True
        restarts = restarts if chosen is roster.everyone else restarts[chosen]
        if len(chosen):
            self._send(chosen, self._read_actions(chosen, actions, restarts), restarts)
            roster.begin(chosen)
        return chosen

    def _within(self, method: str, restart: Members, members: Indices) -> Indices:
        chosen = self._roster.indices(method, restart, "restart")
        if members is not self._roster.everyone and len(others := np.setdiff1d(chosen, members)):
            raise ValueError(
                f"{method}: restart names member {others[0]}, which is not among members. Both "
                "are indices in the whole batch."
            )
        return chosen

    def _take(self, members: Indices) -> TimeStep:
        if not len(members):
            return self._first(self._field_rows.observations.blank(0), 0)
        try:
            timestep = self._receive(members)
            self._roster.finish(members, timestep.step_type == LAST_ARRAY)
            return timestep
        except BaseException:
            self._abandon()
            raise

    def _abandon(self) -> None:
        """Ends every episode, since some members may have moved on unseen."""
        self._roster.abandon()

    def wrap(
        self, wrapper: Callable[Concatenate[Any, _P], Any], /, *args: _P.args, **kwargs: _P.kwargs
    ) -> BatchEnvironment:
        """This batch under `wrapper(environment, *args, **kwargs)`, applied to all rows at once.

        The result equals wrapping each member, but that a normaliser keeps one set of statistics
        for them all. It takes every wrapper that is made of transforms, `ActionRepeatWrapper`, and
        a subclass of `transforms.Stateful`. Any other is an `UnsupportedError`.

        `wrapper` may also be a function that applies several. Every member begins a new episode.
        Use only the result from then on, and closing it closes this batch.

        - Row i of a random wrapper is seeded with `member_seed(seed, i)`, from the wrapper's seed
          if you gave one, or else from the batch's.
        - The `Map` wrappers call your function once for each row, unless it is `batched`.
        - Under `ActionRepeatWrapper`, members whose episode has ended stand still for the other
          repeats. `receive_ready` cannot pass through it.
        - When a layer ends an episode, as a step limit does, the layers beneath are told, in the
          members too.
        - A wrapper's attributes can be reached on the batch, and `call` and `get` look in these
          wrappers before the members. With `EpisodeStatisticsWrapper`, `finished_episodes` and
          `num_episodes` cover all members, while `get` and `get_info` give each member's own.
        - One wrapper object serves all members, so it cannot read any member's info.
        """
        from envkit.batch.wrapping import wrapped

        return wrapped(self, wrapper, args, kwargs)

    def as_environment(self) -> EnvironmentWrapper:
        """A batch of one as a plain dm_env."""
        from envkit.batch.single import as_environment

        return as_environment(self)

    def to_gymnasium(
        self, render_mode: RenderMode | None = None, autoreset_mode: AutoresetMode = "NextStep"
    ) -> Any:
        """This batch as a `gymnasium.vector.VectorEnv`, in any of its autoreset modes.

        - `reset(seed=n)` seeds member i with `n + i`, as Gymnasium does, and with it row i of each
          random wrapper on the batch. A list of seeds is used as it is. A batch whose members
          cannot be seeded one by one is reseeded with n.
        - The info has a column for each key, and a mask under `_key`. A column keeps every member's
          value: 1 and 0.5 make an array of floats, while 1 and `"lost"`, or arrays of two shapes,
          make an array of objects.
        - The reset option `reset_mask` chooses members. Other options go to their Gymnasium
          sources.
        - `call`, `get_attr` and `set_attr` reach the members' wrappers and sources.

        Args:
            render_mode: `"rgb_array"`, for `render` to give frames.
            autoreset_mode: `"NextStep"`, `"SameStep"` or `"Disabled"`.
        """
        from envkit.batch.to_vector import VectorAdapter

        return VectorAdapter(self, render_mode, autoreset_mode)

    def to_jax(self) -> JaxFunctions:
        """This batch, on a JAX source, as pure functions for `jit`, `scan`, `vmap` and `grad`.

        They have all its layers, and its normalisers learn in their state.

        - `reset(key)` and `step(state, actions)` give the next state and a timestep. Members
          restart as in any batch, and random layers draw from the key. Statistics begin as the
          batch's stood.
        - `info(state)` gives the source's info as arrays. It always has the keys of a step, and at
          FIRST those that the reset lacks are 0. `["episode"]["r"]` and `["l"]` are each member's
          return and length so far: the source's, unless the stack has an
          `EpisodeStatisticsWrapper`.
        - `pipeline(state, above=None)` gives a `Pipeline` with the statistics learnt so far.

        A function of your own in a layer must use only operators or JAX, and have no state or
        random numbers. A normaliser that learns must be above any action repeat.
        """
        from envkit.batch.to_jax import JaxFunctions

        return JaxFunctions(self)

    def to_sb3(self, render_mode: RenderMode | None = None) -> Any:
        """This batch as a `VecEnv` of Stable-Baselines3 (extra `sb3`).

        A member restarts on the step that ends its episode. Its info then has
        `terminal_observation`, and `TimeLimit.truncated` tells a truncation.

        The trainer's seed s gives member i the seed `s + i`, so a run equals one on `DummyVecEnv`.
        With a `render_mode` of `"rgb_array"`, it renders. An `EpisodeStatisticsWrapper`, on the
        batch or in its members, makes `env_is_wrapped(Monitor)` true, and `evaluate_policy` reports
        the returns that it saw.
        """
        from envkit.batch.to_sb3 import to_sb3

        return to_sb3(self, render_mode)

    @in_turn
    def get_info(self, members: Members | None = None) -> list[dict[str, Any]]:
        """For each of `members`, the info of its last step or reset.

        Infos leave a worker only when they are asked for.
        """
        return self._own("_infos", self._infos(self._choose("get_info", members)))

    @in_turn
    def call(
        self, name: str, /, *args: Any, members: Members | None = None, **kwargs: Any
    ) -> list[Any]:
        """Calls a method of each of `members`. `name` may have dots, as in `"physics.time"`."""
        return self._access(self._choose("call", members), name, (args, kwargs))

    @in_turn
    def get(self, name: str, members: Members | None = None) -> list[Any]:
        """Reads an attribute of each of `members`. `name` may have dots."""
        return self._access(self._choose("get", members), name, None)

    @in_turn
    def render(self, members: Members | None = None) -> list[Any]:
        """An RGB frame of each of `members`."""
        return self._own("_render", self._render(self._choose("render", members)))

    @in_turn
    def reseed(self, seed: int) -> None:
        """Restarts every generator from `seed`. Nothing is reset: call `reset` next."""
        self._require_idle("reseed")
        seed = whole_number(self, "seed", seed, 0, 2**32 - 1)
        self._reseed(seed)
        self._given_seed = seed

    @in_turn
    def snapshot(self) -> Snapshot:
        """Saves every member, mid-episode, for any number of calls of `restore`."""
        self._require_idle("snapshot")
        return Snapshot(self._how_built, self._ended.copy(), self._get_state())

    @in_turn
    def restore(self, snapshot: Snapshot) -> None:
        """Puts this batch, or one built the same way, back as it was at `snapshot`."""
        self._require_idle("restore")
        require_snapshot_of(self._how_built, snapshot)
        self._set_state(snapshot.inner)
        self._ended[:] = snapshot.state

    @in_turn
    def close(self) -> None:
        """Closes every member, and ends every worker. A second call does nothing.

        It waits up to the batch's `timeout` for the members, and raises any error that one of them
        gives. After a fault or Ctrl-C, or if a step under way goes on for another second, the wait
        is ten seconds. Then the worker is killed, with any process that it started. Shared memory
        is anonymous, so the system frees it when the last process that maps it ends.

        A worker can outlive its parent in one case: it is stuck in native code that holds the GIL,
        and the parent gets SIGKILL. It then stays until that code returns.
        """
        if not (self._closed or self._is_inherited()):
            self._closed = True
            self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{self._kind()}>"

    def _repr_html_(self) -> str:
        found = [(layer._label(), layer._specs) for layer, _ in batch_layers(self)]
        return layers_html(f"A batch of {self._size}, with the specs of one member", found)

    # The hooks of a user's batch.

    def _reset(self, members: Indices) -> ValueTree:
        """Starts an episode at each of these indices, and returns a first observation for each."""
        raise self._unsupported("reset", "_reset(members)")

    def _step(self, actions: ValueTree, restart: Mask) -> TimeStep:
        """Steps all members, and starts a new episode wherever the mask `restart` is true.

        In those rows the action is a valid placeholder, and only the observation returned counts.
        """
        return self._step_members(self._roster.everyone.copy(), actions, restart)

    def _step_members(self, members: Indices, actions: ValueTree, restart: Mask) -> TimeStep:
        """As `_step`, with a row for each of these indices. The other members stand still."""
        raise self._unsupported("step", "_step(actions, restart)")

    def _infos(self, members: Indices) -> list[dict[str, Any]]:
        return [{} for _ in members]

    def _reseed(self, seed: int) -> None:
        raise self._unsupported("be reseeded", "_reseed(seed)")

    def _get_state(self) -> Any:
        """A private copy of everything that decides the members' future."""
        raise self._unsupported("be saved", "_get_state() and _set_state(state)")

    def _set_state(self, state: Any) -> None:
        """The reverse of `_get_state`. It must leave `state` fit for another use."""
        raise self._unsupported("be restored", "_get_state() and _set_state(state)")

    def _render(self, members: Indices) -> list[Any]:
        raise self._unsupported("render", "_render(members)")

    def _can_render(self) -> bool:
        return type(self)._render is not BatchEnvironment._render

    def _access(self, members: Indices, name: str, arguments: Any) -> list[Any]:
        raise UnsupportedError(
            f"The members of {type(self).__name__} are rows of arrays, and have no {name!r}. "
            "Use the batch's own attributes."
        )

    def _assign(self, members: Indices, name: str, values: Sequence[Any]) -> None:
        """Sets an attribute of each of these members to its own value."""
        BatchEnvironment._access(self, members, name, None)

    def _close(self) -> None:
        """Frees what the batch holds."""

    # envkit's own batches override these. They are given private, valid actions, and return
    # arrays that nothing else holds. `members` is `_roster.everyone` itself for the whole batch.

    def _start(self, members: Indices) -> TimeStep:
        count = len(members)
        return self._first(
            self._field_rows.observations.read(self._reset(members.copy()), count), count
        )

    def _send(self, members: Indices, actions: ValueTree, restart: Mask) -> None:
        """Begins a step of these members, or keeps it for `_receive` to take."""
        self._sent.put(members, [restart, *self._field_rows.actions.flatten(actions)])

    def _ready(self, count: int) -> Indices:
        """Waits until `count` members can be received, and says which."""
        return self._roster.under_way[:count]

    def _receive(self, members: Indices) -> TimeStep:
        restart, *leaves = self._sent.take(members)
        actions = self._field_rows.actions.unflatten(leaves)
        if members is self._roster.everyone:
            return self._read_step(self._step(actions, restart.copy()), restart)
        return self._read_step(self._step_members(members.copy(), actions, restart.copy()), restart)

    def _cut(self, members: Indices) -> None:
        """Hears that a layer above has ended the episodes of these members."""

    def _truncate(self, members: Indices) -> None:
        self._ended[members] = True
        self._cut(members)

    def _scored(self, timestep: TimeStep, members: Indices) -> ValueTree:
        return self._field_rows.rewards.take(timestep.reward, members)

    def _holds(self) -> bool:
        return overrides(self, BatchEnvironment, "_step_members")

    def _first(self, observation: ValueTree, count: int) -> TimeStep:
        rows, step_type = self._field_rows, FIRST_ARRAY.repeat(count)
        return TimeStep(
            step_type, rows.rewards.blank(count), rows.discounts.blank(count), observation
        )

    def _read_step(self, timestep: TimeStep, restart: Mask) -> TimeStep:
        step_type, reward, discount, observation = timestep
        step_type = self._step_types.read(step_type, restart.shape)
        step_type[restart] = FIRST
        first = self._step_types.in_range(step_type) == FIRST_ARRAY
        return TimeStep(
            step_type,
            self._read_rows(self._field_rows.rewards, reward, first),
            self._read_rows(self._field_rows.discounts, discount, first),
            self._field_rows.observations.read(observation, len(restart)),
        )

    @functools.cached_property
    def _copying_hooks(self) -> set[str]:
        return {hook for hook in ("_infos", "_render") if declares(self, "_gives_copies", {hook})}

    def _own(self, hook: str, results: list[Any]) -> list[Any]:
        """Copies what a user's hook has returned, which it may write to again."""
        return results if hook in self._copying_hooks else copied(results, {})

    def _read_rows(self, rows: Rows, value: ValueTree, ignored: Mask) -> ValueTree:
        size = len(ignored)
        if not (skipped := int(np.count_nonzero(ignored))):
            return rows.read(value, size)
        if skipped == size:
            return rows.blank(size)
        try:  # The ignored rows are nearly always valid too.
            result = rows.read(value, size)
        except SpecError:
            return rows.spread(
                rows.read(rows.take_loose(value, ~ignored), size - skipped), ~ignored
            )
        for column, blank in zip(rows.flatten(result), rows.blanks, strict=True):
            column[ignored] = blank
        return result

    def _read_actions(self, members: Indices, actions: ValueTree, restart: Mask) -> ValueTree:
        rows = self._field_rows.actions
        try:
            return self._read_rows(rows, actions, restart)
        except SpecError:
            # Again, row by row, to name the member.
            for place in np.flatnonzero(~restart):
                row = rows.take_loose(actions, np.arange(len(members)) == place)
                try:
                    rows.read_one(rows.take(row, 0))
                except SpecError as error:
                    problem = f"for member {members[place]}, {error.problem}"
                    named = SpecError(problem, error.fix, error.path)
                    raise named.within(self._label(), "action") from None
            raise

    def _choose(self, method: str, members: Members | None) -> Indices:
        """The indices of `members`, for a method that needs those to be at rest."""
        self._require_open(method)
        return self._roster.at_rest(method, members)

    def _under_way(self, method: str, count: int) -> Indices:
        self._require_open(method)
        if (found := len(self._roster.under_way)) < count:
            cause = f"only {found} of {count} steps are" if found else "no step is"
            raise RuntimeError(f"{method}: {cause} under way. Call send(actions) first.")
        return self._roster.under_way

    def _require_holds(self, feature: str) -> None:
        if not self._holds():
            source = batch_layers(self)[0][0]._label()
            raise UnsupportedError(
                f"{feature} needs some members to stand still, and {source} can only step them "
                "all. Use batch.make, or give a batch of your own _step_members."
            )

    def _require_idle(self, method: str) -> None:
        self._choose(method, None)

    def _require_open(self, method: str) -> None:
        if self._owner_pid is not None and self._is_inherited():
            raise RuntimeError(
                f"{method}: this batch's workers belong to the process that made it, and this is "
                "a fork of that. Make a batch here."
            )
        if self._closed:
            raise RuntimeError(f"{method}: this batch is closed. Make a new one.")

    def _is_inherited(self) -> bool:
        return self._owner_pid is not None and self._owner_pid != os.getpid()

    def _kind(self) -> str:
        return f"{self._label()} of {self._size}"

    @functools.cached_property
    def _how_built(self) -> Build:
        return Build.of(self._kind(), self._specs, **self._build_settings())

    def _build_settings(self) -> dict[str, Any]:
        """What the state depends on, beyond the size and the specs."""
        return {}

    def _unsupported(self, action: str, needed: str) -> UnsupportedError:
        return UnsupportedError(f"{type(self).__name__} cannot {action}. Give it {needed}.")
