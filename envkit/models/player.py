"""Plays an environment from the keyboard, with a model of it alongside if there is one."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from envkit._arguments import optional_seed, reads_switches, real_number, whole_number
from envkit._types import FilePath, ValueTree
from envkit.core.batch import one_dm_env
from envkit.core.episode import is_refusal
from envkit.core.returns import ReturnCounter, by_part, return_text, total
from envkit.core.stack import can_render, value_specs
from envkit.errors import SpecError
from envkit.media.panels import Panels
from envkit.models.choices import Choices
from envkit.models.keys import COMMANDS, PICKERS, KeyBindings
from envkit.models.simulated import SimulatedEnvironment
from envkit.models.starts import padded
from envkit.models.window import Window
from envkit.recording.recorder import EpisodeRecorder, write_unfinished
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.masks import LegalMoves

_DRY_EPISODES, _DRY_STEPS = 5, 50


class _Score:
    """The last reward and the return, in the reward's structure."""

    def __init__(self, spec: EnvironmentSpec) -> None:
        self.counter = ReturnCounter(spec.rewards, "play")
        self._reward = self.counter.total

    def add(self, reward: ValueTree) -> None:
        self.counter.add(reward)
        self._reward = reward

    def result(self) -> Any:
        gained = self.counter.total
        return gained if len(by_part(gained)) > 1 else total(gained)

    def text(self, over: bool) -> str:
        reward = return_text(self._reward, digits=4)
        gained = return_text(self.counter.total)
        return f"reward {reward}    return {gained}" + "    ended" * over


class Game:
    """The real episode and the model's, given the same actions.

    Attributes:
        returns: The real return of each episode that has had a step.
        finished: How many episodes have reached their end.
    """

    def __init__(
        self, env: Any, choices: Choices, model: SimulatedEnvironment | None, renders: bool
    ) -> None:
        self._env, self._choices, self.model = env, choices, model
        self._pictures = None if renders else Panels(env.observation_spec())
        self.returns: list[Any] = []
        self._episode = self.finished = 0

    def reset(self) -> None:
        self._real = self._env.reset()
        self._episode += 1
        self._steps, self._score = 0, _Score(value_specs(self._env))
        self._frames: list[Any] = []
        self._remember()
        self.resynchronise()

    @property
    def over(self) -> bool:
        return bool(self._real.last())

    def resynchronise(self) -> None:
        """Gives the model the real history."""
        if self.model is not None:
            rows = self.model._rows.observations
            frames = padded(self._frames, self.model.num_frames)
            self.model.start_from(rows.unflatten(rows.stack(frames)))
            self._dream, self._dream_over = self._frames[-1], False
            self._dream_score = copy.deepcopy(self._score)

    def step(self, index: int) -> None:
        self._real = self._env.step(self._choices.action(index))
        self._score.add(self._real.reward)
        self.returns[len(self.returns) - bool(self._steps) :] = [self._score.result()]
        self._steps += 1
        self.finished += self.over
        self._remember()
        if self.model is not None and not self._dream_over:
            prediction = self.model._advance(self._choices.actions([index]), np.zeros(1, bool))
            self._dream = self.model._rows.observations.take(prediction.observation, 0)
            self._dream_score.add(self.model._rows.rewards.take(prediction.reward, 0))
            self._dream_over = bool(prediction.terminated[0])

    def random_move(self, rng: np.random.Generator) -> int:
        choices, rows = self._choices, self._choices.rows
        action = choices.action(int(rng.integers(choices.count)))
        action = LegalMoves(self._env.action_spec()).keep(action, self._real.observation, rng)
        return int(choices.indices(rows.unflatten(rows.stack([action])), 1)[0])

    def _remember(self) -> None:
        if self.model is not None:
            self._frames.append(self.model._rows.observations.read_one(self._real.observation))
            del self._frames[: -self.model.num_frames]

    def header(self) -> list[str]:
        real = self._score.text(self.over)
        lines = [f"episode {self._episode}    step {self._steps}"]
        if self.model is None:
            return [*lines, real]
        dream = self._dream_score.text(self._dream_over)
        return [*lines, f"real:    {real}", f"simulated:    {dream}"]

    def panels(self) -> dict[str, Any]:
        if self._pictures is None:
            return {"real": self._env.render()}
        if self.model is None:
            return {"real": self._pictures.one(self._real.observation)}
        pictures = self._pictures.compared(self._dream, self._real.observation)
        return dict(zip(("simulated", "real", "difference"), pictures, strict=True))


class Controls:
    """Turns each frame's keys into steps of a game."""

    def __init__(self, game: Game, keys: KeyBindings, wait: bool) -> None:
        self._game, self._keys, self._wait = game, keys, wait
        self._picked, self._last = 0, "none"

    def frame(self, pressed: list[str], held: set[str]) -> bool:
        """Acts on one frame's keys. False means quit."""
        game, keys, stepped = self._game, self._keys, False
        for key in pressed:
            if key == "escape":
                return False
            if key == "r":
                game.reset()
                stepped = True
            elif key == "c":
                self._wait = not self._wait
            elif key == "x":
                game.resynchronise()
            elif key in PICKERS[:2]:
                self._picked = (self._picked + (1 if key == "]" else -1)) % keys.count
            elif self._wait and (index := self._action({key}, held)) is not None:
                self._step(index)
        if not self._wait and not stepped:
            # A tap that is over within one frame counts as well.
            index = self._action({*pressed, *held}, held)
            self._step(keys.noop_action if index is None else index)
        return True

    def _action(self, down: set[str], held: set[str]) -> int | None:
        if "n" in down:
            return self._keys.noop_action
        if PICKERS[2] in down:
            return self._picked
        combined = self._keys.action(down | held)
        # In wait mode, a key that means nothing must not repeat one that is held.
        changes = combined != self._keys.action(held - down)
        return combined if changes or self._keys.action(down) is not None else None

    def _step(self, index: int) -> None:
        if self._game.over:
            self._game.reset()
            return
        self._last = self._keys.name(index)
        try:
            self._game.step(index)
        except SpecError as error:
            if not is_refusal(error):
                raise
            self._last += " (illegal)"

    def header(self) -> list[str]:
        first, *rest = self._game.header()
        return [f"{first}    action {self._last}" + "    waiting for a key" * self._wait, *rest]

    def legend(self) -> list[list[str]]:
        actions = self._keys.legend()
        if self._keys.count > 10:
            actions.append(f"[ ]: choose     return: take {self._keys.name(self._picked)}")
        shown = (key for key in COMMANDS if key != "x" or self._game.model is not None)
        return [actions, [f"{key}: {COMMANDS[key]}" for key in shown]]


def _dry_run(game: Game, episodes: int, draws: bool, seed: int | None) -> None:
    rng = np.random.default_rng(seed)
    for _ in range(episodes):
        game.reset()
        for _ in range(_DRY_STEPS):
            game.step(game.random_move(rng))
            if game.over:
                break
        if draws:
            game.panels()


@reads_switches
def play(
    environment: Any,
    simulated: SimulatedEnvironment | None = None,
    *,
    keys: Mapping[str, int] | None = None,
    noop_action: int | None = None,
    zoom: float | None = None,
    frame_rate: float = 20,
    wait: bool = False,
    observations: bool = False,
    record: FilePath | None = None,
    num_episodes: int | None = None,
    dry_run: bool = False,
    seed: int | None = None,
) -> list[Any]:
    """Plays in a window until Escape, and returns each episode's return. See docs/running.md.

    A return is a float, or for several agents or objectives, in the reward's structure.

    Besides the keys that the window lists, 0 to 9 take the action with that number. `[` and `]`
    choose any other, and Return takes it. `n` takes the no-op, `r` resets, `c` toggles wait mode,
    and `x` puts the model back in step with the real episode.

    Args:
        environment: An environment with discrete actions. It is left open.
        simulated: A model of it, shown beside it with their difference. It is not stepped.
        keys: Each key's action number, as in `{"a": 0, "w+d": 3}`, in place of the defaults.
        noop_action: The number of the action that is taken while no key is down.
        zoom: Screen pixels for each of the picture's. By default 4, or what suits the screen.
        frame_rate: Steps a second.
        wait: Starts in wait mode, where each key press is one step.
        observations: Shows the observations even if the environment renders.
        record: A folder for the real episodes.
        num_episodes: Stops when this many episodes have reached their end.
        dry_run: Plays `num_episodes`, or 5, of at most 50 random steps, with no window.
        seed: Fixes the dry run's actions and the model's `rng`.
    """
    environment = one_dm_env(environment, "play")
    frame_rate = real_number("play", "frame_rate", frame_rate, 0.1, 1000)
    zoom = None if zoom is None else real_number("play", "zoom", zoom, 0.1, 100)
    if num_episodes is not None:
        num_episodes = whole_number("play", "num_episodes", num_episodes)
    seed = optional_seed("play", seed)
    choices = Choices("play", environment.action_spec())
    bindings = KeyBindings(environment, choices.count, keys, noop_action)
    model = None
    if simulated is not None:
        if not isinstance(simulated, SimulatedEnvironment):
            raise TypeError(f"play: expected a SimulatedEnvironment, got {simulated!r:.60}.")
        simulated._require_specs_of(environment, "play")
        model = simulated._sibling(1, seed)
    renders = model is None and not observations and can_render(environment)
    with contextlib.ExitStack() as stack:
        if not dry_run:
            window = stack.enter_context(contextlib.closing(Window("envkit play", zoom)))
        if record is not None:
            environment = EpisodeRecorder(environment, record)
            stack.callback(write_unfinished, environment)
        game = Game(environment, choices, model, renders)
        if dry_run:
            # Rendering may need an extra, which a dry run does without.
            _dry_run(game, num_episodes or _DRY_EPISODES, not renders, seed)
            return game.returns
        controls = Controls(game, bindings, bool(wait))
        game.reset()
        while num_episodes is None or game.finished < num_episodes:
            window.draw(controls.header(), game.panels(), controls.legend())
            if not controls.frame(window.presses(frame_rate), window.held):
                break
        return game.returns
