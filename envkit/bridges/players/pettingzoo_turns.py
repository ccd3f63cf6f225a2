"""Turn-based PettingZoo games, in the form of OpenSpiel's."""

from __future__ import annotations

import math
import warnings
from typing import Any, Literal

import numpy as np
from dm_env import StepType
from dm_env.specs import Array, BoundedArray

from envkit._arguments import one_of, optional_seed
from envkit._types import TimeStep, ValueTree
from envkit.bridges.players import pettingzoo_forms
from envkit.bridges.players.open_spiel import NOBODY, OLT, illegal_move
from envkit.bridges.players.pettingzoo_seats import Seat, shared_action
from envkit.core.infos import copied_info
from envkit.core.old_render import RendersByMode
from envkit.errors import SpecError, UnsupportedError, blaming
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.moves import one_move


class PettingZooAECWrapper(RendersByMode):
    """A turn-based (AEC) PettingZoo game, in the form that `load("openspiel:GAME")` gives.

    The observation is a list with an `OLT` for each of `possible_agents`. Rewards and discounts
    have an entry for each, and the action is the move of `current_player`. The steps that
    PettingZoo asks of finished agents are taken for you.

    - `observation` has the game's own shape and dtype, without the mask. A finished player keeps
      its last one.
    - `legal_actions` is the game's `action_mask`. It is all 1 if the game has none, and all 0 for a
      player who is not to move. On the last timestep a truncated player keeps its mask, so that an
      agent can bootstrap.
    - `terminal` is 1, and the discount 0, once the player has terminated. A truncated player keeps
      discount 1.
    - The reward is what each player gained by this move. Between two of a player's turns, these add
      up to what PettingZoo's `last()` reports.
    - The info has `current_player`, beside each agent's own info.

    Players with different numbers of moves share the largest action spec, and their masks rule out
    the rest. If an action is not a single integer, all players must have the same action space.
    `legal_actions` is then empty, and any mask stays where the game put it.

    `snapshot` is refused. Reseed and replay the moves, or use OpenSpiel's version of the game.

    Needs the `pettingzoo` extra.

    Specs: an observation, a reward and a discount for each player, and one move.

    >>> from pettingzoo.classic.tictactoe import tictactoe
    >>> env = PettingZooAECWrapper(tictactoe.env())
    >>> _ = env.reset()
    >>> int(env.step(4).observation[1].legal_actions.sum()), env.current_player
    (8, 1)

    Args:
        environment: The game. Its `action_mask` may be in the observations or in the infos.
        seed: Goes to the first reset only.
        illegal_actions: `"error"` refuses an illegal move, and the game goes on. With `"lose"`,
            it ends the game and pays its player -1.
    """

    _unsaved = {"_seats", "_moves"}

    def __init__(
        self,
        environment: Any,
        *,
        seed: int | None = None,
        illegal_actions: Literal["error", "lose"] = "error",
    ) -> None:
        if not (
            pettingzoo_forms.is_pettingzoo(environment)
            and pettingzoo_forms.is_turn_based(environment)
        ):
            raise TypeError(
                f"{type(self).__name__}: expected an AEC environment with possible_agents, got "
                f"{type(environment).__name__}. For a parallel one, use PettingZooWrapper."
            )
        choice = one_of(self, "illegal_actions", illegal_actions, ("error", "lose"))
        self._refuses = choice == "error"
        super().__init__(environment)
        self._player: int | None = None
        self._infos: dict[Any, Any] = {}
        self._forfeited = False
        self._seed = optional_seed(self, seed)
        if self._seed is not None:
            self._on_reseed(self._seed)

    @property
    def num_players(self) -> int:
        return len(self._seats)

    @property
    def current_player(self) -> int:
        """Whose turn it is, as a place in `possible_agents`. Negative when the game is over."""
        if self._player is None:
            raise RuntimeError(f"{type(self).__name__}: no game has begun. Call reset first.")
        return self._player

    def get_info(self) -> dict[str, Any]:
        """Each agent's info under its name, `current_player`, and `illegal_action`."""
        turn = {} if self._player is None else {"current_player": self._player}
        return {**copied_info(self._infos), **turn, "illegal_action": self._forfeited}

    def close(self) -> None:
        if hasattr(self._environment, "close"):
            self._environment.close()

    def _source_specs(self) -> EnvironmentSpec:
        seen, taken = (
            pettingzoo_forms.spaces_of(self._environment, f) for f in ("observation", "action")
        )
        self._seats = {a: Seat(self, i, seen[a], taken[a]) for i, a in enumerate(seen)}
        with blaming(self, "action"):
            action, self._moves = shared_action(self._seats)
        return EnvironmentSpec(
            [seat.view_spec(self._moves) for seat in self._seats.values()],
            action,
            Array((self.num_players,), np.float64, "reward"),
            BoundedArray((self.num_players,), np.float64, 0, 1, "discount"),
        )

    def _on_reseed(self, seed: int) -> None:
        pettingzoo_forms.require_seedable(self._environment)
        self._seed = seed

    def _why_not_copied(self) -> str | None:
        return pettingzoo_forms.why_not_copied(self._environment)

    def _inner_method(self, name: str) -> Any:
        # PettingZoo's wrappers would pass the call inwards, and keep their own state as it is.
        if not hasattr(type(self._environment), name):
            game = getattr(self._environment, "unwrapped", self._environment)
            raise UnsupportedError(
                f"{type(self).__name__}: {type(game).__module__}.{type(game).__name__} cannot "
                f"{name}. Reseed it and replay the moves, or use the game in the suite openspiel."
            )
        return super()._inner_method(name)

    def _reset_source(self) -> TimeStep:
        pettingzoo_forms.seeded_reset(self._environment, self._seed)
        self._seed, self._forfeited, self._infos = None, False, {}
        self._seen = {agent: seat.blank for agent, seat in self._seats.items()}
        self._masks: dict[Any, Any] = {}
        self._terminated: set[Any] = set()
        # Rewards that are not yet in a timestep, and those since each agent's own last turn.
        self._unpaid = dict.fromkeys(self._seats, 0.0)
        self._since_turn = dict.fromkeys(self._seats, 0.0)
        self._to_next_turn()
        if self._player == NOBODY:
            raise RuntimeError(
                f"{type(self).__name__}: the game is over as soon as it is reset. "
                "Have reset leave an agent to move."
            )
        return TimeStep(StepType.FIRST, None, None, self._views())

    def _step_source(self, action: ValueTree) -> TimeStep:
        move = self._read_action(one_move(self._specs.actions, action), ())
        agent = list(self._seats)[self.current_player]
        if not self._moves or self._masks[agent][int(move) - self._moves.start]:
            self._environment.step(self._seats[agent].mover.decode(move))
            self._answered()
            self._since_turn[agent] = 0.0
            self._to_next_turn()
        elif self._refuses:
            legal = np.flatnonzero(self._masks[agent]) + self._moves.start
            raise illegal_move(self, int(move), self.current_player, legal.tolist())
        else:
            self._answered()
            self._unpaid[agent] -= 1
            self._terminated.update(self._environment.agents)
            self._player, self._forfeited, self._masks = NOBODY, True, {}
        rewards, self._unpaid = self._unpaid, dict.fromkeys(self._seats, 0.0)
        return TimeStep(
            StepType.LAST if self._player == NOBODY else StepType.MID,
            np.array(list(rewards.values()), np.float64),
            np.array([agent not in self._terminated for agent in self._seats], np.float64),
            self._views(),
        )

    def _to_next_turn(self) -> None:
        """Takes in a step or a reset, and retires finished agents until one is to move."""
        source = self._environment
        retired: dict[Any, Any] = {}
        while True:
            finished = self._take_results()
            agent = source.agent_selection
            if not source.agents or agent in retired:
                break
            self._settle(agent)
            if agent not in finished:
                break
            retired[agent] = self._look(agent, with_mask=agent not in self._terminated)
            source.step(None)
        playing = [each for each in source.agents if each not in finished]
        if not playing:
            # A truncated player keeps its mask, which an agent needs to bootstrap.
            self._player, self._masks = NOBODY, retired
            return
        if agent not in playing:
            raise RuntimeError(
                f"{type(self).__name__}: the game gives the turn to {agent}, who has finished. "
                "Have its step call _was_dead_step for such an agent."
            )
        self._terminated.difference_update(playing)
        self._player = list(self._seats).index(agent)
        self._masks = {each: self._look(each, with_mask=each == agent) for each in playing}

    def _take_results(self) -> set[Any]:
        """Notes the rewards and terminations of the source's last step. Returns who is finished."""
        source = self._environment
        if unknown := [agent for agent in source.agents if agent not in self._seats]:
            raise RuntimeError(
                f"{type(self).__name__}: the agent {unknown[0]} has no place in the specs. "
                "List it in possible_agents."
            )
        for agent, reward in source.rewards.items():
            self._pay(agent, _number(self, agent, reward))
        if hasattr(source, "terminations"):
            ended, cut = source.terminations, source.truncations
        else:
            ended, cut = pettingzoo_forms.split_dones(source.dones, source.infos)
        self._terminated.update(agent for agent, flag in ended.items() if flag)
        return {agent for flags in (ended, cut) for agent, flag in flags.items() if flag}

    def _pay(self, agent: Any, reward: float) -> None:
        self._unpaid[agent] += reward
        self._since_turn[agent] += reward

    def _settle(self, agent: Any) -> None:
        """Has the agent's rewards since its last turn add up to what `last()` reports."""
        told = _number(self, agent, self._environment.last(observe=False)[1])
        paid = self._since_turn[agent]
        # The game may add in single precision.
        if math.isfinite(told) and not math.isclose(told, paid, rel_tol=1e-5, abs_tol=1e-5):
            warnings.warn(
                f"{type(self).__name__}: the game's `rewards` do not add up to what its last() "
                "reports, so envkit follows last(). Find the fault with pettingzoo.test.api_test.",
                stacklevel=2,
            )
            self._pay(agent, told - paid)

    def _look(self, agent: Any, with_mask: bool) -> Any:
        """Notes the agent's observation and info, and returns its mask if that is wanted."""
        seat, seen = self._seats[agent], self._environment.observe(agent)
        self._infos[agent] = info = copied_info(self._environment.infos.get(agent))
        if seen is not None:
            self._seen[agent] = seat.observation(seen)
        return seat.mask(seen, info, self._moves) if with_mask else None

    def _views(self) -> list[OLT]:
        views, none = [], np.zeros(len(self._moves), np.float32)
        for agent, seen in self._seen.items():
            mask = self._masks.get(agent)
            views.append(OLT(seen, none if mask is None else mask, [agent in self._terminated]))
        return self._read_observation(views, ())


def _number(owner: object, agent: Any, reward: Any) -> float:
    if np.size(reward) != 1:
        raise SpecError(
            f"expected one number for {agent}, got shape {np.shape(reward)}", "Add it up first."
        ).within(owner, "reward")
    return float(np.asarray(reward).item())
