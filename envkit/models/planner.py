"""An actor that tries its actions in a model before it takes one."""

from __future__ import annotations

import collections
import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from dm_env import StepType

from envkit._arguments import optional_seed, reads_switches, real_number, whole_number
from envkit._types import TimeStep, ValueTree
from envkit.batch.base import MAX_SIZE
from envkit.bridges.plain import DmEnvWrapper
from envkit.core.batch import one_dm_env
from envkit.core.episode import has_ended
from envkit.core.stack import layers
from envkit.core.walking import walk
from envkit.core.wrapper import keeps_values
from envkit.core.writing import writes_files
from envkit.errors import SpecError, UnsupportedError
from envkit.models.chance import redraw
from envkit.models.choices import Choices
from envkit.models.simulated import SimulatedEnvironment
from envkit.models.simulator import Simulator
from envkit.models.starts import padded
from envkit.specs.copying import OwnFunction
from envkit.specs.rows import Rows
from envkit.specs.structure import Structure
from envkit.specs.timesteps import LAST, plain
from envkit.transforms.stateful import require_room

_ASTRAY = (
    "Planner: the Simulator no longer matches the real environment. Make it just before the run, "
    "or pass the real environment itself."
)


class Planner:
    """Chooses among discrete actions by rollouts, with UCT at the root. See docs/models.md.

    A rollout takes a first action, then `planning_horizon` more. Its value is the discounted sum
    of their rewards and of `value` at its end. An episode's termination ends it early.
    Each rollout has its own random draws, which are not those of the real episode.

    With g for `discount_factor` and H for `planning_horizon`, it takes the action that scores most:

        rollout's value = r0 + g * G + g ** (H + 1) * value(last observation)
        action's score  = Q / sigma + uct_const * prior * sqrt(ln N / (1 + count))

    r0 is the first reward, and G the discounted return of the H steps after it. Q and count are the
    mean value and the number of the rollouts that began with the action, and N is the number of
    all. sigma is the standard deviation of the last 30 rollouts' values, plus 0.001.

    To vary the draws, it calls `reseed` in mid-episode, so it refuses a source that has `snapshot`
    but no `reseed`. A source with no randomness needs only an empty one. A Gymnasium source needs
    none: the generators and spaces among its attributes are seeded.

    Rollouts in snapshots begin wherever that environment stands. So it is an error if a
    `Simulator`, or a model's `as_environment()`, is not at the observation that the planner is
    given.

    >>> import envkit
    >>> env = envkit.load("gym:FrozenLake-v1", desc=["HSG"], is_slippery=False)
    >>> planner = Planner(env, num_rollouts=4, planning_horizon=0)
    >>> int(planner.select_action(env.reset().observation)), planner.action_values.tolist()
    (2, [0.0, 0.0, 1.0, 0.0])

    Args:
        environment: A `SimulatedEnvironment`, whose model is used and which is never stepped; or
            the real environment, which is put back after each plan; or a `Simulator` of it.
        num_rollouts: Rollouts for each decision.
        planning_horizon: Steps of a rollout after its first.
        discount_factor: From 0 to 1. The environment's own discounts apply as well.
        uct_const: The weight of the bonus for actions that were seldom tried.
        uniform_first_action: Deals first actions out evenly, in place of asking `policy`.
        policy: From a batch of observations to a batch of actions. By default, random ones.
        value: From a batch of observations to their values. By default, 0.
        prior: From one observation to each action's probability. By default, all equal.
        batch_size: Rollouts that a model runs at once. By default, all.
        seed: Fixes the random actions, and the rollouts' draws.

    Attributes:
        action_values: Each first action's mean value in the last plan; NaN if it was not tried.
        action_counts: How many rollouts began with each.
        action_scores: The UCT scores, of which the largest was chosen.
    """

    @reads_switches
    def __init__(
        self,
        environment: Any,
        num_rollouts: int,
        planning_horizon: int,
        discount_factor: float = 1.0,
        uct_const: float = 0.0,
        uniform_first_action: bool = True,
        *,
        policy: Callable[[Any], Any] | None = None,
        value: Callable[[Any], Any] | None = None,
        prior: Callable[[Any], Any] | None = None,
        batch_size: int | None = None,
        seed: int | None = None,
    ) -> None:
        self._num_rollouts = whole_number(self, "num_rollouts", num_rollouts, 1, MAX_SIZE)
        self._horizon = whole_number(self, "planning_horizon", planning_horizon, 0, 10**6)
        self._gamma = real_number(self, "discount_factor", discount_factor, 0, 1)
        self._uct_const = real_number(self, "uct_const", uct_const, 0)
        self._uniform = bool(uniform_first_action)
        for name, function in (("policy", policy), ("value", value), ("prior", prior)):
            if function is not None and not callable(function):
                raise TypeError(f"Planner: {name} must be a function, got {function!r:.60}.")
        self._policy, self._value, self._prior = (
            None if function is None else OwnFunction(function)
            for function in (policy, value, prior)
        )
        sequence = np.random.SeedSequence(optional_seed(self, seed), spawn_key=(0, 3))
        self._rng = np.random.default_rng(sequence)
        size = self._num_rollouts
        if batch_size is not None:
            size = whole_number(self, "batch_size", batch_size, 1, size)
        self._simulated = isinstance(environment, SimulatedEnvironment)
        self._size = size if self._simulated else 1
        if self._simulated:
            require_room(self, environment._history_bytes(size))
        self._env = (
            environment._sibling(size, seed)
            if self._simulated
            else one_dm_env(environment, "Planner")
        )
        if not self._simulated:
            if not hasattr(layers(self._env)[-1], "snapshot"):
                raise UnsupportedError(
                    f"Planner: {type(environment).__name__} cannot snapshot. "
                    "Pass a Simulator of it, or a SimulatedEnvironment."
                )
            if writes_files(self._env):
                raise UnsupportedError(
                    "Planner: this stack writes files, and would write every rollout. Give it "
                    "the environment inside the layer that writes."
                )
            with self._rollout(self._env.snapshot()):
                pass  # Refuses now, and not at the first decision.
        self._choices = Choices("Planner", self._env.action_spec())
        for field, spec in (
            ("reward", environment.reward_spec()),
            ("discount", environment.discount_spec()),
        ):
            if not Structure(spec).is_leaf or spec.shape:
                error = SpecError("expected one number", "Reduce it to one with a wrapper.")
                raise error.within(self, field)
        self._rows = Rows(environment.observation_spec())
        self._frames: collections.deque[Any] = collections.deque(
            maxlen=environment.num_frames if self._simulated else 1
        )
        self._recent: collections.deque[float] = collections.deque(maxlen=30)
        self.action_values: Any = np.full(self._choices.count, np.nan)
        self.action_counts: Any = np.zeros(self._choices.count, int)
        self.action_scores: Any = np.full(self._choices.count, -np.inf)

    def select_action(self, observation: ValueTree) -> ValueTree:
        """Plans from `observation`, which follows those that `observe` was given."""
        count = self._choices.count
        observation = self._rows.read_one(observation)
        firsts = self._first_actions(observation)
        plan = self._in_model if self._simulated else self._in_snapshots
        values = plan(observation, firsts)
        self._recent.extend(values[-30:].tolist())
        sigma = np.std(self._recent) + 0.001
        counts = np.bincount(firsts, minlength=count)
        means = np.bincount(firsts, values, count) / np.where(counts, counts, np.nan)
        prior = np.full(count, 1 / count)
        if self._prior is not None:
            prior = self._numbers("prior", self._prior(observation), count)
        bonus = self._uct_const * prior * np.sqrt(math.log(len(firsts)) / (1 + counts))
        scores = np.where(counts, means / sigma + bonus, -np.inf)
        self.action_values, self.action_counts, self.action_scores = means, counts, scores
        return self._choices.action(int(scores.argmax()))

    def observe_first(self, timestep: TimeStep) -> None:
        """Begins a new history at `timestep`, and resets a `Simulator`."""
        self._frames.clear()
        self._frames.append(self._rows.read_one(timestep.observation))
        if isinstance(self._env, Simulator):
            self._follow(self._env.reset(), timestep)

    def observe(self, action: ValueTree, next_timestep: TimeStep) -> None:
        """Adds `next_timestep` to the history, and steps a `Simulator` with `action`."""
        self._frames.append(self._rows.read_one(next_timestep.observation))
        if isinstance(self._env, Simulator):
            self._follow(self._env.step(action), next_timestep)

    def update(self, wait: bool = False) -> None:
        """Does nothing, since a planner does not learn. `wait` is there for Acme's callers."""

    def _follow(self, own: TimeStep, real: TimeStep) -> None:
        if self._differ(own.observation, real.observation):
            raise RuntimeError(_ASTRAY)

    def _differ(self, own: ValueTree, real: ValueTree) -> bool:
        return not all(
            np.array_equal(ours, theirs, equal_nan=np.asarray(ours).dtype.kind == "f")
            for ours, theirs in zip(self._rows.flatten(own), self._rows.flatten(real), strict=True)
        )

    def _require_at(self, observation: ValueTree) -> None:
        """Snapshots start where the environment stands. A model can say where that is."""
        for layer in walk(self._env):
            if isinstance(layer, Simulator):
                if not layer.needs_reset and self._differ(
                    self._rows.read_one(layer._observation), observation
                ):
                    raise RuntimeError(_ASTRAY)
            elif isinstance(layer, SimulatedEnvironment) and not has_ended(self._env):
                own = self._rows.unflatten(
                    [leaf[0, -1] for leaf in self._rows.flatten(layer.history)]
                )
                if self._differ(own, observation):
                    raise RuntimeError(
                        "Planner: the view of the model is not at this observation. Pass the "
                        "SimulatedEnvironment itself."
                    )
            if not (keeps_values(layer) or type(layer) is DmEnvWrapper):
                return

    def _first_actions(self, observation: ValueTree) -> Any:
        total = self._num_rollouts
        if self._uniform or self._policy is None:
            return np.resize(self._rng.permutation(self._choices.count), total)
        same = self._rows.stack([observation] * self._size)
        batches = [
            self._choices.indices(self._policy(self._rows.unflatten(same)), self._size)
            for _ in range(0, total, self._size)
        ]
        return np.concatenate(batches)[:total]

    def _in_model(self, observation: ValueTree, firsts: Any) -> Any:
        frames = padded([*list(self._frames)[:-1], observation], self._env.num_frames)
        history = self._rows.unflatten(self._rows.stack(frames))
        values = []
        for start in range(0, len(firsts), self._size):
            self._env.start_from(history)
            values.append(self._batch(np.resize(firsts[start : start + self._size], self._size)))
        return np.concatenate(values)[: len(firsts)]

    def _batch(self, firsts: Any) -> Any:
        """The values of one batch of rollouts. Only termination ends a model's episode."""
        size, actions = self._size, self._choices.actions(firsts)
        totals, ended = np.zeros(size), np.zeros(size, bool)
        for step in range(self._horizon + 1):
            observations, rewards, terminated, _ = self._env._advance(actions, ended)
            totals += np.where(ended, 0.0, rewards.astype(float)) * self._gamma**step
            ended = ended | terminated
            if ended.all():
                return totals
            if step < self._horizon:
                actions = self._choices.actions(self._act(observations))
        return totals + ~ended * self._gamma ** (self._horizon + 1) * self._estimate(observations)

    def _in_snapshots(self, observation: ValueTree, firsts: Any) -> Any:
        self._require_at(observation)
        snapshot, values = self._env.snapshot(), []
        for first in firsts:
            with self._rollout(snapshot):
                values.append(self._single(first))
        return np.array(values)

    @contextlib.contextmanager
    def _rollout(self, snapshot: Any) -> Iterator[None]:
        """Gives the environment new random draws, and then puts it back at `snapshot`."""
        try:
            redraw(self._env, self._rng)
            yield
        finally:
            self._env.restore(snapshot)

    def _single(self, index: Any) -> float:
        total, weight = 0.0, 1.0
        for step in range(self._horizon + 1):
            step_type, reward, discount, observation = plain(
                self._env.step(self._choices.action(index))
            )
            if step_type == StepType.FIRST:
                raise RuntimeError(
                    "Planner: the environment that it plans in has no episode under way. Give it "
                    "the one that it acts in, and reset that first."
                )
            total += weight * float(reward)
            weight *= self._gamma * float(discount)
            if step_type == LAST or step == self._horizon:
                break
            index = self._act(self._policy and self._as_batch(observation))[0]
        if weight and self._value is not None:
            total += weight * self._estimate(self._as_batch(observation))[0]
        return total

    def _as_batch(self, observation: ValueTree) -> Any:
        return self._rows.unflatten(self._rows.stack([observation]))

    def _act(self, observations: ValueTree) -> Any:
        if self._policy is None:
            return self._rng.integers(self._choices.count, size=self._size)
        return self._choices.indices(self._policy(observations), self._size)

    def _estimate(self, observations: ValueTree) -> Any:
        if self._value is None:
            return np.zeros(self._size)
        return self._numbers("value", self._value(observations), self._size)

    def _numbers(self, name: str, given: Any, count: int) -> Any:
        numbers = np.asarray(given, float)
        if numbers.shape != (count,) or not np.isfinite(numbers).all():
            raise ValueError(
                f"Planner: {name} must return finite numbers of shape ({count},), got shape "
                f"{numbers.shape}: {numbers!s:.60}."
            )
        return numbers
