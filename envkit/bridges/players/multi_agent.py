"""Agents that act at once, as dicts keyed by agent."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import dm_env
import numpy as np
from dm_env import StepType
from dm_env.specs import Array, BoundedArray

from envkit._arguments import optional_seed
from envkit._types import TimeStep, ValueTree
from envkit.bridges import gym_seeds
from envkit.bridges.gym import require_same_spec
from envkit.bridges.players import pettingzoo_forms
from envkit.bridges.players.pettingzoo_forms import TIMED_OUT
from envkit.core.infos import copied_info
from envkit.core.old_render import RendersByMode
from envkit.errors import SpecError, blaming
from envkit.specs.bounds import nearest
from envkit.specs.conversions.from_spaces import Codec, codec
from envkit.specs.environment import EnvironmentSpec


class _Agents(RendersByMode):
    """A subclass supplies `_spaces`, `_begin` and `_advance`, in PettingZoo's terms."""

    _unsaved = {"_observers", "_movers", "_blanks"}

    def __init__(self, environment: Any, *, seed: int | None = None) -> None:
        super().__init__(environment)
        self._blanks = nearest(self._specs.observations)
        self._seed = optional_seed(self, seed)
        self._info: dict[Any, Any] = {}
        self.active_agents: tuple[Any, ...] = ()

    def get_info(self) -> dict[str, Any]:
        """The source's info, and `active_agents`: those whose next action counts."""
        return {**copied_info(self._info), "active_agents": self.active_agents}

    def close(self) -> None:
        if hasattr(self._environment, "close"):
            self._environment.close()

    def _source_specs(self) -> EnvironmentSpec:
        observations, actions = self._spaces()
        self._observers = self._codecs_of("observation", observations)
        self._movers = self._codecs_of("action", actions)
        return EnvironmentSpec(
            {agent: item.spec for agent, item in self._observers.items()},
            {agent: item.spec for agent, item in self._movers.items()},
            {agent: Array((), np.float64, "reward") for agent in actions},
            {agent: BoundedArray((), np.float64, 0, 1, "discount") for agent in actions},
        )

    def _codecs_of(self, field: str, spaces: Mapping[Any, Any]) -> dict[Any, Codec]:
        with blaming(self, field):
            return {agent: codec(space, field, (agent,)) for agent, space in spaces.items()}

    def _on_reseed(self, seed: int) -> None:
        self._seed = seed

    def _reset_source(self) -> TimeStep:
        observations, info = self._begin(self._seed)
        self._seed, self._info = None, copied_info(info)
        self._terminated: set[Any] = set()
        return dm_env.restart(self._observation(observations))

    def _step_source(self, action: ValueTree) -> TimeStep:
        actions = self._read_action(action, ())
        moves = {agent: item.decode(actions[agent]) for agent, item in self._movers.items()}
        observations, rewards, terminated, info = self._advance(moves)
        self._info = copied_info(info)
        self._terminated.difference_update(self.active_agents)
        self._terminated.update(agent for agent, flag in terminated.items() if flag)
        rewards = {**dict.fromkeys(moves, 0.0), **rewards}
        return TimeStep(
            StepType.MID if self.active_agents else StepType.LAST,
            self._read_reward(rewards, ()),
            {agent: np.float64(agent not in self._terminated) for agent in moves},
            self._observation(observations),
        )

    def _observation(self, seen: Mapping[Any, Any]) -> ValueTree:
        known = self._observers
        encoded = {a: known[a].encode(value) if a in known else value for a, value in seen.items()}
        return self._read_observation({**self._blanks, **encoded}, ())

    def _spaces(self) -> tuple[dict[Any, Any], dict[Any, Any]]:
        """Each agent's observation space, and each one's action space."""
        raise NotImplementedError

    def _begin(self, seed: int | None) -> tuple[Any, Any]:
        """Resets, sets `active_agents`, and returns the observations and the info."""
        raise NotImplementedError

    def _advance(self, moves: dict[Any, Any]) -> tuple[Any, Any, Any, Any]:
        """Steps, sets `active_agents`, and returns observations, rewards, terminations and info."""
        raise NotImplementedError


class PettingZooWrapper(_Agents):
    """A PettingZoo parallel environment. Every field is a dict with all possible agents.

    An agent that is absent has reward 0 and the valid observation nearest 0, and its action is
    ignored. Its discount is 0 from the step on which it terminates. The episode ends when no
    agent is left. `seed` goes to the first reset only.

    A truncated agent keeps discount 1. This bridge and `PettingZooAECWrapper` also take
    PettingZoo's older forms: `seed(seed)`, a parallel `reset` with no infos, `dones` in place of
    terminations and truncations, and `render(mode=...)`.

    Needs the `pettingzoo` extra.

    Specs: a dict for each field, with an entry for each agent.

    >>> from pettingzoo.classic.rps import rps
    >>> env = PettingZooWrapper(rps.parallel_env())
    >>> _ = env.reset()
    >>> float(env.step({"player_0": 0, "player_1": 1}).reward["player_1"])  # Paper wins.
    1.0

    Attributes:
        active_agents: The agents whose next action counts.
    """

    def _spaces(self) -> tuple[dict[Any, Any], dict[Any, Any]]:
        source = self._environment
        if pettingzoo_forms.is_turn_based(source) or not hasattr(source, "possible_agents"):
            raise TypeError(
                f"{type(self).__name__}: expected a parallel environment with possible_agents, "
                f"got {type(source).__name__}. For a turn-based one, use PettingZooAECWrapper."
            )
        return pettingzoo_forms.spaces_of(source, "observation"), pettingzoo_forms.spaces_of(
            source, "action"
        )

    def _begin(self, seed: int | None) -> tuple[Any, Any]:
        result = pettingzoo_forms.seeded_reset(self._environment, seed)
        observations, info = (result, {}) if isinstance(result, Mapping) else result
        self.active_agents = tuple(self._environment.agents)
        return observations, info

    def _advance(self, moves: dict[Any, Any]) -> tuple[Any, Any, Any, Any]:
        source = self._environment
        result = source.step({agent: moves[agent] for agent in self.active_agents})
        self._answered()
        observations, rewards, *flags, info = result
        terminated, truncated = (
            pettingzoo_forms.split_dones(flags[0], info) if len(flags) == 1 else flags
        )
        self.active_agents = tuple(
            agent for agent in source.agents if not (terminated.get(agent) or truncated.get(agent))
        )
        return observations, rewards, terminated, info

    def _why_not_copied(self) -> str | None:
        return pettingzoo_forms.why_not_copied(self._environment)


class MultiAgentGymWrapper(_Agents):
    """A Gym-style environment with a list of spaces, as dicts keyed `"0"`, `"1"`, and so on.

    Its `step` takes a list, or a tuple if its action space is one, and returns four or five values.
    Rewards, flags and infos may be lists, dicts keyed by number, or one for all. Agents that are
    done are treated as in `PettingZooWrapper`, except that their actions are still sent.

    `TimeLimit.truncated` may be in each agent's info, or hold a flag for each. `seed` goes to the
    first reset only.

    Specs: a dict for each field, with an entry for each agent.

    >>> from gymnasium.spaces import Discrete
    >>> class Pair:
    ...     observation_space = action_space = [Discrete(2), Discrete(3)]
    ...     def reset(self):
    ...         return [0, 2]
    >>> int(MultiAgentGymWrapper(Pair()).reset().observation["1"])
    2

    Attributes:
        active_agents: The agents that are not done.
    """

    def _spaces(self) -> tuple[dict[Any, Any], dict[Any, Any]]:
        found: list[Any] = [
            getattr(self._environment, f"{f}_space", None) for f in ("observation", "action")
        ]
        observations, actions = (getattr(space, "spaces", space) for space in found)
        are_lists = isinstance(observations, (list, tuple)) and isinstance(actions, (list, tuple))
        if not are_lists or len(observations) != len(actions):
            raise TypeError(
                f"{type(self).__name__}: observation_space and action_space must each list a "
                "space for every agent. For one agent, use GymWrapper."
            )
        names = list(map(str, range(len(actions))))
        return dict(zip(names, observations, strict=True)), dict(zip(names, actions, strict=True))

    def _begin(self, seed: int | None) -> tuple[Any, Any]:
        source, arguments = self._environment, {}
        if seed is not None and gym_seeds.reset_takes(source, "seed"):
            arguments["seed"] = seed
        elif seed is not None:
            gym_seeds.require_seedable(source)
            source.seed(seed)
        result, info = source.reset(**arguments), {}
        for field, spaces in zip(("observation", "action"), self._spaces(), strict=True):
            present = {agent: item.spec for agent, item in self._codecs_of(field, spaces).items()}
            require_same_spec(self, field, getattr(self._specs, f"{field}s"), present)
        self.active_agents = tuple(self._movers)
        if self._has_info(result):
            result, info = result
        return self._by_agent("observation", result), self._as_mapping(info)

    def _has_info(self, result: Any) -> bool:
        """Whether a reset gave (observations, info), and not the observations of two agents."""
        if not isinstance(result, tuple) or len(result) != 2:
            return False
        infos = result[1] if isinstance(result[1], (list, tuple)) else [result[1]]
        if not all(isinstance(info, Mapping) for info in infos):
            return False
        try:
            self._observation(self._by_agent("observation", result))
        except (TypeError, ValueError, LookupError):
            return True
        return False

    def _advance(self, moves: dict[Any, Any]) -> tuple[Any, Any, Any, Any]:
        space = self._environment.action_space
        container = tuple if isinstance(getattr(space, "spaces", space), tuple) else list
        result = self._environment.step(container(moves.values()))
        self._answered()
        observations, rewards, *flags, info = result
        info = self._as_mapping(info)
        seen, paid = self._by_agent("observation", observations), self._each("reward", rewards)
        ended, *others = (self._each("discount", flag) for flag in flags)
        timed_out = {} if others else self._timed_out(info)
        terminated = {agent: flag and not timed_out.get(agent) for agent, flag in ended.items()}
        self.active_agents = tuple(a for a in ended if not any(f[a] for f in (ended, *others)))
        return seen, paid, terminated, info

    def _as_mapping(self, info: Any) -> Mapping[Any, Any]:
        if isinstance(info, Mapping):
            return info
        return dict(zip(self._movers, () if info is None else info, strict=False))

    def _timed_out(self, info: Mapping[Any, Any]) -> dict[str, Any]:
        """Each agent's flag, from its own info, or else from the one for all."""
        flags = info.get(TIMED_OUT, False)
        if isinstance(flags, np.ndarray) and flags.size == 1:
            flags = flags.item()
        elif isinstance(flags, Mapping):  # It may name only those that timed out.
            flags = {**dict.fromkeys(self._movers, False), **flags}
        # The particle environments list their agents' infos under "n".
        listed = self._as_mapping(info["n"]) if isinstance(info.get("n"), (list, tuple)) else {}
        own = {
            str(agent): entry[TIMED_OUT]
            for agent, entry in {**listed, **info}.items()
            if isinstance(entry, Mapping) and TIMED_OUT in entry
        }
        return self._each("discount", flags) | own

    def _each(self, field: str, values: Any) -> dict[str, Any]:
        """`_by_agent`, where one value may stand for all."""
        if not isinstance(values, (list, tuple, Mapping)) and np.ndim(values) == 0:
            return dict.fromkeys(self.active_agents, values)
        return self._by_agent(field, values)

    def _by_agent(self, field: str, values: Any) -> dict[str, Any]:
        """The entries of the active agents."""
        if isinstance(values, Mapping):
            named = {str(key): value for key, value in values.items()}
            if set(self.active_agents) <= named.keys() <= self._movers.keys():
                return {agent: named[agent] for agent in self.active_agents}
            problem = f"expected the keys {list(self.active_agents)}, got {list(values)}"
        elif len(values) == len(self._movers):
            named = dict(zip(self._movers, values, strict=True))
            return {agent: named[agent] for agent in self.active_agents}
        else:
            problem = f"expected {len(self._movers)} entries, got {len(values)}"
        raise SpecError(problem, "Return one for each agent.").within(self, field)
