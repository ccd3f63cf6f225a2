"""Every wrapper, with a way to build it. Each `cases_*.py` in this folder has a list `CASES`."""

import importlib
import pathlib
from collections.abc import Callable
from typing import NamedTuple


class Case(NamedTuple):
    wrapper: type
    # Wraps an environment. Over a spec that does not suit it, it raises SpecError.
    build: Callable
    # Makes an environment that suits it, with episodes of at most about 20 steps.
    source: Callable
    # Needs more than the `test` extra.
    extras: bool = False
    # Also goes into random stacks over random specs.
    general: bool = True
    # The source and the wrapper can be pickled, deep-copied and snapshotted.
    copies: bool = True


def all_cases():
    names = sorted(path.stem for path in pathlib.Path(__file__).parent.glob("cases_*.py"))
    modules = [importlib.import_module(f"{__package__}.{name}") for name in names]
    return [case for module in modules for case in module.CASES]
