"""The one rule by which whatever a user builds becomes a seeded dm_env."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import dm_env

from envkit._arguments import signature_of
from envkit.bridges import gym_seeds
from envkit.bridges.gym import GymWrapper
from envkit.bridges.plain import DmEnvWrapper
from envkit.bridges.players import pettingzoo_forms
from envkit.bridges.players.multi_agent import MultiAgentGymWrapper, PettingZooWrapper
from envkit.bridges.players.pettingzoo_turns import PettingZooAECWrapper
from envkit.core.batch import Batch, one_environment
from envkit.core.bridge import Bridge, reseed_by_rebuilding
from envkit.core.episode import EpisodeWrapper
from envkit.core.seeding import is_unseeded
from envkit.core.stack import layers
from envkit.core.wrapper import reseeder
from envkit.errors import UnsupportedError

_EXPECTED = "a dm_env or a Gymnasium or PettingZoo environment"


def adopt(source: Any, owner: str, seed: int | None = None, *, repair: bool = True) -> Any:
    """`source` as a dm_env that keeps the contract.

    Args:
        source: A dm_env, a Gymnasium, gym or PettingZoo environment, or a batch of one.
        owner: Named in errors.
        seed: Goes to a source that is no dm_env, which can be seeded only through its bridge.
        repair: False leaves a dm_env without a bridge, for those who look at its own faults.
    """
    if isinstance(source, type):
        raise TypeError(f"{owner}: expected {_EXPECTED}, got the class {source.__name__}. Call it.")
    source = one_environment(source, owner)
    # Gymnasium views of a dm_env often show its specs too, but their spaces are their own.
    has_spaces = not isinstance(source, dm_env.Environment) and "action_space" in dir(source)
    has_spaces = has_spaces and getattr(source, "action_space", None) is not None
    if hasattr(source, "observation_spec") and not has_spaces:
        is_held = isinstance(source, EpisodeWrapper) or isinstance(layers(source)[-1], Bridge)
        return DmEnvWrapper(source) if repair and not is_held else source
    if not _is_environment(source):
        raise TypeError(f"{owner}: expected {_EXPECTED}, got {source!r:.60}.")
    if not pettingzoo_forms.is_pettingzoo(source):
        has_agents = isinstance(getattr(source, "action_space", None), (list, tuple))
        return (MultiAgentGymWrapper if has_agents else GymWrapper)(source, seed=seed)
    bridge = PettingZooAECWrapper if pettingzoo_forms.is_turn_based(source) else PettingZooWrapper
    return bridge(source, seed=seed)


def _is_environment(source: object) -> bool:
    return any(hasattr(source, n) for n in ("observation_spec", "action_space", "action_spaces"))


def _is_seeded_once(source: Any) -> bool:
    """Whether only its constructor takes a seed, as with Crafter."""
    is_gym = hasattr(source, "reset") and not hasattr(source, "observation_spec")
    return is_gym and not gym_seeds.can_be_seeded(source) and gym_seeds.is_built_with_seed(source)


@contextlib.contextmanager
def closed_on_failure(source: Any) -> Iterator[None]:
    """Closes `source` if the block raises, since nobody else then holds it."""
    try:
        yield
    except BaseException:
        getattr(source, "close", lambda: None)()
        raise


def takes(function: Callable[..., Any], name: str) -> inspect.Parameter | None:
    """The function's parameter of that name, if it has one."""
    return signature_of(function).get(name)


def _needs_rebuilding(environment: Any, seed: int | None) -> bool:
    """Whether it is a bridge whose source, built with `seed`, takes all of a seed only that way."""
    if isinstance(environment, GymWrapper):
        return gym_seeds.was_built_with(environment.environment, seed)
    if type(environment) is DmEnvWrapper:
        try:
            reseeder(environment.environment)
        except UnsupportedError:
            return True
    return False


def from_factory(
    factory: Callable[..., Any],
    owner: str,
    seed: int | None,
    arguments: Mapping[str, Any] | None = None,
    *,
    offers: Mapping[str, Any] | None = None,
    insist: bool = True,
    repair: bool = True,
    keep_batch: bool = False,
) -> Any:
    """Calls `factory`, adopts what it returns, and has `seed` reach that.

    A factory with a parameter `seed` is given it, and is called again for a later seed that the
    source cannot take otherwise. What any other factory returns is reseeded.

    Args:
        factory: Builds the environment.
        owner: Named in errors.
        seed: None leaves the seeding to the factory.
        arguments: Go to the factory.
        offers: Further arguments, each given only if the factory has a parameter of its name.
        insist: False reseeds only a stack that is known to have no seed yet, and can take one.
        repair: As for `adopt`.
        keep_batch: Returns a batch as it is.
    """
    given = {key: value for key, value in (offers or {}).items() if takes(factory, key)}
    parameter = takes(factory, "seed")
    if parameter is not None and seed is not None:
        given["seed"] = seed
    elif parameter is not None and parameter.default is parameter.empty:
        given.setdefault("seed", None)
    source = factory(**(arguments or {}), **given)
    if keep_batch and isinstance(source, Batch):
        return source
    if not _is_environment(source):
        raise TypeError(f"{owner}: the factory must return {_EXPECTED}, got {source!r:.60}.")
    with closed_on_failure(source):
        due = None if "seed" in given and _is_seeded_once(source) else given.get("seed", seed)
        environment = adopt(source, owner, due, repair=repair)
        if parameter is not None and _needs_rebuilding(environment, given.get("seed")):
            again = functools.partial(
                from_factory, factory, owner, arguments=arguments, offers=offers
            )
            reseed_by_rebuilding(environment, again)
        elif seed is not None and parameter is None and (insist or is_unseeded(environment)):
            try:
                reseeder(environment)(seed)
            except UnsupportedError:
                if insist:
                    raise
    return environment
