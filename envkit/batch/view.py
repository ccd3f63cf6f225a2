"""What the views of a batch for Gymnasium and for Stable-Baselines3 share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from envkit._arguments import one_of
from envkit._types import Indices, Mask, Members, RenderMode
from envkit.batch.base import BatchEnvironment
from envkit.batch.faults import MemberError
from envkit.bridges.gymnasium_spec import limit_spec
from envkit.bridges.to_gymnasium import SpaceView, require_scalars
from envkit.core.pace import pace_of
from envkit.errors import UnsupportedError
from envkit.specs.timesteps import LAST_ARRAY

# What a member seems to have, as a Gymnasium environment would.
_SHOWN = ("observation_space", "action_space", "render_mode", "metadata", "spec")


class BatchView:
    """Speaks of a batch in Gymnasium's spaces, and keeps every member's latest observation."""

    def __init__(self, batch: BatchEnvironment, render_mode: RenderMode | None, owner: str) -> None:
        require_scalars(owner, batch.reward_spec(), batch.discount_spec())
        self.batch, self._owner = batch, owner
        self.render_mode = one_of(owner, "render_mode", render_mode, (None, "rgb_array"))
        if render_mode is not None and not batch._can_render():
            raise UnsupportedError(
                f"{owner}: {batch!r} gives no RGB frames. Leave render_mode out."
            )
        self._observations = SpaceView(batch.observation_spec(), owner, "observation")
        self._actions = SpaceView(batch.action_spec(), owner, "action")
        self.observation_space, self.action_space = (
            self._observations.space(),
            self._actions.space(),
        )
        pace = pace_of(batch)
        self.spec = limit_spec("Batch", pace)
        self.metadata = {
            "render_modes": ["rgb_array"] if batch._can_render() else [],
            "render_fps": pace.render_fps(),
        }
        self._rows = batch._field_rows.observations
        self._latest: Any = None

    def reset(self, members: Indices, options: Any = None, seed: Any = None) -> None:
        """`options` is a mapping for all `members`, or a list with one for each."""
        if self._latest is None and len(members) < self.batch.size:
            raise gymnasium.error.ResetNeeded("Reset all members before resetting some.")
        with contextlib.ExitStack() as stack:
            each = options if isinstance(options, list) else [options] * len(members)
            for member, own in zip(members.tolist(), each, strict=True):
                if own:
                    usual = self._set_options(member, own)
                    stack.callback(self._set_options, member, usual)
            if seed is not None:
                self._reseed(members, seed)
            self._restart(members)

    def _restart(self, members: Indices) -> None:
        """Starts new episodes for `members`, with the options and generators that they have."""
        first = self.batch.reset(members).observation
        if len(members) == self.batch.size:  # The arrays so far may have been given away.
            self._latest = self._rows.blank(self.batch.size)
        self._rows.put(self._latest, members, first)

    def restart_ended(self, done: Mask) -> Iterable[tuple[int, Any, dict[str, Any]]]:
        """Restarts the members that are `done`.

        Returns:
            For each, its index, its last observation, and the info of its reset.
        """
        if not len(ended := done.nonzero()[0]):
            return ()
        members, convert = ended.tolist(), self._observations.to_gymnasium
        finals = [convert(self._rows.take(self._latest, member)) for member in members]
        self._restart(ended)
        return zip(members, finals, self.batch.get_info(ended), strict=True)

    def _set_options(self, member: int, options: Mapping[str, Any] | None) -> Any:
        try:
            return self.access("set_options", [member], ((options,), {}))[0]
        except (AttributeError, UnsupportedError) as error:
            raise UnsupportedError(
                f"{self._owner}: a batch takes no reset option but reset_mask, unless its members "
                "have a Gymnasium source. Leave them out."
            ) from error

    def _reseed(self, members: Indices, seed: Any) -> None:
        """Takes a list with a seed or None for each member, or `seed`, which means `seed + i`."""
        size = self.batch.size
        each = seed if np.ndim(seed) else range(int(seed), int(seed) + size)
        if len(each) != size:
            raise ValueError(f"{self._owner}: expected {size} seeds, got {len(each)}.")
        seeds = {i: int(each[i]) % 2**32 for i in members.tolist() if each[i] is not None}
        if is_whole := len(seeds) == size:
            # For the generators that belong to no one member.
            mixed = np.random.SeedSequence([*seeds.values()]).generate_state(1)[0]
            self.batch.reseed(int(mixed if np.ndim(seed) else seed) % 2**32)
        try:
            for member, own in seeds.items():
                self.batch.call("reseed", own, members=[member])
        except UnsupportedError:
            if not is_whole:  # Members that are rows of arrays have only the batch's seed.
                raise

    def send(self, actions: Any, restarts: bool) -> None:
        """Without `restarts`, a member whose episode has ended must have been reset."""
        ended = self.batch._ended
        if self._latest is None or (not restarts and np.count_nonzero(ended)):
            raise gymnasium.error.ResetNeeded("Call reset: a member has no episode under way.")
        self._ended = ended.copy()
        try:
            self.batch.send(self._actions.batch_from_gymnasium(actions, self._ended))
        except BaseException:
            self._note_cuts()
            raise

    def receive(self) -> tuple[Any, Mask, Mask]:
        """The rewards, and who has terminated, and who has been truncated."""
        try:
            step_type, reward, discount, self._latest = self.batch.receive()
        except BaseException:
            self._note_cuts()
            raise
        last = step_type == LAST_ARRAY
        truncated = np.logical_and(last, discount)
        return reward, last ^ truncated, truncated

    def _note_cuts(self) -> None:
        """Gymnasium cannot say that a failed step cut episodes off, so a reset must follow."""
        if (self.batch._ended != self._ended).any():
            self._latest = None

    def observations(self, *, copy: bool) -> Any:
        """Without `copy` they are given away, and some members cannot be reset before a step."""
        return self._observations.batch_to_gymnasium(self._latest, self.batch.size, copy)

    def access(self, name: str, members: Members | None, arguments: Any) -> list[Any]:
        """As the batch's `call` and `get`, but that a missing name is an `AttributeError`."""
        with self.batch._turn.lock:
            indices = self.batch._choose("call", members)
            if name in _SHOWN:
                return [getattr(self, name)] * len(indices)
            if name == "render" and arguments is not None:
                return self.batch.render(indices) if self.render_mode else [None] * len(indices)
            if name in ("reset", "step", "close") and arguments is not None:
                raise ValueError(f"{self._owner}: call {name} on the view, not on its members.")
            try:
                return self.batch._access(indices, name, arguments)
            except MemberError as error:
                if isinstance(error.__cause__, AttributeError):
                    raise AttributeError(f"Member {error.index}: {error.summary}") from error
                raise

    def assign(self, name: str, members: Members | None, values: Sequence[Any]) -> None:
        if name in _SHOWN:
            raise UnsupportedError(
                f"{self._owner}: {name} follows from the batch, so it cannot be set."
            )
        with self.batch._turn.lock:
            self.batch._assign(self.batch._choose("set_attr", members), name, values)
