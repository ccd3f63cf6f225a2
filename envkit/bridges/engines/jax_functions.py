"""A simulator that is two pure JAX functions: as an engine, and as the bottom of a traced stack."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from dm_env.specs import Array, BoundedArray

from envkit._extras import require
from envkit._types import Indices, Mask, SpecTree, TimeStep, ValueTree
from envkit.bridges.engines.base import Engine
from envkit.bridges.functions import require_functions, step_type_error, unpacked, whole_spec
from envkit.core.record import kept
from envkit.errors import SpecError
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.namespaces import namespace
from envkit.specs.rows import FieldRows, Rows
from envkit.specs.structure import keyed
from envkit.specs.timesteps import FIRST, LAST, MID, STEP_TYPE

_WIDE_INTEGERS = frozenset({np.dtype(np.int64), np.dtype(np.uint64)})


def _with_float32_rewards(observations: SpecTree, actions: SpecTree) -> EnvironmentSpec:
    reward = Array((), np.float32, "reward")
    discount = BoundedArray((), np.float32, 0, 1, "discount")
    return EnvironmentSpec(observations, actions, reward, discount)


def _require_held(rows: Rows, leaves: Sequence[Any]) -> None:
    """JAX narrows NumPy's 64-bit integers without a look at their values."""
    for reader, leaf in zip(rows.reader.leaf_readers, leaves, strict=True):
        if reader.dtype in _WIDE_INTEGERS and isinstance(leaf, (np.ndarray, np.generic)):
            reader.check_held(leaf, require("jax", "jax").dtypes.canonicalize_dtype(reader.dtype))


def _zeros(shapes: Any) -> Any:
    jax = require("jax", "jax")
    return jax.tree.map(lambda x: jax.numpy.zeros(x.shape, x.dtype), shapes)


def chosen_rows(mask: Mask, these: Any, others: Any) -> Any:
    """A tree with the rows of `these` where the mask is true, and those of `others` elsewhere."""
    jax = require("jax", "jax")

    def choose(one: Any, other: Any) -> Any:
        if one.shape != other.shape:
            raise TypeError(
                f"reset gives an array of shape {one.shape[1:]} where step gives "
                f"{other.shape[1:]}. Have both give the same state and observation."
            )
        return jax.numpy.where(mask.reshape(-1, *[1] * (one.ndim - 1)), one, other)

    return jax.tree.map(choose, these, others)


class JaxEngine(Engine):
    """Maps the functions over its members. Each member has a chain of keys of its own."""

    def __init__(self, reset: Any, step: Any, spec: Any, seeds: Sequence[int], name: str) -> None:
        jax = require("jax", "jax")
        require_functions(name, reset, step, "key")
        self.name, self.size, self._functions = name, len(seeds), (reset, step)
        self.spec = whole_spec(name, spec, _with_float32_rewards)
        self.settings = {"reset": kept(reset), "step": kept(step)}
        self._rows = FieldRows.of(self.spec, name)
        self._keys = self._keys_of(seeds)
        # For each member, the infos of all members that hold its own.
        self._infos = np.full(self.size, {}, object)
        self._everyone = np.arange(self.size).tobytes()
        self._sent: Any = None
        actions, nobody = self._rows.actions.blank(self.size), np.zeros(self.size, bool)
        # Only shapes are worked out here. A step may widen the dtypes that a reset gives the state.
        state = jax.eval_shape(self._started, self._keys)[0]
        _, state, timestep, *_ = jax.eval_shape(self._stepped, self._keys, state, actions, nobody)
        self._state = _zeros(state)
        self._require_fit(timestep)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_compiled"}

    @functools.cached_property
    def _compiled(self) -> Any:
        jit = require("jax", "jax").jit
        return jit(self._restarted), jit(self._stepped), jit(self._stepped_where)

    def _require_fit(self, shapes: TimeStep) -> None:
        if shapes.step_type.shape != (self.size,):
            problem = f"expected one step type, got shape {shapes.step_type.shape[1:]}"
            raise SpecError(problem, "Write the functions for one member.").within(self.name)
        if shapes.step_type.dtype.kind not in "iu":
            raise step_type_error(self.name, str(shapes.step_type.dtype))
        observations, _, rewards, discounts = self._rows
        for rows, value in zip((rewards, discounts, observations), shapes[1:], strict=True):
            leaves = rows.flatten(value)
            rows.read_one(rows.unflatten([np.zeros(x.shape[1:], x.dtype) for x in leaves]))

    # These are traced.

    def _observation(self, timestep: Any) -> ValueTree:
        rows = self._rows.observations
        leaves = rows.flatten(keyed(timestep.observation, self.spec.observations))
        _require_held(rows, leaves)
        return rows.unflatten(leaves)

    def _started(self, keys: Any) -> Any:
        def one(key: Any) -> Any:
            state, timestep, info = unpacked(self.name, "reset", self._functions[0](key))
            return state, self._observation(timestep), dict(info)

        return require("jax", "jax").vmap(one)(keys)

    def _split(self, keys: Any) -> Any:
        jax = require("jax", "jax")
        return jax.vmap(jax.random.split, out_axes=1)(keys)

    def _restarted(self, keys: Any, state: Any, mask: Any) -> Any:
        later, own = self._split(keys)
        fresh, observation, info = self._started(own)
        return *chosen_rows(mask, (later, fresh), (keys, state)), observation, info

    def _stepped(self, keys: Any, state: Any, actions: Any, restart: Any) -> Any:
        def one(state: Any, action: Any, key: Any) -> Any:
            result = self._functions[1](state, action, key)
            state, timestep, info = unpacked(self.name, "step", result)
            head = timestep.step_type, timestep.reward, timestep.discount
            return state, head, self._observation(timestep), dict(info)

        jax = require("jax", "jax")
        keys, own = self._split(keys)
        state, head, observation, info = jax.vmap(one)(state, actions, own)
        # A reset may cost many steps, so it runs only when some member needs it.
        unused = functools.partial(_zeros, jax.eval_shape(self._started, own))
        *fresh, first_info = jax.lax.cond(restart.any(), lambda: self._started(own), unused)
        state, observation = chosen_rows(restart, fresh, [state, observation])
        return keys, state, TimeStep._make((*head, observation)), info, first_info

    def _stepped_where(self, mask: Any, keys: Any, state: Any, actions: Any, restart: Any) -> Any:
        """Computes all rows and keeps those of `mask`, so that one program serves any members."""
        later, stepped, *results = self._stepped(keys, state, actions, restart)
        return *chosen_rows(mask, (later, stepped), (keys, state)), *results

    # These are not.

    @staticmethod
    def _keys_of(seeds: Sequence[int]) -> Any:
        jax = require("jax", "jax")
        return jax.vmap(jax.random.PRNGKey)(np.array(seeds, np.uint32))

    @staticmethod
    def _on_host(values: Any) -> Any:
        return require("jax", "jax").tree.map(np.asarray, values)

    def reset(self, members: Indices) -> ValueTree:
        mask = np.zeros(self.size, bool)
        mask[members] = True
        result = self._compiled[0](self._keys, self._state, mask)
        self._keys, self._state, observation, info = result
        self._infos[members] = info
        return self._rows.observations.take(self._on_host(observation), members)

    def send(self, members: Indices, actions: ValueTree, restart: Mask) -> None:
        _require_held(self._rows.actions, self._rows.actions.flatten(actions))
        self._members, self._restart = members, restart
        if members.tobytes() == self._everyone:
            result = self._compiled[1](self._keys, self._state, actions, restart)
        else:
            mask, restarts = np.zeros((2, self.size), bool)
            mask[members], restarts[members] = True, restart
            whole = self._rows.actions.blank(self.size)
            self._rows.actions.put(whole, members, actions)
            result = self._compiled[2](mask, self._keys, self._state, whole, restarts)
        self._keys, self._state, self._sent, info, first_info = result
        self._infos[members] = np.array([info, first_info], object)[restart.view(np.int8)]

    def receive(self) -> tuple[Indices, TimeStep]:
        members, timestep = self._members, self._on_host(self._sent)
        if members.tobytes() != self._everyone:
            timestep = require("jax", "jax").tree.map(lambda column: column[members], timestep)
        step_type, *values = timestep
        if np.count_nonzero(wrong := (step_type != MID) & (step_type != LAST) & ~self._restart):
            raise step_type_error(self.name, str(step_type[wrong][0]))
        return members, TimeStep(step_type.astype(STEP_TYPE.dtype), *values)

    def info(self, member: int) -> dict[str, Any]:
        infos = self._infos[member]
        return require("jax", "jax").tree.map(lambda x: np.asarray(x)[member].copy(), infos)

    def reseed(self, members: Indices, seeds: Sequence[int]) -> None:
        self._keys = self._keys.at[members].set(self._keys_of(seeds))

    def save(self) -> Any:
        return self._keys, self._state, self._infos.copy()  # JAX's arrays never change.

    def load(self, state: Any) -> None:
        self._keys, self._state, infos = state
        self._infos = infos.copy()


class JaxSource:
    """Its state is each member's key, its simulator's state, and its info."""

    def __init__(self, engine: JaxEngine) -> None:
        self._jax, self._engine = require("jax", "jax"), engine
        self._rows = rows = engine._rows
        given = engine._keys, engine._state, rows.actions.blank(engine.size), self._nobody()
        _, self._state_shapes, _, self._info_shapes, _ = self._jax.eval_shape(
            engine._stepped, *given
        )

    def _nobody(self) -> Mask:
        return np.zeros(self._engine.size, bool)

    def reset(self, key: Any) -> tuple[Any, TimeStep]:
        jax, engine = self._jax, self._engine
        everyone, blank = jax.numpy.asarray(~self._nobody()), _zeros(self._state_shapes)
        # The engine's keys are plain arrays, whichever kind the caller's is.
        keys = jax.vmap(jax.random.PRNGKey)(jax.random.bits(key, (engine.size,), np.uint32))
        keys, state, observation, first_info = engine._restarted(keys, blank, everyone)
        paid = self._rows.rewards.blank(engine.size), self._rows.discounts.blank(engine.size)
        timestep = self._read(TimeStep(FIRST, *paid, observation), everyone)
        return (keys, state, self._first_info(first_info)), timestep

    def step(self, state: Any, actions: ValueTree, restart: Mask) -> tuple[Any, TimeStep]:
        keys, own, _ = state
        keys, state, timestep, info, first_info = self._engine._stepped(keys, own, actions, restart)
        info = chosen_rows(restart, self._first_info(first_info), info)
        return (keys, state, info), self._read(timestep, restart)

    def info(self, state: Any) -> dict[str, Any]:
        return dict(state[2])

    def _first_info(self, given: dict[str, Any]) -> dict[str, Any]:
        """A state keeps one structure, so this has a step's keys, and zeros for those it lacks."""
        zeros = _zeros(self._info_shapes)
        return {key: given.get(key, blank) for key, blank in zeros.items()}

    def _read(self, timestep: TimeStep, first: Mask) -> TimeStep:
        xp, (observations, _, rewards, discounts) = namespace(first), self._rows
        return TimeStep(
            xp.astype(xp.where(first, FIRST, timestep.step_type), np.int8),
            rewards.blanked(rewards.reader.read_in(xp, timestep.reward, first.shape), first),
            discounts.blanked(discounts.reader.read_in(xp, timestep.discount, first.shape), first),
            observations.reader.read_in(xp, timestep.observation, first.shape),
        )
