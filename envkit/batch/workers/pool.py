"""A batch of real environments, wherever they live."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import Any

from envkit._seeds import member_seed
from envkit._types import Indices, TimeStep
from envkit.batch.base import BatchEnvironment
from envkit.batch.locking import in_turn
from envkit.batch.workers import group
from envkit.core.attributes import set_attribute
from envkit.core.episode import notify
from envkit.core.pace import Pace
from envkit.core.wrapper import freeze, why_not_restored
from envkit.errors import UnsupportedError

# The arguments of a call, for each member.
Arguments = Sequence[tuple[Any, ...]]


class Pool(BatchEnvironment):
    """What `make` returns. A subclass holds the members in `Group`s, and steps them."""

    _gives_copies = True

    def __init__(self, built: group.Built, size: int, seed: int) -> None:
        self._built, self._member_streams, self._given_seed = built, built.streams, seed
        super().__init__(built.spec, size)

    @abc.abstractmethod
    def _apply_each(
        self,
        function: Callable[..., Any],
        members: Indices,
        arguments: Arguments,
        repeatable: bool = True,
    ) -> list[Any]:
        """`function(member, *its arguments)` for each of `members`, where that lives.

        A `repeatable` call is made again if a worker is replaced in the middle of it.
        """

    def _apply(self, function: Callable[..., Any], members: Indices, *arguments: Any) -> list[Any]:
        return self._apply_each(function, members, [arguments] * len(members))

    def _set(
        self, name: str, function: Callable[..., Any], members: Indices, arguments: Arguments
    ) -> None:
        """`_apply_each`, for the setting `name`."""
        self._apply_each(function, members, arguments)

    def _call_each(self, name: str, values: Sequence[Any]) -> None:
        """Calls a method of every member with its own value."""
        arguments: Arguments = [(name, ((value,), {})) for value in values]
        self._apply_each(group.access, self._roster.everyone, arguments)

    def _label(self) -> str:
        return "Batch"

    def _holds(self) -> bool:
        return True

    def _start(self, members: Indices) -> TimeStep:
        rows = self._field_rows.observations
        values = self._apply(group.first_observation, members, rows)
        return self._first(rows.unflatten(rows.stack(values)), len(members))

    def _cut(self, members: Indices) -> None:
        if self._built.listens:
            self._apply(notify, members, "cut")

    def _infos(self, members: Indices) -> list[dict[str, Any]]:
        return self._apply(group.info, members)

    def _access(self, members: Indices, name: str, arguments: Any) -> list[Any]:
        calls = [(name, arguments)] * len(members)
        return self._apply_each(group.access, members, calls, repeatable=arguments is None)

    def _assign(self, members: Indices, name: str, values: Sequence[Any]) -> None:
        self._set(name, set_attribute, members, [(name, value) for value in values])

    @in_turn
    def _on_members(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self._apply(function, self._choose("call", None), *arguments)

    @in_turn
    def _on_first_member(self, function: Callable[..., Any], *arguments: Any) -> Any:
        members = self._choose("call", [0])
        self._ended[members] = True  # The function may step it.
        return self._apply_each(function, members, [arguments], repeatable=False)[0]

    @in_turn
    def _freeze(self, frozen: bool) -> bool:
        if not self._built.normalises:
            return False
        members = self._choose("frozen", None)
        if not frozen and self._built.why_not_thawed is not None:
            raise UnsupportedError(self._built.why_not_thawed)
        self._set("frozen", freeze, members, [(frozen,)] * self._size)
        vars(self)["frozen"] = bool(frozen)
        return True

    def _render(self, members: Indices) -> list[Any]:
        if not self._built.renders:
            raise UnsupportedError(
                "This batch's members give no RGB frames. Make them with render_mode='rgb_array'."
            )
        return self._access(members, "render", ((), {}))

    def _paced(self, inner: Pace) -> Pace:
        return self._built.pace

    def _can_render(self) -> bool:
        return self._built.renders

    def _reseed(self, seed: int) -> None:
        self._call_each("reseed", [member_seed(seed, index) for index in range(self._size)])

    def _get_state(self) -> Any:
        """The members' snapshots, and what a subclass knows of lost workers."""
        return self._access(self._roster.everyone, "snapshot", ((), {})), None

    def _set_state(self, state: Any) -> None:
        snapshots, _ = state
        # Every member is asked before any is changed.
        arguments = [(snapshot,) for snapshot in snapshots]
        reasons = self._apply_each(why_not_restored, self._roster.everyone, arguments)
        for index, reason in enumerate(reasons):
            if reason is not None:
                raise ValueError(f"Member {index}: {reason}")
        self._call_each("restore", snapshots)
