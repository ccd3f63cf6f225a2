"""PettingZoo's environments as the suite `pettingzoo`."""

from __future__ import annotations

import importlib
import pathlib
import re
from typing import Any, Literal

from envkit._arguments import reads_switches
from envkit._extras import require
from envkit.bridges.players.multi_agent import PettingZooWrapper
from envkit.bridges.players.pettingzoo_turns import PettingZooAECWrapper
from envkit.errors import MissingExtraError
from envkit.suites.arguments import examples_of
from envkit.suites.suite import Suite, unknown_task


def _ids(kind: Literal["aec", "parallel"]) -> list[str]:
    pettingzoo = require("pettingzoo", "pettingzoo")
    if hasattr(pettingzoo, "parallel_registry"):
        return list(getattr(pettingzoo, f"{kind}_registry"))
    # Before the registry, a task is a module. Importing one would need its family's packages.
    return [
        f"{path.parent.name}/{'-v'.join(path.stem.rsplit('_v', 1))}"
        for path in pathlib.Path(pettingzoo.__file__).parent.glob("*/*_v[0-9]*.py")
        if ("parallel_env" if kind == "parallel" else "raw_env") in path.read_text()
    ]


def _tasks() -> list[str]:
    return sorted({*_ids("parallel"), *_ids("aec")})


def _make(name: str, turn_based: bool, arguments: dict[str, Any]) -> Any:
    pettingzoo = require("pettingzoo", "pettingzoo")
    if hasattr(pettingzoo, "parallel_registry"):
        return pettingzoo.make("aec" if turn_based else "parallel", name, **arguments)
    module = importlib.import_module(f"pettingzoo.{name.replace('/', '.').replace('-', '_')}")
    return (module.env if turn_based else module.parallel_env)(**arguments)


def _find(task: str) -> str:
    """The id, which may be given without its family or its version, or as `pursuit_v6`."""
    wanted = re.escape(re.sub(r"_(v\d+)$", r"-\1", task))
    matches = re.compile(rf"(.*/)?{wanted}(-v\d+)?").fullmatch
    found = sorted(filter(matches, _ids("parallel"))) or sorted(filter(matches, _ids("aec")))
    if len(found) != 1:
        raise unknown_task("pettingzoo", task, found or _tasks())
    return found[0]


def _examples(task: str) -> dict[str, Any]:
    family, _, game = _find(task).rpartition("-v")[0].partition("/")
    package = f"pettingzoo.{family}.{'rlcard_envs' if 'holdem' in game else game}"
    try:
        module = importlib.import_module(f"{package}.{game}")
    except ImportError:  # Loading says what to install.
        return {}
    # `raw_env` may hand its arguments on to another of the game's classes.
    classes = [item for item in vars(module).values() if isinstance(item, type)]
    own = [item for item in classes if item.__module__.startswith(package)]
    return {**examples_of(module.raw_env, *own), "max_cycles": 0}


def _is_turn_based(name: str, asked: bool | None) -> bool:
    turn_based = name not in _ids("parallel") if asked is None else asked
    if name not in _ids("aec" if turn_based else "parallel"):
        form = "turn-based" if turn_based else "parallel"
        raise ValueError(f"pettingzoo:{name} has no {form} form. Leave turn_based out.")
    return turn_based


@reads_switches
def _load(
    task: str,
    seed: int | None,
    turn_based: bool | None = None,
    illegal_actions: Literal["error", "lose"] | None = None,
    **arguments: Any,
) -> PettingZooWrapper | PettingZooAECWrapper:
    name = _find(task)
    turn_based = _is_turn_based(name, turn_based)
    if illegal_actions is not None and not turn_based:
        raise ValueError(f"pettingzoo:{task}: illegal_actions needs turn_based=True.")
    # Hanabi only prints.
    drawing = {} if "hanabi" in name else {"render_mode": "rgb_array"}
    try:
        source = _make(name, turn_based, {**drawing, **arguments})
    except Exception as error:
        cause = error if isinstance(error, ImportError) else error.__cause__
        if not isinstance(cause, ImportError):
            raise
        raise MissingExtraError(
            f"pettingzoo:{task} cannot be imported ({cause}). "
            f'Run: pip install "pettingzoo[{name.partition("/")[0]}]"'
        ) from None
    if not turn_based:
        return PettingZooWrapper(source, seed=seed)
    rule = "error" if illegal_actions is None else illegal_actions
    return PettingZooAECWrapper(source, seed=seed, illegal_actions=rule)


SUITE = Suite(_load, _tasks, examples=_examples)
