"""The console games of stable-retro as the suite `retro`."""

from __future__ import annotations

from typing import Any

from envkit._arguments import one_of, suggestion
from envkit._extras import require
from envkit.bridges.gym import GymWrapper
from envkit.errors import UnsupportedError
from envkit.suites.arguments import examples_of, parameter_names, refuse_unknown
from envkit.suites.suite import Suite, unknown_task

# The arguments that are members of one of stable-retro's enums, and may be given by name.
_ENUMS = {"use_restricted_actions": "Actions", "obs_type": "Observations"}


class RetroWrapper(GymWrapper):
    """A console game, one frame a step. `buttons` names the elements of the action."""

    def render(self) -> Any:
        """The screen, in RGB."""
        return self._environment.get_screen(apply_rotation=True).copy()

    def _why_not_copied(self) -> str:
        return "a process has one retro emulator. Load the game again in the other process."

    def __repr__(self) -> str:
        return f"{type(self).__name__}(<{self._environment.gamename}>)"


def _has_rom(game: str) -> bool:
    try:
        require("stable_retro", "retro").data.get_romfile_path(game)
    except FileNotFoundError:
        return False
    return True


def _tasks() -> list[str]:
    return list(filter(_has_rom, require("stable_retro", "retro").data.list_games()))


def _examples(task: str) -> dict[str, Any]:
    # `record` is False, or a folder.
    return {**examples_of(require("stable_retro", "retro").RetroEnv), "record": None}


def _load(task: str, seed: int | None, **arguments: Any) -> RetroWrapper:
    retro = require("stable_retro", "retro")
    name = f"retro:{task}"
    refuse_unknown(name, arguments, parameter_names(retro.RetroEnv.__init__)[2:])
    if "inttype" not in arguments:
        games = retro.data.list_games()
        task = task if task in games or f"{task}-v0" not in games else f"{task}-v0"
        if task not in games:
            raise unknown_task("retro", task, games)
        if not _has_rom(task):
            raise FileNotFoundError(
                f"{name} has no ROM here. Import yours: python -m stable_retro.import FOLDER"
            )
        state, states = arguments.get("state"), retro.data.list_states(task)
        if isinstance(state, str) and not state.endswith(".state") and state not in states:
            raise ValueError(f"{name} has no state {state!r}. {suggestion(state, states)}")
    for key, enum in _ENUMS.items():
        if isinstance(arguments.get(key), str):
            members = {item.name.lower(): item for item in getattr(retro, enum)}
            arguments[key] = members[one_of(name, key, arguments[key].lower(), members)]
    try:
        source = retro.make(task, **{"render_mode": "rgb_array", **arguments})
    except RuntimeError as error:
        if "multiple emulator" not in str(error):
            raise
        raise UnsupportedError(
            f"{name}: a process can hold one retro emulator. Close the other game first, or give "
            "each a process of its own."
        ) from None
    return RetroWrapper(source, seed=seed)


SUITE = Suite(_load, _tasks, examples=_examples)
