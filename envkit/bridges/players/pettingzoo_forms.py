"""What PettingZoo's two kinds of environment share, in their present forms and their older ones."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from envkit.bridges import gym_seeds

TIMED_OUT = "TimeLimit.truncated"


def is_pettingzoo(source: Any) -> bool:
    """Its spaces are looked up by agent, where a Gymnasium view of one has a single space."""
    space = getattr(source, "action_space", None)
    by_agent = hasattr(source, "action_spaces") if space is None else callable(space)
    return by_agent and hasattr(source, "possible_agents")


def is_turn_based(source: Any) -> bool:
    return hasattr(source, "agent_iter")


def spaces_of(source: Any, field: str) -> dict[Any, Any]:
    """Each possible agent's space of observations or actions."""
    method = getattr(source, f"{field}_space", None)
    find = method if callable(method) else getattr(source, f"{field}_spaces").__getitem__
    return {agent: find(agent) for agent in source.possible_agents}


def require_seedable(source: Any) -> None:
    if not gym_seeds.accepts(source.reset, "seed"):
        gym_seeds.require_seedable(source)


def seeded_reset(source: Any, seed: int | None) -> Any:
    """What `reset` returns, after `seed` has gone to it, or to the older `seed` method."""
    if gym_seeds.accepts(source.reset, "seed"):
        return source.reset(seed=seed)
    if seed is not None:
        require_seedable(source)
        source.seed(seed)
    return source.reset()


def split_dones(dones: Mapping[Any, Any], infos: Any) -> tuple[dict[Any, bool], dict[Any, bool]]:
    """The one old flag of each agent, as terminations and truncations."""
    own = {agent: (infos or {}).get(agent) or {} for agent in dones}
    cut = {agent: bool(done and own[agent].get(TIMED_OUT)) for agent, done in dones.items()}
    return {agent: bool(done) and not cut[agent] for agent, done in dones.items()}, cut


def why_not_copied(source: Any) -> str | None:
    if not hasattr(getattr(source, "unwrapped", None), "_ezpickle_args"):
        return None
    return "a copy of this environment would forget its state. Load it again with the same seed."
