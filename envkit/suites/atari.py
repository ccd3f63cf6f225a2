"""The Atari 2600 games of ale-py as the suite `atari`."""

from __future__ import annotations

import re
from typing import Any, Literal

import dm_env
import numpy as np
from dm_env import StepType
from dm_env.specs import BoundedArray, DiscreteArray

from envkit._arguments import one_of, reads_switches, real_number, whole_number
from envkit._extras import require
from envkit._types import TimeStep, ValueTree
from envkit.core.bridge import Bridge
from envkit.core.episode import Notice
from envkit.core.pace import Pace
from envkit.specs.environment import EnvironmentSpec, with_default_rewards
from envkit.suites.ale import Emulator, Settings
from envkit.suites.arguments import examples_of, parameter_names, refuse_unknown
from envkit.suites.suite import Suite, unknown_task

_GETTERS = {"rgb": "getScreenRGB", "grayscale": "getScreenGrayscale", "ram": "getRAM"}
# ale-py ships these ROMs, and cannot play them.
_TWO_PLAYERS = ("combat", "joust", "maze_craze", "warlords")
_MAX_FRAMES = 10_000
_FRAMES_A_SECOND = 60
_NOOP = 0
_ZERO, _ONE = np.float64(0), np.float64(1)


class AleWrapper(Bridge):
    """An Atari game, by default one frame a step. Its attributes are reachable through any stack.

    Attributes:
        game_score: The game's unclipped score so far, over all its lives.
        game_frames: The frames of the game so far.
        total_frames: The frames of the run so far.
        game_over: Whether the game, and not only a life, has ended, or a wrapper has ended it.
        last_game_score: The score of the last game that ended, or None.
        action_meanings: Each action's name, such as "FIRE".
    """

    _unsaved = {"_action_set", "action_meanings"}

    @reads_switches
    def __init__(
        self,
        environment: Emulator,
        seed: int | None = None,
        *,
        obs_type: Literal["rgb", "grayscale", "ram"] = "rgb",
        repeat_action_probability: float = 0.25,
        full_action_space: bool = False,
        frameskip: int = 1,
        max_pool: bool = False,
        noop_max: int = 0,
        max_num_frames_per_episode: int | None = 108_000,
    ) -> None:
        name, ale = f"atari:{environment.settings.game}", environment.ale
        self._getter = _GETTERS[one_of(name, "obs_type", obs_type, _GETTERS)]
        self._stickiness = real_number(
            name, "repeat_action_probability", repeat_action_probability, 0, 1
        )
        self._max_frames = max_num_frames_per_episode and whole_number(
            name, "max_num_frames_per_episode", max_num_frames_per_episode
        )
        # Wrappers can do these three too, but at four calls a step they cost a fifth of the speed.
        self._frameskip = whole_number(name, "frameskip", frameskip, 1, _MAX_FRAMES)
        self._pools = bool(max_pool) and self._frameskip > 1
        self._noop_max = whole_number(name, "noop_max", noop_max, 0, _MAX_FRAMES)
        actions = ale.getLegalActionSet() if full_action_space else ale.getMinimalActionSet()
        self._action_set = [action.value for action in actions]
        self.action_meanings = tuple(action.name for action in actions)
        super().__init__(environment)
        self.game_score, self.game_frames, self.total_frames, self.game_over = 0.0, 0, 0, False
        self.last_game_score: float | None = None
        self._on_reseed(seed)

    def get_info(self) -> dict[str, Any]:
        return {
            "lives": self._environment.ale.lives(),
            "game_score": self.game_score,
            "game_over": self.game_over,
            "episode_frame_number": self.game_frames,
            "frame_number": self.total_frames,
        }

    def close(self) -> None:
        """The emulator holds nothing but memory."""

    def _source_specs(self) -> EnvironmentSpec:
        return with_default_rewards(
            BoundedArray(self._observe().shape, np.uint8, 0, 255, "observation"),
            DiscreteArray(len(self._action_set), np.int64, "action"),
        )

    def _paced(self, inner: Pace) -> Pace:
        return Pace(_FRAMES_A_SECOND).limited(self._max_frames).repeated(self._frameskip)

    def _observe(self) -> Any:
        return getattr(self._environment.ale, self._getter)()

    def _on_reseed(self, seed: int | None) -> None:
        self._random = self._generator(seed)
        self._reboots = self._recounts = True

    def _on_notice(self, notice: Notice) -> None:
        if notice == "cut":
            self.game_over, self.last_game_score = True, self.game_score
        else:
            self._recounts = False

    def _reset_source(self) -> TimeStep:
        self._new_game()
        for _ in range(self._random.integers(1, self._noop_max + 1) if self._noop_max else 0):
            self._frame(_NOOP)
            if self.game_over:
                self._new_game()
        self._screen = self._observe()
        return dm_env.restart(self._screen.copy())

    def _new_game(self) -> None:
        self._environment.reset(self._reboots)
        if self._recounts:
            self.total_frames = 0
        self.game_score, self.game_frames, self.game_over = 0.0, 0, False
        self._reboots, self._recounts, self._held = False, False, _NOOP

    def _frame(self, action: int) -> int:
        if not self._stickiness or self._random.random() >= self._stickiness:
            self._held = action
        reward = self._environment.act(self._held)
        self.game_score += reward
        self.game_frames += 1
        self.total_frames += 1
        self._terminated = self._environment.ale.game_over(with_truncation=False)
        self.game_over = self._terminated or self.game_frames == self._max_frames
        if self.game_over:
            self.last_game_score = self.game_score
        return reward

    def _step_source(self, action: ValueTree) -> TimeStep:
        chosen = self._action_set[self._read_action(action, ())]
        reward = 0
        for _ in range(self._frameskip):
            reward += self._frame(chosen)
            self._answered()
            if self._pools:  # Every screen is read, since the game may end on the next frame.
                earlier, self._screen = self._screen, self._observe()
            if self.game_over:
                break
        return TimeStep(
            StepType.LAST if self.game_over else StepType.MID,
            np.float64(reward),
            _ZERO if self._terminated else _ONE,
            np.maximum(earlier, self._screen, out=earlier) if self._pools else self._observe(),
        )


def _tasks() -> list[str]:
    games = require("ale_py.roms", "atari").get_all_rom_ids()
    return sorted(game for game in games if game not in _TWO_PLAYERS)


def _letters(name: str) -> str:
    """The same for `james_bond`, `jamesbond` and `JamesBond`."""
    return re.sub(r"[\s_-]", "", name).lower()


def _load(
    task: str,
    seed: int | None,
    *,
    mode: int | None = None,
    difficulty: int | None = None,
    **arguments: Any,
) -> AleWrapper:
    games = {_letters(game): game for game in (*_tasks(), *_TWO_PLAYERS)}
    if _letters(task) not in games:
        raise unknown_task("atari", task, _tasks())
    known = [*parameter_names(AleWrapper.__init__)[3:], "mode", "difficulty"]
    refuse_unknown(f"atari:{task}", arguments, known)
    emulator = Emulator(Settings(games[_letters(task)], mode, difficulty))
    return AleWrapper(emulator, seed, **arguments)


SUITE = Suite(_load, _tasks, examples=lambda task: examples_of(AleWrapper))
