"""The exceptions that envkit raises."""

from __future__ import annotations

import contextlib
import textwrap
from collections.abc import Hashable, Iterable, Iterator

__all__ = ["MissingExtraError", "SpecError", "UnsupportedError"]


class SpecError(ValueError):
    """A value does not fit its spec, or a spec does not suit a wrapper.

    Attributes:
        problem: What was expected, and what came.
        fix: What to do about it.
        path: The keys and indices that lead to the leaf.
        field: "observation", "action", "reward" or "discount", where known.
        layer: The name of the class that raised the error, where known.
    """

    def __init__(self, problem: str, fix: str = "", path: Iterable[Hashable] = ()) -> None:
        self.problem = problem
        self.fix = fix
        self.path = tuple(path)
        self.field = ""
        self.layer = ""
        super().__init__(problem, fix, self.path)

    def within(self, layer: object, field: str = "") -> SpecError:
        """Names the `layer` and the `field`, unless a layer further in has done so."""
        if not self.layer:
            self.layer = name_of_owner(layer)
            self.field = field or self.field
        return self

    @property
    def leaf(self) -> str:
        """The field and the path as one name, such as `observation/arm/0`."""
        return "/".join(map(str, (self.field, *self.path) if self.field else self.path))

    def __str__(self) -> str:
        text = ": ".join(part for part in (self.layer, self.leaf, self.problem) if part)
        return f"{text}. {self.fix}" if self.fix else f"{text}."


class UnsupportedError(RuntimeError):
    """An environment cannot do what was asked: be reseeded, copied, restored or rendered."""


class UntraceableError(UnsupportedError):
    """A layer needs NumPy, which cannot read its values. Its arguments are a name and a cause."""

    def __str__(self) -> str:
        name, cause = self.args
        return (
            f"{name} cannot be traced, or run on a GPU or with gradients: {cause}. Leave it out, "
            f"or keep it in NumPy and take a pipeline of the layers outside it, with above={name}."
        )


class MissingExtraError(ImportError):
    """An optional dependency is not installed. The message has the install command."""


@contextlib.contextmanager
def blaming(layer: object, field: str = "") -> Iterator[None]:
    """Names `layer` and `field` in a `SpecError` from the block. Steps use a `Reader` instead."""
    try:
        yield
    except SpecError as error:
        error.within(layer, field)
        raise


def cannot_copy(owner: object, reason: str) -> UnsupportedError:
    """The error for pickling or copying `owner`. `reason` ends with the fix."""
    return UnsupportedError(f"{name_of_owner(owner)} cannot be copied: {reason}")


def name_of_owner(owner: object) -> str:
    """What a message calls an object, or a function that gives its own name."""
    return owner if isinstance(owner, str) else type(owner).__name__


def brief_error(error: BaseException) -> str:
    """Another library's error, cut to a line."""
    return f"{type(error).__name__}: {textwrap.shorten(str(error), 200).rstrip('.')}"
