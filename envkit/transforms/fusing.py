"""Makes one function of the stateless transforms that a pipeline has for a field."""

from __future__ import annotations

from collections.abc import Sequence

from dm_env.specs import DiscreteArray

from envkit._types import SpecTree, ValueTree
from envkit.specs.bounds import is_float
from envkit.specs.reading import Reader
from envkit.specs.structure import Shape, Structure, ValueFunction
from envkit.transforms.base import Transform, changes
from envkit.transforms.casting import SinglePrecision
from envkit.transforms.shapes import Concat


class _Composed:
    def __init__(self, functions: Sequence[ValueFunction]) -> None:
        self._functions = functions

    def call(self, value: ValueTree, lead: Shape) -> ValueTree:
        for function in self._functions:
            value = function(value, lead)
        return value


def fused(spec: SpecTree, field: str, transforms: Sequence[Transform]) -> ValueFunction:
    """Reads a value once, as a bridge does, and then does only what changes it.

    Args:
        spec: The side that values come from: the agent's for actions, and else the source's.
        field: Its name.
        transforms: From the source's side to the agent's.
    """
    way = "invert" if field == "action" else "apply"
    todo = [item for item in transforms if changes(item, way)][:: -1 if way == "invert" else 1]
    kinds = [type(item) for item in todo]
    first: ValueFunction
    if kinds[:1] == [Concat] and way == "apply":  # It reads each leaf, and makes a new array.
        concat = todo.pop(0)
        assert isinstance(concat, Concat)
        # An integer would be rounded twice on its way, and so perhaps differently.
        if kinds[1:2] == [SinglePrecision] and all(map(is_float, Structure(spec).leaves)):
            concat = concat._into(todo.pop(0).spec.dtype)
        first = concat.apply
    else:
        if kinds[:1] == [SinglePrecision] and way == "apply":
            spec = todo.pop(0).spec
        elif kinds[:1] == [SinglePrecision] and isinstance(spec, DiscreteArray):
            spec = todo.pop(0).source_spec
        is_loose = field in ("reward", "discount")
        first = Reader(spec, field=field, copy=True, loose=is_loose).read
    return _Composed([first, *(getattr(item, way) for item in todo)]).call if todo else first
