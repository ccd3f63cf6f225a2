"""One pass of the checker over a batch, whose members' episodes it staggers."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from dm_env import StepType

from envkit._types import Indices, TimeStep, ValueTree
from envkit.core.batch import batch_layers, label_of, on_first_member, vector_of
from envkit.errors import UnsupportedError
from envkit.specs.environment import make_environment_spec
from envkit.specs.masks import keep_to_masks, masks_in
from envkit.specs.rows import FieldRows, batched
from envkit.specs.structure import Structure
from envkit.specs.timesteps import FIRST, LAST
from envkit.testing.checking.actions import Actions
from envkit.testing.checking.independence import compare_members
from envkit.testing.checking.ledger import Ledger
from envkit.testing.checking.listening import listening
from envkit.testing.checking.own_transforms import add_transform_faults
from envkit.testing.checking.restarts import Restarts
from envkit.testing.checking.running import MAX_FAILURES_IN_A_ROW
from envkit.testing.checking.source_watcher import SourceWatcher
from envkit.testing.checking.value_faults import Fault, fingerprint, value_faults
from envkit.testing.checking.watching import OUTPUTS


def _hook_fields(result: Any, is_reset: bool) -> Mapping[str, Any]:
    """A user's batch may give rewards and discounts in any dtype, as the manual's example does."""
    return {"observation": result if is_reset else result[3]}


def _vector_fields(result: Any, is_reset: bool) -> Mapping[str, Any]:
    return {"observation": result[0]}


class _Layer:
    """Checks the timesteps of one batch in a wrapped one."""

    def __init__(self, batch: Any, ledger: Ledger, inner: _Layer | None) -> None:
        self.batch, self.name, self._ledger, self._inner = batch, label_of(batch), ledger, inner
        self.spec = make_environment_spec(batch)
        self._rows = FieldRows.of(self.spec, self.name)
        self._kinds: set[str] = set()
        self._error: BaseException | None = None

    def heard(self, call: Callable[[], Any], *_: object) -> Any:
        try:
            timestep = call()
        except UnsupportedError:
            raise
        except Exception as error:
            self._error = error
            if self._inner is None or self._inner._error is not error:
                self._ledger.add_error(self.name, error)
            raise
        moved = timestep.step_type != FIRST
        for field in OUTPUTS:
            value, rows = getattr(timestep, field), getattr(self._rows, f"{field}s")
            count = len(moved) if field == "observation" else int(moved.sum())
            value = value if field == "observation" else rows.take(value, moved)
            spec = batched(getattr(self.spec, f"{field}s"), count)
            for fault in value_faults(field, Structure(spec), value) if count else ():
                self._kinds.add(fault.kind)
                if self._inner is None or fault.kind not in self._inner._kinds:
                    self._ledger.add(self.name, fault)
        prints = (fingerprint(field, getattr(timestep, field)) for field in ("step_type", *OUTPUTS))
        self._ledger.trace.append(
            (self._ledger.step, self.name, {k: v for p in prints for k, v in p.items()})
        )
        return timestep


class BatchRun:
    """As `Run`. Its steps are those of the whole batch, and its episodes those of all members."""

    def __init__(self, batch: Any, seed: int) -> None:
        self.ledger = Ledger()
        self.episodes = 0
        self.notes: list[str] = []
        self._batch, self._seed, self._rng = batch, seed, np.random.default_rng(seed)
        self._layers: list[_Layer] = []
        for item, _ in batch_layers(batch):
            self._layers.append(_Layer(item, self.ledger, [None, *self._layers][-1]))
        self._rows = FieldRows.of(self._layers[-1].spec, "check")
        self._actions = Actions(batch.action_spec())
        self._observation = self._rows.observations.blank(batch.size)
        self._ended = np.ones(batch.size, bool)
        self._staggers, self._info_has_masks = batch.size > 1, True
        bottom = self._layers[0]
        # A member's info is compared with its observation in the check of that member.
        has_members = on_first_member(bottom.batch, bool) is not None
        info = dict if has_members else lambda: batch.get_info([0])[0]
        self._restarts = Restarts(bottom.name, info, self.ledger, vector_of(bottom.batch))

    def play(self, steps: int) -> BatchRun:
        from envkit.batch.base import TIMESTEP_HOOKS
        from envkit.batch.layer import stepping_apart

        bottom, failures = self._layers[0], 0
        with contextlib.ExitStack() as stack:
            stack.enter_context(stepping_apart(self._batch))
            for layer, hook in itertools.product(self._layers, TIMESTEP_HOOKS):
                stack.enter_context(listening(layer.batch, hook, layer.heard, is_entry=True))
            beneath = functools.partial(
                SourceWatcher, name=bottom.name, spec=bottom.spec, ledger=self.ledger, lead=1
            )
            # The base class repairs the results of a user's own batch, as a bridge does.
            if not type(bottom.batch).__module__.startswith("envkit."):
                hooks = beneath(bottom.batch, fields=_hook_fields)
                stack.enter_context(hooks.installed("_reset", "_step"))
            if (vector := vector_of(bottom.batch)) is not None:
                stack.enter_context(beneath(vector, fields=_vector_fields).installed())
            for call in self._calls():
                try:
                    call()
                    failures = 0
                except UnsupportedError as error:
                    self.notes += [f"partial resets were not checked: {error}"] * self._staggers
                    self._staggers, self._ended[:] = False, True
                except Exception as error:
                    if not any(layer._error is error for layer in self._layers):
                        self.ledger.add_error(self._layers[-1].name, error)
                    failures, self._ended[:] = failures + 1, True
                self.ledger.step += 1
                if self.ledger.step >= steps or failures >= MAX_FAILURES_IN_A_ROW:
                    break
        self.notes += filter(None, [self._restarts.note()])
        for layer, model in batch_layers(self._batch):
            add_transform_faults(model, label_of(layer), self.ledger)
        return self

    def compare_members(self, batch: Any) -> None:
        """Looks in `batch`, which is like this run's, for members that disturb each other."""
        if self._staggers and not self.ledger.problems:
            self.notes += compare_members(batch, self.ledger, self._seed)

    def _calls(self) -> Iterator[Callable[[], None]]:
        size, special = self._batch.size, self._actions.special()
        corners = [
            (
                self._actions.corner(itertools.repeat(side)),
                "action-at-bound",
                f"step with the action's {name}",
            )
            for side, name in enumerate(("minimum", "maximum"))
        ]
        special = itertools.chain(corners, special)
        yield functools.partial(self._reset, np.arange(size))
        for count in itertools.count(1):
            # Member 0 is left to play whole episodes. The others are cut off less and less often.
            is_cut = self._staggers and count > 1 and math.isqrt(count) ** 2 == count
            chosen = (
                1 + self._rng.permutation(size - 1)[: self._rng.integers(1, max(size, 2))]
                if is_cut
                else None
            )
            if chosen is not None and count % 2:
                yield functools.partial(self._reset, chosen)
            else:
                yield functools.partial(self._step, next(special, None), chosen)

    def _reset(self, members: Indices) -> None:
        self.ledger.attempt = Fault("exception", "", f"reset of members {members.tolist()!s:.40}")
        observation = self._batch.reset(members).observation
        self._rows.observations.put(self._observation, members, observation)
        self._ended[members] = False

    def _step(self, special: Any, restart: Indices | None) -> None:
        action, kind, context = special or (None, "exception", "step with valid actions")
        self.ledger.attempt = Fault(kind, "", context)
        due = self._ended.copy()
        due[[] if restart is None else restart] = True
        timestep = self._batch.step(self._legal_actions(action), restart)
        self._observation = self._rows.observations.read(timestep.observation, len(due))
        if (timestep.first() & ~due).any() and not self._ended.all():
            message = "step gave FIRST in mid-episode. End the episode with LAST first."
            self.ledger.add(self._layers[0].name, Fault("protocol", "step_type", message))
        self._ended = timestep.step_type == LAST
        self.episodes += int(self._ended.sum())
        if len(self._layers) == 1:
            self._restarts(
                TimeStep(
                    StepType(timestep.step_type[0]),
                    None,
                    None,
                    self._rows.observations.take(self._observation, 0),
                )
            )

    def _legal_actions(self, action: ValueTree) -> ValueTree:
        size, rows, actions = self._batch.size, self._rows.actions, []
        infos = self._batch.get_info() if self._info_has_masks else [{}] * size
        self._info_has_masks = (
            any(any(masks_in(info)) or "current_player" in info for info in infos)
            or self.ledger.step < 3
        )
        for index, info in enumerate(infos):
            masks = [
                *masks_in(self._rows.observations.take(self._observation, index)),
                *masks_in(info),
            ]
            own = self._actions.random(self._rng) if action is None else action
            actions.append(
                keep_to_masks(
                    self._batch.action_spec(), own, masks, self._rng, info.get("current_player")
                )
            )
        return rows.unflatten(rows.stack(actions))
