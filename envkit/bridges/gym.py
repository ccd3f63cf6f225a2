"""Gymnasium and old gym environments as dm_envs."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import dm_env
import numpy as np
from dm_env import StepType

from envkit._arguments import optional_seed
from envkit._declarations import overrides
from envkit._types import SpecTree, TimeStep, ValueTree
from envkit.bridges import gym_seeds
from envkit.bridges.gym_rewards import explaining, vector_reward_spec
from envkit.bridges.gym_subclasses import AcmeGym
from envkit.bridges.players import pettingzoo_forms
from envkit.bridges.saving import gym_state
from envkit.bridges.saving.gym_edits import apply_edits, edits_of
from envkit.core.builds import without_seeds
from envkit.core.episode import SPEC_NAMES
from envkit.core.infos import copied_info
from envkit.errors import SpecError, blaming
from envkit.specs.bounds import nearest
from envkit.specs.comparison import diff
from envkit.specs.conversions.from_spaces import Codec, codec
from envkit.specs.environment import EnvironmentSpec, with_default_rewards
from envkit.specs.structure import copy_spec, map_leaves

_MID, _LAST = StepType.MID, StepType.LAST
_ZERO, _ONE = np.float64(0), np.float64(1)
_new_tuple = tuple.__new__


def _may_have_info(result: Any) -> bool:
    """Whether what a reset gave looks like (observation, info), where None is an empty info."""
    is_pair = isinstance(result, tuple) and len(result) == 2
    return is_pair and (result[1] is None or isinstance(result[1], Mapping))


def _copied(options: Mapping[str, Any]) -> dict[str, Any]:
    """New containers and arrays. Other objects, which may be live ones, stay themselves."""
    return map_leaves(lambda _, x: x.copy() if isinstance(x, np.ndarray) else x, dict(options))


def _refuse_unsuitable(owner: object, environment: Any) -> None:
    name, found = type(owner).__name__, type(environment).__name__
    if any(cls.__name__ in ("VectorEnv", "VecEnv") for cls in type(environment).__mro__) or (
        "num_envs" in dir(environment) and "single_action_space" in dir(environment)
    ):
        raise TypeError(
            f"{name}: {found} is a vector environment, and a dm_env is one environment. "
            "Wrap one member, or use envkit.batch."
        )
    if isinstance(environment, dm_env.Environment):
        raise TypeError(f"{name}: {found} is already a dm_env.Environment. Leave {name} out.")
    if pettingzoo_forms.is_pettingzoo(environment):
        bridge = "PettingZooAEC" if pettingzoo_forms.is_turn_based(environment) else "PettingZoo"
        raise TypeError(f"{name}: {found} is a PettingZoo environment. Use {bridge}Wrapper.")
    if not all(hasattr(environment, space) for space in ("observation_space", "action_space")):
        raise TypeError(
            f"{name}: expected an environment with observation_space and action_space, got "
            f"{found}. To load one by its id, use envkit.load('gym:ID')."
        )
    if isinstance(environment.action_space, (list, tuple)):
        raise TypeError(f"{name}: {found} has a space for each agent. Use MultiAgentGymWrapper.")


def require_same_spec(owner: object, field: str, declared: SpecTree, present: SpecTree) -> None:
    """Refuses a space that a reset has changed, as highway-env's does for a new configuration."""
    if differences := diff(declared, present):
        raise SpecError(
            f"the source's reset has changed its {field}_space ({'; '.join(differences)})",
            "Specs never change, so configure the source, or reset it once, before you wrap it.",
        ).within(owner, field)


class GymWrapper(AcmeGym, init_is_optional=True):
    """A Gymnasium environment, or an old gym one, as a dm_env.

    Termination is LAST with discount 0, and truncation LAST with discount 1. If both happen on
    one step, termination wins. Rewards are vectors where the source's `reward_space` says so.

    As in Acme, a subclass may use `_reset_next_step`, `_last_info`, `_observation_spec`,
    `_action_spec` and the module's `_convert_to_spec`. Its values are cast to the specs that it
    declares, or only its rewards if it has its own `step`. If its `reset` skips `super`, envkit
    seeds the source with one extra reset.

    Specs: those of the source's spaces.

    >>> import gymnasium
    >>> env = GymWrapper(gymnasium.make("CartPole-v1"), seed=0)
    >>> env.reset().observation.dtype, env.action_spec().num_values
    (dtype('float32'), 2)

    Args:
        environment: The source. Its API is recognised from what it accepts and returns.
        seed: Goes to the first reset only, so that it fixes the run and episodes still differ.
        options: Goes to every reset.
    """

    _unsaved = {"_codecs", "_encode", "_decode", "_started", "_spaces"}
    _started, _reads_values = False, True

    def __init__(
        self,
        environment: Any,
        *,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        if not self._has_own_specs():
            _refuse_unsuitable(self, environment)
        own = {name: vars(self)[name] for name in SPEC_NAMES if name in vars(self)}
        super().__init__(environment)
        self._given_specs = copy_spec(self._specs)
        self.__dict__.update(own)  # A subclass may have set its specs first.
        observations = self._codecs["observation"]
        self._encode = observations.encode if observations.encodes else None
        self._decode = self._codecs["action"].decode
        self._read_reward = explaining(self._read_reward, environment, self._specs)
        self._last_info: Any = vars(self).get("_last_info", {})
        self._due_seed = optional_seed(self, seed)
        self._seeds_by_reset = gym_seeds.reset_takes(environment, "seed")
        self._reset_options: Any = None
        self.set_options(options)
        if seed is not None:
            self._on_reseed(seed)

    def get_info(self) -> dict[str, Any]:
        """The info of the last step or reset."""
        return copied_info(self._last_info)

    def set_options(self, options: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
        """Sets the `options` of every later reset, and returns those that they replace."""
        if options is not None and not gym_seeds.reset_takes(self._environment, "options"):
            raise TypeError(
                f"{type(self).__name__}: this environment's reset takes no options. Leave them out."
            )
        previous, self._reset_options = (
            self._reset_options,
            None if options is None else _copied(options),
        )
        return previous

    def close(self) -> None:
        if hasattr(self._environment, "close"):
            self._environment.close()

    def _task(self) -> Any:
        record: Any = getattr(self._environment, "spec", None)
        if not isinstance(getattr(record, "kwargs", None), Mapping):
            return None
        source = getattr(self._environment, "unwrapped", self._environment)
        defaults = {p.name: p.default for p in inspect.signature(type(source)).parameters.values()}
        given = {k: v for k, v in record.kwargs.items() if repr(v) != repr(defaults.get(k))}
        given.pop("render_mode", None)
        return [record.id, without_seeds(given), record.max_episode_steps]

    def _why_not_copied(self) -> str | None:
        return gym_state.why_inexact(self._environment) if self._started else None

    def __getstate__(self) -> dict[str, Any]:
        source = gym_state.without_drawings(self._environment)
        return {
            **vars(self),
            "_environment": source,
            "edits of the source": edits_of(self._environment),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        apply_edits(self._environment, self.__dict__.pop("edits of the source", {}))

    def _save_inside(self) -> Any:
        return gym_state.save_source(self, self._environment, self._started)

    def _load_inside(self, state: Any) -> None:
        self._follow_subclass(GymWrapper)
        self._started |= gym_state.load_source(self._environment, state)

    def _source_specs(self) -> EnvironmentSpec:
        self._codecs: dict[str, Codec] = {}
        # The spaces that are known to give the specs, unless a subclass declares its own.
        fields = () if self._has_own_specs() else ("observation", "action")
        self._spaces = {field: getattr(self._environment, f"{field}_space") for field in fields}
        for field in ("observation", "action"):
            try:
                with blaming(self, field):
                    self._codecs[field] = codec(getattr(self._environment, f"{field}_space"), field)
            except (SpecError, AttributeError):
                if not self._has_own_specs():
                    raise
                self._codecs[field] = Codec(getattr(self, f"_{field}_spec"))
        spec = with_default_rewards(*(copy_spec(item.spec) for item in self._codecs.values()))
        # A subclass that steps the source, or declares the rewards, says for itself what they are.
        is_stock = not overrides(self, GymWrapper, "step", "_step_source", "reward_spec")
        with blaming(self, "reward"):
            rewards = vector_reward_spec(self._environment) if is_stock else None
        return spec if rewards is None else spec._replace(rewards=rewards)

    def _require_same_spaces(self) -> None:
        for field, known in self._spaces.items():
            if (space := getattr(self._environment, f"{field}_space")) is not known:
                require_same_spec(self, field, self._codecs[field].spec, codec(space, field).spec)
                self._spaces[field] = space

    def _on_reseed(self, seed: int) -> None:
        if self._seeds_by_reset or gym_seeds.can_be_seeded(self._environment):
            self._due_seed = int(seed)
        elif self._rebuild is None:
            gym_seeds.require_seedable(self._environment)

    def _without_reset(self, timestep: TimeStep, again: Callable[[], TimeStep]) -> TimeStep:
        if self._reset_options is not None:
            raise TypeError(
                f"{type(self).__name__}: its own reset cannot be given options. "
                "Have it call super().reset(), or leave them out."
            )
        self._follow_subclass(GymWrapper)
        self._started = True
        if self._due_seed is None:
            return timestep
        self._seeded_reset()  # Which fixes the episodes after it.
        return again()

    def _reset_source(self) -> TimeStep:
        self._follow_subclass(GymWrapper)
        observation, self._last_info = self._read_reset(self._seeded_reset())
        return dm_env.restart(observation)

    def _seeded_reset(self) -> Any:
        arguments: dict[str, Any] = {}
        if self._reset_options is not None:
            arguments["options"] = _copied(self._reset_options)
        if self._due_seed is not None and self._seeds_by_reset:
            arguments["seed"] = self._due_seed
        elif self._due_seed is not None:
            self._environment.seed(self._due_seed)
        self._started = True
        result = self._environment.reset(**arguments)
        self._due_seed = None
        self._require_same_spaces()
        return result

    def _read_reset(self, result: Any) -> tuple[Any, Any]:
        if _may_have_info(result):
            try:
                return self._observation_of(result[0]), dict(result[1] or {})
            except SpecError:
                # In old gym, this may be the whole of a Tuple observation that ends in a Dict.
                spec = self._observation_spec
                if not (isinstance(spec, tuple) and len(spec) == 2 and isinstance(spec[1], dict)):
                    raise
        return self._observation_of(result), {}

    def _observation_of(self, value: Any) -> ValueTree:
        return self._read_observation(self._codecs["observation"].encode(value), ())

    def _reward_of(self, value: Any) -> ValueTree:
        return self._read_reward(value, ())

    def _step_source(self, action: ValueTree) -> TimeStep:
        result = self._environment.step(self._decode(self._read_action(action, ())))
        self._answers.count += 1
        if len(result) != 5:
            result = self._from_old_step(result)
        observation, reward, terminated, truncated, self._last_info = result
        if (encode := self._encode) is not None:
            observation = encode(observation)
        observation = self._read_observation(observation, ())
        reward = self._read_reward(reward, ())
        if self._own_discounts is not None:
            step_type = _LAST if terminated or truncated else _MID
            return TimeStep(
                step_type, reward, nearest(self._own_discounts, not terminated), observation
            )
        if terminated:
            return _new_tuple(TimeStep, (_LAST, reward, _ZERO, observation))
        return _new_tuple(TimeStep, (_LAST if truncated else _MID, reward, _ONE, observation))

    def _as_given(self, result: Any, is_reset: bool) -> dict[str, Any]:
        observation = result[0] if not is_reset or _may_have_info(result) else result
        given = {"observation": self._codecs["observation"].encode(observation)}
        # Gymnasium takes any kind of number for a reward.
        return (
            given
            if is_reset or isinstance(result[1], numbers.Real)
            else {**given, "reward": result[1]}
        )

    def _from_old_step(self, result: Any) -> tuple[Any, ...]:
        if len(result) != 4:
            raise TypeError(
                f"{type(self).__name__}: the source's step returned {len(result)} values. "
                "Return (observation, reward, terminated, truncated, info)."
            )
        observation, reward, done, info = result
        info = {} if info is None else info
        truncated = bool(done and info.get("TimeLimit.truncated", False))
        return observation, reward, done and not truncated, truncated, info


def seed_next_reset(bridge: GymWrapper, seed: int) -> None:
    """Gives the source alone a seed, of any width: Gymnasium takes more than a stack's 32 bits."""
    bridge._on_reseed(seed)
