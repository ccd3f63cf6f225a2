"""The episode protocol that every batch shares."""

from __future__ import annotations

import abc
import functools
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from envkit._arguments import whole_number
from envkit._types import BatchTimeStep, Indices, Mask, Members, SpecTree, TimeStep, ValueTree
from envkit.batch.turns import Turn, in_turn
from envkit.core.batch import Batch, batch_layers
from envkit.core.builds import Build
from envkit.core.infos import copied
from envkit.core.layer import has_statistics
from envkit.core.snapshots import Snapshot, require_snapshot_of
from envkit.core.wrapper import own_attribute
from envkit.errors import SpecError, UnsupportedError
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.notebook import layers_html
from envkit.specs.reading import LeafReader
from envkit.specs.rows import FieldRows, Rows, batched
from envkit.specs.sampling import Sampler
from envkit.specs.step_types import FIRST, LAST, STEP_TYPE
from envkit.specs.structure import copy_spec, is_namedtuple
from envkit.transforms.statistics import RunningStatistics

if TYPE_CHECKING:
    from typing_extensions import Self

MAX_SIZE = 1_000_000
# An array, which NumPy need not convert for each comparison.
_LAST = np.array(LAST, STEP_TYPE.dtype)


class BatchProtocol(Batch):
    """Steps all members together. `BatchEnvironment` adds the ways to wrap and to view one."""

    # How many generators each member's own layers have.
    _member_streams = 0
    # The one process that may use it, if it has workers.
    _owner_pid: int | None = None

    def __init__(self, spec: EnvironmentSpec, size: int) -> None:
        self._size = whole_number(self, "size", size, 1, MAX_SIZE)
        named = spec._asdict() if is_namedtuple(spec) else {}
        parts = map(named.get, EnvironmentSpec._fields, spec)
        self._specs: EnvironmentSpec = copy_spec(EnvironmentSpec(*parts))
        self._field_rows = FieldRows.of(self._specs, self._label())
        self._step_types = LeafReader(STEP_TYPE, copy=True, owner=self._label(), field="step_type")
        self._ended = np.ones(self._size, bool)
        self._sent: tuple[Any, Any] | None = None
        self._closed = False
        self._turn = Turn()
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

    def sample_actions(self, rng: np.random.Generator) -> ValueTree:
        """An action for each member, drawn as `specs.sample` draws them."""
        if self._sampler is None:
            self._sampler = Sampler(self._specs.actions, (self._size,))
        return self._sampler(rng)

    @in_turn
    def reset(self, members: Members | None = None) -> BatchTimeStep:
        """Starts new episodes for `members`, or for all, and leaves the others as they are.

        The timestep has a FIRST row for each of `members`, in their order, with reward 0 and
        discount 1.
        """
        indices = self._choose("reset", members)
        count = len(indices)
        self._ended[indices] = True
        observation = self._start(indices) if count else self._field_rows.observations.blank(0)
        self._ended[indices] = False
        step_type = np.full(count, FIRST, STEP_TYPE.dtype)
        reward, discount = (
            self._field_rows.rewards.blank(count),
            self._field_rows.discounts.blank(count),
        )
        return TimeStep(step_type, reward, discount, observation)

    def step(self, actions: ValueTree, restart: Members | None = None) -> BatchTimeStep:
        """Steps every member with its row of `actions`, and returns a timestep of such rows.

        A member that is fresh, or whose last row was LAST, ignores its action and starts an
        episode. Its row is then FIRST, with reward 0 and discount 1, and is no transition to
        learn from. So do the members in `restart`. A LAST row has the true last observation, and
        discount 0 only for a termination.

        Raises:
            SpecError: An action does not fit its spec. No member has stepped.
        """
        with self._turn.lock:
            try:
                self.send(actions, restart)
                return self.receive()
            except BaseException as error:
                if not isinstance(error, Exception):
                    self._abandon()
                raise

    def send(self, actions: ValueTree, restart: Members | None = None) -> None:
        """The first half of `step`. It returns at once, and workers step in the meantime."""
        with self._turn.lock:
            self._require_idle("send")
            mask = self._ended.copy()
            if restart is not None:
                mask[self._choose("send", restart)] = True
            try:
                self._submit(self._read_actions(actions, mask), mask)
            except BaseException as error:
                if not isinstance(error, Exception):
                    self._abandon()
                raise

    def receive(self) -> BatchTimeStep:
        """The second half of `step`: waits for the timestep."""
        with self._turn.lock:
            if self._sent is None or self._is_inherited():
                self._require_idle("receive")
                raise RuntimeError("receive: no step is under way. Call send(actions) first.")
            try:
                sent, self._sent = self._sent, None
                timestep = self._receive(*sent)
                self._ended = timestep.step_type == _LAST
                return timestep
            except BaseException:
                self._abandon()
                raise

    def _abandon(self) -> None:
        """Ends every episode, since some members may have moved on unseen."""
        self._sent = None
        self._ended[:] = True

    @in_turn
    def get_info(self, members: Members | None = None) -> list[dict[str, Any]]:
        """Each member's info of its last step or reset."""
        return self._own("_infos", self._infos(self._choose("get_info", members)))

    @in_turn
    def call(
        self, name: str, /, *args: Any, members: Members | None = None, **kwargs: Any
    ) -> list[Any]:
        """Calls a method of each member. `name` may have dots, as in `"physics.time"`."""
        return self._access(self._choose("call", members), name, (args, kwargs))

    @in_turn
    def get(self, name: str, members: Members | None = None) -> list[Any]:
        """Reads an attribute of each member. `name` may have dots."""
        return self._access(self._choose("get", members), name, None)

    @in_turn
    def render(self, members: Members | None = None) -> list[Any]:
        """An RGB frame of each member."""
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
        self._ended = snapshot.state.copy()

    @in_turn
    def close(self) -> None:
        """Closes every member, and ends every worker. A second call does nothing."""
        if not (self._closed or self._is_inherited()):
            self._closed, self._sent = True, None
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

    @abc.abstractmethod
    def _reset(self, members: Indices) -> ValueTree:
        """Starts an episode at each of these indices, and returns a first observation for each."""

    @abc.abstractmethod
    def _step(self, actions: ValueTree, restart: Mask) -> TimeStep:
        """Steps all members, and starts a new episode wherever the mask `restart` is true.

        In those rows the action is a valid placeholder, and only the observation returned counts.
        """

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
        return type(self)._render is not BatchProtocol._render

    def _access(self, members: Indices, name: str, arguments: Any) -> list[Any]:
        raise UnsupportedError(
            f"The members of {type(self).__name__} are rows of arrays, and have no {name!r}. "
            "Use the batch's own attributes."
        )

    def _assign(self, members: Indices, name: str, values: Sequence[Any]) -> None:
        """Sets an attribute of each of these members to its own value."""
        BatchProtocol._access(self, members, name, None)

    def _close(self) -> None:
        """Frees what the batch holds."""

    # envkit's own batches override the next three, to start early and to skip needless copies.

    def _start(self, members: Indices) -> ValueTree:
        return self._field_rows.observations.read(self._reset(members), len(members))

    def _send(self, actions: ValueTree, restart: Mask) -> None:
        """Begins the step that `_receive` is about to be asked for."""

    def _receive(self, actions: ValueTree, restart: Mask) -> TimeStep:
        return self._read_step(self._step(actions, restart.copy()), restart)

    def _read_step(self, timestep: TimeStep, restart: Mask) -> TimeStep:
        step_type, reward, discount, observation = timestep
        size = self._size
        step_type = self._step_types.read_action(step_type, (size,))
        step_type[restart] = FIRST
        first = step_type == FIRST
        return TimeStep(
            step_type,
            self._read_rows(self._field_rows.rewards, reward, first),
            self._read_rows(self._field_rows.discounts, discount, first),
            self._field_rows.observations.read(observation, size),
        )

    def _submit(self, actions: ValueTree, restart: Mask) -> None:
        """`send`, for actions that are already private and valid."""
        self._send(actions, restart)
        self._sent = actions, restart

    def _own(self, hook: str, results: list[Any]) -> list[Any]:
        """Copies what a user's hook has returned, which it may write to again."""
        is_stock = getattr(type(self), hook).__module__.startswith("envkit.")
        return results if is_stock else copied(results, {})

    def _read_rows(self, rows: Rows, value: ValueTree, ignored: Mask) -> ValueTree:
        count = self._size - int(np.count_nonzero(ignored))
        if count == self._size:
            return rows.read(value, count)
        if not count:
            return rows.blank(self._size)
        kept = ~ignored
        return rows.spread(rows.read(rows.take_loose(value, kept), count), kept)

    def _read_actions(self, actions: ValueTree, restart: Mask) -> ValueTree:
        rows = self._field_rows.actions
        if type(actions) is np.ndarray and actions.dtype.kind in "iu":
            try:  # Discrete actions are nearly always valid in the ignored rows too.
                return rows.reader.read(actions, (self._size,))
            except SpecError:
                pass
        try:
            return self._read_rows(rows, actions, restart)
        except SpecError:
            # Again, row by row, to name the member.
            for index in np.flatnonzero(~restart):
                row = rows.take_loose(actions, np.arange(self._size) == index)
                try:
                    rows.read_one(rows.take(row, 0))
                except SpecError as error:
                    problem = f"for member {index}, {error.problem}"
                    named = SpecError(problem, error.fix, error.path)
                    raise named.within(self._label(), "action") from None
            raise

    def _choose(self, method: str, members: Members | None) -> Indices:
        """The indices of `members`, for a method that needs the batch to be at rest."""
        self._require_idle(method)
        if members is None:
            return np.arange(self._size)
        chosen = np.atleast_1d(members)
        if chosen.dtype == bool and chosen.shape == (self._size,):
            return np.flatnonzero(chosen)
        if chosen.shape == (0,) or (
            chosen.ndim == 1
            and chosen.dtype.kind in "iu"
            and 0 <= chosen.min() <= chosen.max() < self._size
            and len(np.unique(chosen)) == len(chosen)
        ):
            return chosen.astype(np.intp)
        raise ValueError(
            f"{method}: members must be distinct indices from 0 to {self._size - 1}, or a mask of "
            f"{self._size} bools, got {members!r:.80}."
        )

    def _require_idle(self, method: str) -> None:
        if self._is_inherited():
            raise RuntimeError(
                f"{method}: this batch's workers belong to the process that made it, and this is "
                "a fork of that. Make a batch here."
            )
        if self._closed:
            raise RuntimeError(f"{method}: this batch is closed. Make a new one.")
        if self._sent is not None:
            raise RuntimeError(f"{method}: a step is under way. Call receive() first.")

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


class SplitBatch(BatchProtocol):
    """Base of batches that step by `_send` and `_receive`, and whose values need no check."""

    def _start(self, members: Indices) -> ValueTree:
        return self._reset(members)

    def _step(self, actions: ValueTree, restart: Mask) -> TimeStep:
        self._send(actions, restart)
        return self._receive(actions, restart)

    @abc.abstractmethod
    def _receive(self, actions: ValueTree, restart: Mask) -> TimeStep:
        """The finished timestep, in arrays that nothing else holds."""
