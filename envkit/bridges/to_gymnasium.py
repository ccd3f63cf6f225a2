"""A dm_env as a Gymnasium environment."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

import dm_env
import gymnasium
import numpy as np
from dm_env.specs import Array
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from envkit._arguments import one_of
from envkit._types import Mask, RenderMode, SpecTree, ValueTree
from envkit.bridges.gym import GymWrapper
from envkit.bridges.gymnasium_spec import spec_of, with_limit
from envkit.core.attributes import attribute, forwarded, set_attribute
from envkit.core.batch import one_dm_env
from envkit.core.infos import deep_copied_info
from envkit.core.pace import pace_of
from envkit.core.stack import can_render, layers
from envkit.core.walking import walk
from envkit.core.wrapper import reseeder
from envkit.errors import SpecError, UnsupportedError, blaming
from envkit.specs.bounds import default_value, is_numeric
from envkit.specs.comparison import equal
from envkit.specs.conversions.from_spaces import Codec
from envkit.specs.conversions.to_spaces import to_space
from envkit.specs.environment import make_environment_spec
from envkit.specs.kinds import OneOf
from envkit.specs.reading import Reader
from envkit.specs.structure import Constant, Structure, map_leaves
from envkit.specs.timesteps import FIRST, LAST

_ARRAYS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class SpaceView(Constant):
    """A spec's space, and the conversions of values between the two."""

    def __init__(self, spec: SpecTree, owner: object, field: str) -> None:
        self._spec = spec
        with blaming(owner, field):
            self._space = to_space(spec)
        self._read = Reader(spec, owner, field, copy=True).read
        self._outward, self._is_array = _outward(self._space), isinstance(self._space, _ARRAYS)

    def space(self) -> Any:
        """A space of the caller's own, since spaces have generators."""
        return copy.deepcopy(self._space)

    def to_gymnasium(self, value: ValueTree) -> Any:
        return self._outward.one(self._read(value, ()))

    def from_gymnasium(self, value: Any) -> ValueTree:
        if not self._is_array:
            value = _inward(self._space, self._spec, value, _choice)
        return self._read(value, ())

    def batch_to_gymnasium(self, value: ValueTree, size: int, copy: bool) -> Any:
        """A batch's value, laid out as Gymnasium's `batch_space` has it."""
        return self._outward.batch(value, size, copy)

    def batch_from_gymnasium(self, value: Any, ignored: Mask) -> ValueTree:
        """The reverse, for a batch to read. The `ignored` rows may hold anything."""
        if self._is_array:
            return value
        return _inward(self._space, self._spec, value, functools.partial(_choices, ignored))


class _Outward:
    """Gives values that have been read in the form that a space has. This one serves text."""

    def one(self, value: Any) -> Any:
        return value.item()

    def batch(self, value: Any, size: int, copy: bool) -> Any:
        # Gymnasium has no array of texts or of choices, but a tuple with each member's.
        return tuple(self.one(_row(value, index)) for index in range(size))


class _OutwardArray(_Outward):
    def __init__(self, space: Any) -> None:
        self._dtype = space.dtype
        self._convert = space.dtype.type if isinstance(space, spaces.Discrete) else np.asarray

    def one(self, value: Any) -> Any:
        return self._convert(value)

    def batch(self, value: Any, size: int, copy: bool) -> Any:
        return value.astype(self._dtype, copy=copy)


class _OutwardDict(_Outward):
    def __init__(self, space: Any) -> None:
        self._parts = [(key, _outward(part)) for key, part in space.spaces.items()]

    def one(self, value: Any) -> Any:
        return {key: part.one(value[key]) for key, part in self._parts}

    def batch(self, value: Any, size: int, copy: bool) -> Any:
        return {key: part.batch(value[key], size, copy) for key, part in self._parts}


class _OutwardTuple(_Outward):
    def __init__(self, space: Any) -> None:
        self._parts = [*map(_outward, space.spaces)]

    def one(self, value: Any) -> Any:
        return tuple(part.one(item) for part, item in zip(self._parts, value, strict=True))

    def batch(self, value: Any, size: int, copy: bool) -> Any:
        pairs = zip(self._parts, value, strict=True)
        return tuple(part.batch(item, size, copy) for part, item in pairs)


class _OutwardChoice(_Outward):
    def __init__(self, space: Any) -> None:
        self._options = [*map(_outward, space.spaces)]

    def one(self, value: Any) -> Any:
        choice = np.int64(value.choice)
        return choice, self._options[choice].one(value.options[choice])


def _outward(space: Any) -> _Outward:
    """Chosen once, since asking a space what it is takes longer than converting its value."""
    if isinstance(space, _ARRAYS):
        return _OutwardArray(space)
    if isinstance(space, spaces.Dict):
        return _OutwardDict(space)
    if isinstance(space, spaces.OneOf):
        return _OutwardChoice(space)
    return _OutwardTuple(space) if isinstance(space, spaces.Tuple) else _Outward()


def _row(value: ValueTree, index: int) -> ValueTree:
    return map_leaves(lambda _, column: column[index, ...].copy(), value)


def _inward(space: Any, spec: SpecTree, value: Any, convert: Callable[..., Any]) -> Any:
    """Only a `OneOf` needs more than a reader does. It goes to `convert(space, spec, value)`."""
    if isinstance(space, spaces.OneOf):
        return convert(space, spec, value)
    if isinstance(space, spaces.Dict) and isinstance(value, Mapping):
        return {
            key: _inward(space[key], spec[key], item, convert) if key in spec else item
            for key, item in value.items()
        }
    if isinstance(space, spaces.Tuple) and hasattr(value, "__len__") and len(value) == len(spec):
        parts = zip(space.spaces, spec, value, strict=True)
        return tuple(_inward(*part, convert) for part in parts)
    return value


def _choice(space: Any, spec: OneOf, value: Any) -> OneOf:
    choice, chosen = value
    options = list(default_value(spec.options))
    options[choice] = _inward(space.spaces[choice], spec.options[choice], chosen, _choice)
    return OneOf(choice, tuple(options))


def _choices(ignored: Mask, space: Any, spec: OneOf, values: Any) -> ValueTree:
    """Each member's choice, as one value whose leaves list the members'."""
    pairs = zip(values, ignored, strict=True)
    rows = [default_value(spec) if skip else _choice(space, spec, value) for value, skip in pairs]
    structure = Structure(spec)
    return structure.unflatten([*map(list, zip(*map(structure.flatten, rows), strict=True))])


class _SourceView(Constant):
    """The same, for a spec that no layer has changed: the source's own space is exact."""

    def __init__(self, space: Any, codec: Codec, field: str) -> None:
        self._space, self._codec = space, codec
        self._read = Reader(codec.spec, "to_gymnasium", field, copy=True).read

    def space(self) -> Any:
        return copy.deepcopy(self._space)

    def to_gymnasium(self, value: ValueTree) -> Any:
        return self._codec.decode(self._read(value, ()))

    def from_gymnasium(self, value: Any) -> ValueTree:
        return self._read(self._codec.encode(value), ())


def _is_untouched(spec: SpecTree, original: SpecTree) -> bool:
    """Whether `spec` has the very leaves of `original`, in the same places."""
    pairs = zip(Structure(spec).leaves, Structure(original).leaves, strict=True)
    return equal(spec, original) and all(ours is theirs for ours, theirs in pairs)


def require_scalars(owner: str, rewards: SpecTree, discounts: SpecTree) -> None:
    for field, spec in (("reward", rewards), ("discount", discounts)):
        if not isinstance(spec, Array) or spec.shape or not is_numeric(spec):
            error = SpecError(
                f"Gymnasium needs one number, got {spec!r}", "Reduce it with a wrapper first."
            )
            raise error.within(owner, field)


class GymnasiumAdapter(gymnasium.Env[Any, Any]):
    """What `to_gymnasium` returns."""

    def __init__(
        self, environment: dm_env.Environment, render_mode: RenderMode | None = None
    ) -> None:
        self.environment: Any = environment
        spec = make_environment_spec(environment)
        require_scalars("to_gymnasium", spec.rewards, spec.discounts)
        source = layers(environment)[-1]
        self._gym = source if isinstance(source, GymWrapper) else None
        self._observations = self._view("observation", spec.observations)
        self._actions = self._view("action", spec.actions)
        self.observation_space = self._observations.space()
        self.action_space = self._actions.space()
        self.render_mode = one_of("to_gymnasium", "render_mode", render_mode, (None, "rgb_array"))
        renders = can_render(environment)
        if render_mode is not None and not renders:
            raise UnsupportedError(
                f"to_gymnasium: {environment!r} gives no RGB frames. Leave render_mode out, or "
                "make the source with render_mode='rgb_array'."
            )
        self.metadata = {
            "render_modes": ["rgb_array"] if renders else [],
            "render_fps": pace_of(environment).render_fps(),
        }
        self._running = False

    @property
    def spec(self) -> Any:
        """Worked out on first use, since that looks through the whole stack."""
        if "spec" not in vars(self):
            vars(self)["spec"] = spec_of(self.environment, GymnasiumAdapter)
        return vars(self)["spec"]

    @spec.setter
    def spec(self, spec: Any) -> None:
        vars(self)["spec"] = (
            with_limit(spec, self.environment) if isinstance(spec, EnvSpec) else spec
        )

    def __getstate__(self) -> dict[str, Any]:
        """Without the spec, whose entry point belongs to this stack and not to its copy."""
        return {key: value for key, value in vars(self).items() if key != "spec"}

    def has_wrapper_attr(self, name: str) -> bool:
        return any(hasattr(layer, name) for layer in walk(self))

    def get_wrapper_attr(self, name: str) -> Any:
        """The outermost attribute of that name, be it this view's, a wrapper's or the source's."""
        return attribute(self, name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        return set_attribute(self, name, value, force)

    def _view(self, field: str, spec: SpecTree) -> Any:
        if self._gym is not None:
            space = getattr(self._gym.environment, f"{field}_space")
            codec = self._gym._codecs[field]
            if _is_untouched(spec, codec.spec) and isinstance(space, spaces.Space):
                return _SourceView(space, codec, field)
        return SpaceView(spec, "to_gymnasium", field)

    frozen, statistics = forwarded("environment", "frozen"), forwarded("environment", "statistics")

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            reseeder(self.environment)(seed % 2**32)
        if not options:
            timestep = self.environment.reset()
        elif self._gym is None:
            raise UnsupportedError("to_gymnasium: only a Gymnasium source takes reset options.")
        else:
            usual = self._gym.set_options(options)
            try:
                timestep = self.environment.reset()
            finally:
                self._gym.set_options(usual)
        self._running = True
        return self._observations.to_gymnasium(timestep.observation), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise gymnasium.error.ResetNeeded("Call reset: no episode is under way.")
        timestep = self.environment.step(self._actions.from_gymnasium(action))
        self._running = False
        if timestep.step_type == FIRST:
            raise gymnasium.error.ResetNeeded("Call reset: an interrupted step ended the episode.")
        last = bool(timestep.step_type == LAST)
        terminated = last and bool(timestep.discount == 0)
        observation = self._observations.to_gymnasium(timestep.observation)
        reward = timestep.reward
        reward = float(reward if isinstance(reward, float) else np.asarray(reward).item())
        info, self._running = self._info(), not last
        return observation, reward, terminated, last and not terminated, info

    def render(self) -> Any:
        return None if self.render_mode is None else self.environment.render()

    def close(self) -> None:
        self.environment.close()

    def _info(self) -> dict[str, Any]:
        get_info = getattr(self.environment, "get_info", dict)
        return deep_copied_info(get_info())

    def __repr__(self) -> str:
        return f"<GymnasiumAdapter {self.environment!r}>"

    __str__ = __repr__


def to_gymnasium(environment: dm_env.Environment, render_mode: RenderMode | None = None) -> Any:
    """The dm_env `environment` as a `gymnasium.Env`.

    LAST with discount 0 is `terminated`, and any other LAST is `truncated`. `reset(seed=...)`
    reseeds the whole stack, or refuses. With `render_mode="rgb_array"`, `render` gives frames.
    `spec.max_episode_steps` and `metadata["render_fps"]` count the steps of the whole stack, and
    `get_wrapper_attr` reaches the source's own attributes.

    The result's `spec.make()` builds another such stack with a new seed, less any wrapper that
    writes files, and cannot lengthen the step limit. `spec.id` begins with `envkit/` if a wrapper
    does more than cast. `spec` is None if the stack cannot be copied, or has neither a source's
    spec nor a step limit.

    HER and masked PPO ask the source for `compute_reward` and `action_masks`. The result, like a
    batch's `to_gymnasium` and `to_sb3`, maps their answers through the wrappers, so that they agree
    with `step`. Where it cannot, it raises `UnsupportedError`.

    - `compute_reward` passes through stateless reward wrappers, such as scaling and clipping. It is
      refused under wrappers that change the goals, whose observations or rewards have state, or
      that drive the source, as action repeat does.
    - `action_masks` passes through wrappers whose action is one discrete or one-hot choice. It is
      refused under any other change of actions, such as a delay.

    Casts and step limits change neither. A wrapper of your own may define either method, and is
    then asked in place of the source.

    >>> import envkit
    >>> to_gymnasium(envkit.load("gym:CartPole-v1")).action_space
    Discrete(2)
    """
    return GymnasiumAdapter(one_dm_env(environment, "to_gymnasium"), render_mode)
