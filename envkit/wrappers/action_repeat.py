"""Takes each action several times."""

from __future__ import annotations

import dm_env
from dm_env import StepType
from dm_env.specs import Array

from envkit._arguments import whole_number
from envkit._declarations import declares
from envkit._types import TimeStep, ValueTree
from envkit.core.acme import AcmeSubclassing, Setting
from envkit.core.episode import EpisodeWrapper
from envkit.core.extraction import ASKED_OF_MEMBERS
from envkit.core.pace import Pace
from envkit.core.wrapper import DESCRIBING, STEPPING
from envkit.errors import blaming
from envkit.specs.reading import Reader
from envkit.specs.structure import map_leaves
from envkit.specs.timesteps import as_first, like
from envkit.transforms.sums import DiscountedSum

_MAX_REPEATS = 1_000_000
_FIRST, _MID, _LAST = StepType


def _in_float64(_: object, leaf: Array) -> Array:
    return Array(leaf.shape, float)


class ActionRepeatWrapper(AcmeSubclassing, EpisodeWrapper):
    """Takes each action `num_repeats` times, or until the episode ends.

    The reward is the discounted sum, and the discount the product. Reward bounds widen to suit.

    As in Acme, a subclass may use or replace `_num_repeats`.

    Specs: the bounds of rewards and discounts widen.

    >>> from envkit.testing import fakes
    >>> env = ActionRepeatWrapper(fakes.CountingEnvironment(), 2)
    >>> _ = env.reset()
    >>> [float(env.step(0).reward) for _ in range(2)]
    [3.0, 7.0]
    """

    _num_repeats = Setting("num_repeats")
    _unsaved = {"_sum", "_num_repeats"}
    _reads_values = _only_repeats = True

    def __init__(self, environment: dm_env.Environment, num_repeats: int = 1) -> None:
        super().__init__(environment)
        self._num_repeats = whole_number(self, "num_repeats", num_repeats, 1, _MAX_REPEATS)
        self._rebuild_transform()

    def _has_transform(self) -> bool:
        return "_sum" in vars(self)

    def _rebuild_transform(self) -> None:
        inner = self._source_specs()
        repeats = whole_number(self, "num_repeats", self._num_repeats, 1, _MAX_REPEATS)
        with blaming(self, "reward"):
            self._sum = DiscountedSum(inner, repeats)
        summed = inner._replace(rewards=self._sum.reward_spec, discounts=self._sum.discount_spec)
        self._set_specs(**(summed if repeats > 1 else inner)._asdict())
        self._read_action = Reader(inner.actions, self, "action", copy=True).read
        self._read_observation = Reader(inner.observations, self, "observation", copy=True).read
        rewards, discounts = (map_leaves(_in_float64, spec) for spec in inner[2:])
        self._read_reward = Reader(rewards, self, "reward", copy=True, loose=True).read
        self._read_discount = Reader(discounts, self, "discount", copy=True, loose=True).read
        self._read_total = Reader(self._reward_spec, self, "reward").read
        self._read_product = Reader(self._discount_spec, self, "discount").read

    def _paced(self, inner: Pace) -> Pace:
        return inner.repeated(self._num_repeats)

    def _step_source(self, action: ValueTree) -> TimeStep:
        step, read_action, answers = self._environment.step, self._read_action, self._answers
        read_reward, read_discount, paid = self._read_reward, self._read_discount, []
        for _ in range(self._num_repeats):
            timestep = step(read_action(action, ()))  # A copy each time, for the source to keep.
            answers.count += 1
            if (step_type := timestep.step_type) == _FIRST:
                return timestep
            paid.append((read_reward(timestep.reward, ()), read_discount(timestep.discount, ())))
            if step_type == _LAST:
                break
        total, product = self._sum(paid)
        return like(
            timestep,
            _LAST if step_type == _LAST else _MID,
            self._read_total(total, ()),
            self._read_product(product, ()),
            self._read_observation(timestep.observation, ()),
        )

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        return as_first(timestep, self._read_observation(timestep.observation, ()))


def sum_of(layer: ActionRepeatWrapper) -> DiscountedSum:
    """The arithmetic of the layer, for a batch to apply."""
    return layer._sum


def only_repeats(layer: object) -> bool:
    """Whether a layer, or any of a class, steps as `ActionRepeatWrapper` does."""
    return declares(layer, "_only_repeats", STEPPING | DESCRIBING | ASKED_OF_MEMBERS)
