"""PettingZoo's parallel environments as the suite `pettingzoo`."""

from __future__ import annotations

import importlib
import pathlib
import re
from typing import Any

from envkit._extras import require
from envkit.bridges.multi_agent import PettingZooWrapper
from envkit.errors import MissingExtraError
from envkit.suites.suite import Suite, unknown_task
from envkit.suites.text import examples_of


def _tasks() -> list[str]:
    pettingzoo = require("pettingzoo", "pettingzoo")
    if hasattr(pettingzoo, "parallel_registry"):
        return sorted(pettingzoo.parallel_registry)
    # Before the registry, a task is a module. Importing one would need its family's packages.
    return sorted(
        f"{path.parent.name}/{'-v'.join(path.stem.rsplit('_v', 1))}"
        for path in pathlib.Path(pettingzoo.__file__).parent.glob("*/*_v[0-9]*.py")
        if "parallel_env" in path.read_text()
    )


def _make(name: str, arguments: dict[str, Any]) -> Any:
    pettingzoo = require("pettingzoo", "pettingzoo")
    if hasattr(pettingzoo, "parallel_registry"):
        return pettingzoo.make("parallel", name, **arguments)
    module = name.replace("/", ".").replace("-", "_")
    return importlib.import_module(f"pettingzoo.{module}").parallel_env(**arguments)


def _find(task: str) -> str:
    """The id, which may be given without its family or its version, or as `pursuit_v6`."""
    wanted = re.escape(re.sub(r"_(v\d+)$", r"-\1", task))
    found = [name for name in _tasks() if re.fullmatch(rf"(.*/)?{wanted}(-v\d+)?", name)]
    if len(found) != 1:
        raise unknown_task("pettingzoo", task, found or _tasks())
    return found[0]


def _examples(task: str) -> dict[str, Any]:
    family, _, game = _find(task).rpartition("-v")[0].partition("/")
    package = f"pettingzoo.{family}.{game}"
    try:
        module = importlib.import_module(f"{package}.{game}")
    except ImportError:  # Loading says what to install.
        return {}
    # `raw_env` may hand its arguments on to another of the game's classes.
    classes = [item for item in vars(module).values() if isinstance(item, type)]
    own = [item for item in classes if item.__module__.startswith(package)]
    return {**examples_of(module.raw_env, *own), "max_cycles": 0}


def _load(task: str, seed: int | None, **arguments: Any) -> PettingZooWrapper:
    name = _find(task)
    try:
        source = _make(name, {"render_mode": "rgb_array", **arguments})
    except Exception as error:
        cause = error if isinstance(error, ImportError) else error.__cause__
        if not isinstance(cause, ImportError):
            raise
        raise MissingExtraError(
            f"pettingzoo:{task} cannot be imported ({cause}). "
            f'Run: pip install "pettingzoo[{name.partition("/")[0]}]"'
        ) from None
    return PettingZooWrapper(source, seed=seed)


SUITE = Suite(_load, _tasks, examples=_examples)
