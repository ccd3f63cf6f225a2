"""What the views of a batch for Gymnasium and for Stable-Baselines3 share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from envkit._arguments import one_of
from envkit._seeds import member_seeds
from envkit._types import Indices, Mask, Members, RenderMode, ValueTree
from envkit.batch.faults import MemberError
from envkit.batch.protocol import BatchProtocol
from envkit.bridges.gymnasium_spec import limit_spec
from envkit.bridges.to_gymnasium import SpaceView, require_scalars
from envkit.core.pace import pace_of
from envkit.errors import UnsupportedError
from envkit.specs.step_types import LAST

_ARRAYS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
# What a member seems to have, as a Gymnasium environment would.
_SHOWN = ("observation_space", "action_space", "render_mode", "metadata", "spec")


class BatchView:
    """Speaks of a batch in Gymnasium's spaces, and keeps every member's latest observation."""

    def __init__(self, batch: BatchProtocol, render_mode: RenderMode | None, owner: str) -> None:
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
        self._all_actions = batch_space(self.action_space, batch.size)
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
        latest = self._rows.blank(self.batch.size) if self._latest is None else self._latest
        with contextlib.ExitStack() as stack:
            each = options if isinstance(options, list) else [options] * len(members)
            for member, own in zip(members.tolist(), each, strict=True):
                if own:
                    usual = self._set_options(member, own)
                    stack.callback(self._set_options, member, usual)
            if seed is not None:
                self._reseed(members, seed)
            self._rows.put(latest, members, self.batch.reset(members).observation)
        self._latest = latest

    def _set_options(self, member: int, options: Mapping[str, Any] | None) -> Any:
        try:
            return self.access("set_options", [member], ((options,), {}))[0]
        except (AttributeError, UnsupportedError) as error:
            raise UnsupportedError(
                f"{self._owner}: a batch takes no reset option but reset_mask, unless its members "
                "have a Gymnasium source. Leave them out."
            ) from error

    def _reseed(self, members: Indices, seed: Any) -> None:
        """Takes one seed for the batch, or a list with a seed or None for each member."""
        if np.ndim(seed) and len(seed) != self.batch.size:
            raise ValueError(f"{self._owner}: expected {self.batch.size} seeds, got {len(seed)}.")
        is_whole = len(members) == self.batch.size
        if not np.ndim(seed):
            if is_whole:
                return self.batch.reseed(int(seed) % 2**32)
            seed = member_seeds(int(seed) % 2**32, self.batch.size)
        seeds = {i: int(seed[i]) % 2**32 for i in members.tolist() if seed[i] is not None}
        try:
            for index, own in seeds.items():
                self.batch.call("reseed", own, members=[index])
        except UnsupportedError:
            if len(seeds) < self.batch.size:
                raise
            # Members that are rows of arrays take one seed for them all.
            self.batch.reseed(int(np.random.SeedSequence([*seeds.values()]).generate_state(1)[0]))

    def send(self, actions: Any, restarts: bool) -> None:
        """Without `restarts`, a member whose episode has ended must have been reset."""
        if self._latest is None or (not restarts and self.batch._ended.any()):
            raise gymnasium.error.ResetNeeded("Call reset: a member has no episode under way.")
        self._ended = self.batch._ended.copy()
        with self._noting_cuts():
            self.batch.send(self._inward(actions))

    def receive(self) -> tuple[Any, Mask, Mask]:
        """The rewards, and who has terminated, and who has been truncated."""
        with self._noting_cuts():
            step_type, reward, discount, self._latest = self.batch.receive()
        last = step_type == LAST
        terminated = last & (discount == 0)
        return reward, terminated, last & ~terminated

    @contextlib.contextmanager
    def _noting_cuts(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            # Gymnasium cannot say that these were cut off.
            if (self.batch._ended != self._ended).any():
                self._latest = None
            raise

    def observation(self, member: int | np.integer[Any]) -> Any:
        return self._observations.to_gymnasium(self._rows.take(self._latest, member))

    def observations(self) -> Any:
        space, size = self.observation_space, self.batch.size
        if isinstance(space, _ARRAYS):
            return self._latest.astype(space.dtype)
        empty: Any = create_empty_array(space, size)
        return concatenate(space, list(map(self.observation, range(size))), empty)

    def _inward(self, actions: Any) -> ValueTree:
        if isinstance(self.action_space, _ARRAYS):
            return actions
        rows = self.batch._field_rows.actions
        pairs = zip(iterate(self._all_actions, actions), self._ended, strict=True)
        values = [
            rows.unflatten(rows.blanks) if ignored else self._actions.from_gymnasium(action)
            for action, ignored in pairs
        ]
        return rows.unflatten(rows.stack(values))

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
