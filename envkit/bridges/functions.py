"""A simulator that is two functions of its state."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from dm_env import StepType

from envkit._arguments import optional_seed
from envkit._types import SpecTree, TimeStep, ValueTree
from envkit.bridges.plain import DmEnvWrapper
from envkit.core.specs_only import SpecsOnly
from envkit.core.wrapper import EnvironmentWrapper
from envkit.errors import SpecError, UnsupportedError, blaming
from envkit.specs.environment import FIELDS, EnvironmentSpec, with_default_rewards
from envkit.specs.structure import Structure, copy_spec, is_namedtuple
from envkit.specs.timesteps import has_fields

_OWNER = "from_functions"


def whole_spec(
    owner: str, spec: Any, complete: Callable[..., EnvironmentSpec] = with_default_rewards
) -> EnvironmentSpec:
    """An `EnvironmentSpec` as it is, and a pair of specs completed."""
    if is_namedtuple(spec) and set(spec._fields) == set(EnvironmentSpec._fields):
        spec = EnvironmentSpec(**spec._asdict())
    elif type(spec) in (tuple, list) and len(spec) == 2:
        spec = complete(*spec)
    else:
        raise TypeError(
            f"{owner}: spec must be an EnvironmentSpec, or the pair (observation_spec, "
            f"action_spec), got {spec!r:.60}."
        )
    for field, part in zip(FIELDS, spec, strict=True):
        with blaming(owner, field):
            Structure(part)
    return copy_spec(spec)


def require_functions(owner: str, reset: Any, step: Any, random: str) -> None:
    for name, function, given in (("reset", reset, []), ("step", step, ["state", "action"])):
        try:
            inspect.signature(function).bind(*given, random)
        except ValueError:  # Some compiled functions have no signature.
            pass
        except TypeError as error:
            form = ", ".join([*given, random])
            raise TypeError(f"{owner}: {name} must take ({form}), but: {error}.") from None


def unpacked(owner: str, name: str, result: Any) -> tuple[Any, Any, Mapping[str, Any]]:
    """The state, timestep and info in what the function `name` has returned."""
    is_whole = type(result) is tuple and len(result) in (2, 3)
    if is_whole and has_fields(result[1]):
        info = result[2] if len(result) == 3 else {}
        if isinstance(info, Mapping):
            return result[0], result[1], info
    found = [type(part).__name__ for part in result] if is_whole else [type(result).__name__]
    example = "restart(observation)" if name == "reset" else "transition(reward, observation)"
    raise TypeError(
        f"{owner}: {name} must return (state, timestep) or (state, timestep, info), got "
        f"({', '.join(found)}). Make the timestep as dm_env.{example} does."
    )


def step_type_error(owner: str, found: str) -> SpecError:
    problem = f"step must give StepType.MID or StepType.LAST, got {found}"
    return SpecError(problem, "Choose between those two by `done`.").within(owner, "step_type")


class _Functions(SpecsOnly):
    def __init__(self, reset: Any, step: Any, spec: EnvironmentSpec) -> None:
        super().__init__(spec)
        self.functions, self.state, self._info = (reset, step), None, dict[str, Any]()

    def reset(self) -> TimeStep:
        timestep = self._kept("reset", self.functions[0](self._random))
        return TimeStep(StepType.FIRST, None, None, timestep.observation)

    def step(self, action: ValueTree) -> TimeStep:
        timestep = self._kept("step", self.functions[1](self.state, action, self._random))
        step_type = timestep.step_type
        if isinstance(step_type, (bool, np.bool_)) or step_type not in (
            StepType.MID,
            StepType.LAST,
        ):
            raise step_type_error(_OWNER, repr(step_type))
        return timestep

    def _kept(self, name: str, result: Any) -> TimeStep:
        self.state, timestep, info = unpacked(_OWNER, name, result)
        self._info = dict(info)
        return timestep

    def get_info(self) -> dict[str, Any]:
        return self._info

    def reseed(self, seed: int | None) -> None:
        self._random = np.random.default_rng(seed)

    def snapshot(self) -> Any:
        try:
            return copy.deepcopy((self.state, self._random, self._info))
        except (TypeError, copy.Error) as error:
            raise UnsupportedError(
                f"{_OWNER}: the state cannot be copied ({error}). Keep only data in it."
            ) from None

    def restore(self, saved: Any) -> None:
        self.state, self._random, self._info = copy.deepcopy(saved)


class FunctionsWrapper(DmEnvWrapper):
    """What `from_functions` returns. `state` is reachable through any stack."""

    def __init__(self, environment: _Functions, seed: int | None) -> None:
        super().__init__(environment)
        environment.reseed(seed)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._source_name()})"

    def _task(self) -> Any:
        return self._environment.functions

    def _source_name(self) -> str:
        return getattr(self._environment.functions[1], "__name__", "step")


def from_functions(
    reset: Callable[[np.random.Generator], tuple[Any, ...]],
    step: Callable[[Any, Any, np.random.Generator], tuple[Any, ...]],
    spec: EnvironmentSpec | Sequence[SpecTree],
    seed: int | None = None,
) -> EnvironmentWrapper:
    """A simulator in plain Python as a dm_env that can be reseeded and saved in snapshots.

    Keep everything that changes in the state, and draw only from `rng`. The state may be any object
    that can be deep-copied, and `step` may change it in place.

    >>> import dm_env
    >>> from envkit import specs
    >>> def reset(rng):
    ...     return 0, dm_env.restart(0)
    >>> def step(place, action, rng):
    ...     place += action
    ...     return place, (dm_env.termination if place > 2 else dm_env.transition)(1, place)
    >>> env = from_functions(reset, step, (specs.Array((), int), specs.DiscreteArray(3)))
    >>> [int(env.step(2).observation) for _ in range(4)]
    [0, 2, 4, 0]

    Args:
        reset: Takes a NumPy generator, and returns `(state, timestep)`.
        step: Takes the state, the action and the generator, and returns the same. Either function
            may add a dict as a third value, for `get_info`.
        spec: An `EnvironmentSpec`, or `(observation_spec, action_spec)` with dm_env's own reward
            and discount specs.
        seed: Fixes the whole run.
    """
    require_functions(_OWNER, reset, step, "rng")
    source = _Functions(reset, step, whole_spec(_OWNER, spec))
    return FunctionsWrapper(source, optional_seed(_OWNER, seed))
