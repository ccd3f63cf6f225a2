"""Stateless wrappers that change actions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import dm_env

from envkit import transforms
from envkit._arguments import one_of, reads_switches
from envkit._types import SpecTree, ValueTree
from envkit.core.layer import TransformWrapper
from envkit.errors import SpecError
from envkit.specs.bounds import is_continuous, is_float
from envkit.specs.structure import Structure
from envkit.transforms.discrete import Buttons
from envkit.transforms.functions import Map
from envkit.transforms.shapes import ActionConcat


class SquashActionWrapper(TransformWrapper):
    """Brings any float action within its bounds, by the `method` `"clip"` or `"tanh"`.

    Clipping keeps the spec. With tanh, bounded elements become unbounded.

    Specs: unchanged by clipping. With tanh, the action loses its bounds.

    >>> from envkit.testing import fakes
    >>> source = fakes.ContinuousEnvironment(0, bounded=True)
    >>> env = SquashActionWrapper(source)
    >>> _ = env.reset(), [env.step(action) for action in (0.5, 7.0)]
    >>> [float(action) for action in source.actions]
    [0.5, 1.0]
    """

    def __init__(
        self, environment: dm_env.Environment, method: Literal["clip", "tanh"] = "clip"
    ) -> None:
        methods: dict[str, Any] = {"clip": transforms.ClipToBounds, "tanh": transforms.Tanh}
        super().__init__(environment, action=methods[one_of(self, "method", method, methods)])


class FlattenActionWrapper(TransformWrapper):
    """Makes each leaf of the action a vector, and keeps the structure.

    Specs: each leaf of the action gets one axis.

    >>> from envkit import specs
    >>> from envkit.testing import fakes
    >>> source = fakes.CountingEnvironment(action_spec=specs.Array((2, 3), float))
    >>> FlattenActionWrapper(source).action_spec().shape
    (6,)
    """

    def __init__(self, environment: dm_env.Environment) -> None:
        super().__init__(environment, action=transforms.Flatten)


def _concat_action(spec: SpecTree) -> transforms.Transform:
    concat = ActionConcat(spec, name="action")
    for path, leaf in Structure(spec).items():
        if is_float(concat.spec) and not is_continuous(leaf):
            raise SpecError(
                "is discrete, and a float vector would allow values that it does not",
                "Use OneHotActionWrapper(strict=False) or DiscretizeActionWrapper first.",
                path,
            )
    return concat


class ConcatActionWrapper(TransformWrapper):
    """Takes one vector, and splits it into the leaves of the action, keys in sorted order.

    Specs: the action becomes one vector.

    >>> from envkit import specs
    >>> from envkit.testing import fakes
    >>> actions = {"arm": specs.Array((2,), float), "grip": specs.Array((), float)}
    >>> ConcatActionWrapper(fakes.CountingEnvironment(action_spec=actions)).action_spec().shape
    (3,)
    """

    def __init__(self, environment: dm_env.Environment) -> None:
        super().__init__(environment, action=_concat_action)


class OneHotActionWrapper(TransformWrapper):
    """Takes each discrete action as a one-hot float32 vector.

    Any other vector is a `ValueError`; without `strict`, its argmax is taken.

    Specs: each discrete action becomes a float32 `specs.OneHotArray`.

    >>> from envkit.testing import fakes
    >>> source = fakes.DiscreteEnvironment(num_actions=3)
    >>> env = OneHotActionWrapper(source)
    >>> _ = env.reset(), [env.step(action) for action in ([0, 0, 1], [1, 0, 0])]
    >>> [int(action) for action in source.actions]
    [2, 0]
    """

    @reads_switches
    def __init__(self, environment: dm_env.Environment, strict: bool = True) -> None:
        super().__init__(environment, action=functools.partial(transforms.OneHot, strict=strict))


class DiscretizeActionWrapper(TransformWrapper):
    """Offers `bins` evenly spaced values for each element of a bounded float action.

    With `joint`, a leaf is one index over all combinations; without, an index per element.
    Where no leaf is continuous, it makes each `MultiDiscrete` one index, and ignores `bins`.

    Specs: each such leaf becomes a `DiscreteArray`, or an index for each element.

    >>> from envkit.testing import fakes
    >>> source = fakes.ContinuousEnvironment(0, bounded=True)
    >>> env = DiscretizeActionWrapper(source, 5)
    >>> _ = env.reset(), [env.step(action) for action in (0, 1, 4)]
    >>> [float(action) for action in source.actions]
    [-1.0, -0.5, 1.0]
    """

    @reads_switches
    def __init__(
        self, environment: dm_env.Environment, bins: int | None = None, joint: bool = True
    ) -> None:
        super().__init__(environment, action=lambda spec: transforms.Discretize(spec, bins, joint))


class SelectActionWrapper(TransformWrapper):
    """Takes only `key` of a dict action.

    The other keys come from `defaults`, or else are the valid value nearest 0.

    Specs: the action's is that key's.

    >>> from envkit import specs
    >>> from envkit.testing import fakes
    >>> actions = {"gear": specs.DiscreteArray(5), "horn": specs.DiscreteArray(2)}
    >>> source = fakes.CountingEnvironment(action_spec=actions)
    >>> env = SelectActionWrapper(source, "gear")
    >>> _ = env.reset(), env.step(3)
    >>> {key: int(value) for key, value in source.actions[0].items()}
    {'gear': 3, 'horn': 0}
    """

    def __init__(
        self, environment: dm_env.Environment, key: Any, defaults: Mapping[Any, Any] | None = None
    ) -> None:
        super().__init__(environment, action=lambda spec: transforms.Select(spec, key, defaults))


class MapActionWrapper(TransformWrapper):
    """Sends `function(action)` to the environment, cast to its action spec.

    `spec` describes the actions that the function takes; by default, the inner ones. A `batched`
    function is called once for all of a batch's rows.

    Specs: the action's is `spec`, if that is given.

    >>> from envkit.testing import fakes
    >>> source = fakes.DiscreteEnvironment(num_actions=9)
    >>> env = MapActionWrapper(source, lambda action: 8 - action)
    >>> _ = env.reset(), [env.step(action) for action in (0, 3)]
    >>> [int(action) for action in source.actions]
    [8, 5]
    """

    @reads_switches
    def __init__(
        self,
        environment: dm_env.Environment,
        function: Callable[[ValueTree], ValueTree],
        spec: SpecTree = None,
        *,
        batched: bool = False,
    ) -> None:
        super().__init__(
            environment, action=lambda inner: Map(inner, None, spec, function, batched=batched)
        )


_PRESETS = {"sonic": ("LEFT", "RIGHT", "LEFT+DOWN", "RIGHT+DOWN", "DOWN", "DOWN+B", "B")}


class ButtonActionWrapper(TransformWrapper):
    """Offers combinations of buttons as one discrete action.

    Specs: the action becomes one `DiscreteArray`.

    >>> from envkit import specs
    >>> from envkit.testing import fakes
    >>> source = fakes.CountingEnvironment(action_spec=specs.BoundedArray((3,), "int8", 0, 1))
    >>> env = ButtonActionWrapper(source, ["", "A+C"], buttons=["A", "B", "C"])
    >>> _ = env.reset(), env.step(1)
    >>> source.actions[0].tolist()
    [1, 0, 1]

    Args:
        environment: Its action has a 0 or 1 for each button.
        combinations: Each is `"DOWN+B"` or `["DOWN", "B"]`; an empty one presses nothing. The
            word `"sonic"` stands for the seven that Sonic needs.
        buttons: The buttons' names, in order. By default, `environment.buttons`.
    """

    def __init__(
        self,
        environment: dm_env.Environment,
        combinations: Literal["sonic"] | Iterable[Any] = "sonic",
        buttons: Sequence[str] | None = None,
    ) -> None:
        if isinstance(combinations, str):
            combinations = _PRESETS[one_of(self, "combinations", combinations, _PRESETS)]
        names = list(getattr(environment, "buttons", ()) if buttons is None else buttons)
        super().__init__(environment, action=lambda spec: Buttons(spec, combinations, names))
