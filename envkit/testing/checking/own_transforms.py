"""Tries a user's transforms as batches, pipelines and replays will run them."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from dm_env import StepType

from envkit.core.layer import links_of
from envkit.specs.copying import trial_copy
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.rows import Rows, batched
from envkit.specs.sampling import sample
from envkit.specs.structure import Shape, map_leaves
from envkit.specs.timesteps import STEP_TYPE
from envkit.testing.checking.ledger import Ledger
from envkit.testing.checking.value_faults import Fault, Leaves, named_leaves
from envkit.transforms.chain import StepChain
from envkit.transforms.checked import Checked
from envkit.transforms.functions import functions_in
from envkit.transforms.links import Link
from envkit.transforms.stateful import Fields

# Two axes, as for windows of episodes.
_SHAPE = (2, 3)
_STEP_TYPES = (StepType.FIRST, StepType.MID, StepType.MID, StepType.MID, StepType.LAST)
_IMPURE = (
    "the same state and values gave another result, so it keeps something on self. Keep that in "
    "the state of a Stateful: return it from init, and pass it through observe and act."
)
_AXES = "Count axes from the end, as in x[..., ::-1] and axis=-1, and write np.where for an `if`."


def add_transform_faults(
    layer: Any, name: str, ledger: Ledger, observations: Sequence[Any] = ()
) -> None:
    """Tries the layer on `observations`, which it has been given, or else on samples."""
    for link in links_of(layer):
        transform = link.transform
        if isinstance(transform, Checked) or (
            isinstance(transform, Fields) and not transform.exact >= {*transform.changes}
        ):
            # A sample may be one that no real source would give.
            with contextlib.suppress(Exception), np.errstate(all="ignore"):
                if (
                    fault := _fault(link, observations if len(links_of(layer)) == 1 else ())
                ) is not None:
                    ledger.add(name, fault)


def _episode(link: Link, observations: Sequence[Any]) -> list[EnvironmentSpec]:
    """The values that come into the link at each step, with the leading axes."""
    source, rng = link.transform.source_spec, np.random.default_rng(0)
    spec = batched(source._replace(actions=link.transform.spec.actions), _SHAPE)
    steps = [sample(spec, rng) for _ in _STEP_TYPES]
    for step, index in itertools.product(steps, np.ndindex(_SHAPE)) if observations else ():
        Rows(source.observations).put(
            step.observations, index, observations[int(rng.integers(len(observations)))]
        )
    rewards, discounts = Rows(source.rewards, blank=0), Rows(source.discounts, blank=1)
    steps[0] = steps[0]._replace(rewards=rewards.filled(_SHAPE), discounts=discounts.filled(_SHAPE))
    return steps


def _fault(link: Link, observations: Sequence[Any]) -> Fault | None:
    steps = _episode(link, observations)
    chain = StepChain(link.transform.source_spec, [trial_copy(link)])
    alone = {index: _results(chain, _row(steps, index), ()) for index in np.ndindex(_SHAPE)}
    again = _results(chain, _row(steps, (0, 0)), (), calls=2)
    if (leaf := _first_change(alone[0, 0], again)) is not None:
        # The function of a Map wrapper is allowed its own state.
        is_allowed = any(map(functions_in, getattr(link.transform, "transforms", ())))
        return None if is_allowed else Fault("hidden-state", leaf, _IMPURE)
    try:
        together = _results(chain, steps, _SHAPE)
    except Exception as error:
        text = " ".join(f"{type(error).__name__}: {error}".split())
        return Fault("leading-axes", "", f"values with leading axes raised {text} {_AXES}")
    for index, results in alone.items():
        if (leaf := _first_change(results, _row(together, index))) is not None:
            return Fault("leading-axes", leaf, f"a row among others differs from it alone. {_AXES}")
    return None


def _row(values: Any, index: tuple[int, ...]) -> Any:
    return map_leaves(lambda _, leaf: leaf[index], values)


def _results(chain: StepChain, steps: list[Any], shape: Shape, calls: int = 1) -> list[Leaves]:
    """What the chain makes of one episode, if each step is made `calls` times from one state."""
    states, results = chain.init(shape), []
    for step_type, (observation, action, reward, discount) in zip(_STEP_TYPES, steps, strict=True):
        step_types = np.full(shape, step_type, STEP_TYPE.dtype) if shape else step_type
        for _ in range(calls):
            given = map_leaves(lambda _, x: np.copy(x), (reward, discount, observation, action))
            after, seen = chain.observe(states, (step_types, *given[:3]), shape)
            after, sent = chain.act(after, given[3], shape)
        states = after
        results += [named_leaves(*item) for item in (*seen._asdict().items(), ("action", sent))]
    return results


def _first_change(ours: list[Leaves], theirs: list[Leaves]) -> str | None:
    for one, other in zip(ours, theirs, strict=True):
        for name, value in one.items():
            if np.asarray(value).dtype.kind == "f":
                # A product of matrices rounds otherwise than one of a vector.
                tolerance = max(np.finfo(np.asarray(value).dtype).eps ** 0.5, 1e-4)
                room = tolerance * np.abs(np.asarray(value)[np.isfinite(value)]).max(initial=0)
                is_same = np.allclose(value, other[name], 0, room, equal_nan=True)
            else:
                is_same = np.array_equal(value, other[name])
            if not is_same:
                return name
    return None
