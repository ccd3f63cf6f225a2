"""Finds the command, parses its flags, and turns a user's mistake into one line."""

from __future__ import annotations

import contextlib
import importlib
import os
import pkgutil
import sys
import traceback
from collections.abc import Sequence
from typing import Any

from absl import flags

import envkit
from envkit._arguments import suggestion
from envkit.cli import commands, target
from envkit.errors import UnsupportedError
from envkit.specs.printing import columns

_MISTAKES = (ValueError, TypeError, ImportError, UnsupportedError, flags.Error)
_BAD_PATHS = (
    FileNotFoundError,
    FileExistsError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
)


def _names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))


def _command(name: str) -> Any:
    return importlib.import_module(f"{commands.__name__}.{name}")


def _overview() -> str:
    rows = [(f"  {name}", _command(name).__doc__.splitlines()[0]) for name in _names()]
    return f"usage: envkit COMMAND ...\n\n{columns(rows)}\n\nSee also: envkit COMMAND --help"


def _help(name: str, values: flags.FlagValues) -> str:
    rows = []
    for flag in (values[key] for key in values):
        shown = flag.default is not None and flag.default is not False
        rows.append((f"  --{flag.name}", flag.help + f" (default: {flag.default})" * shown))
    command = _command(name)
    parts = [f"usage: envkit {name} {command.USAGE}", command.__doc__.strip(), columns(rows)]
    if command.USAGE == target.USAGE:
        parts.insert(2, target.NAMES)
    return "\n\n".join(parts)


def _with_underscores(word: str) -> str:
    if not word.startswith("--") or word == "--":
        return word
    name, equals, value = word[2:].partition("=")
    return f"--{name.replace('-', '_')}{equals}{value}"


def _dispatch(name: str, words: list[str]) -> int:
    if name not in _names():
        raise ValueError(f"There is no command {name!r}. {suggestion(name, _names())}")
    # Flags of its own, so that a program that imports envkit keeps the global ones to itself.
    values = flags.FlagValues()
    _command(name).define(values)
    flags.DEFINE_bool("traceback", False, "Show where an error came from.", flag_values=values)
    if {"-h", "--help"} & set(words):
        print(_help(name, values))
        return 0
    positional = values(["envkit", *map(_with_underscores, words)])[1:]
    return int(_command(name).run(positional, values) or 0)


def _packages(error: BaseException) -> list[str]:
    """The package of each frame that the error came through, outermost first."""
    frames = traceback.walk_tb(error.__traceback__)
    return [frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames]


def _is_mistake(error: BaseException) -> bool:
    """Whether envkit refused something, as opposed to an environment or the machine failing."""
    packages = _packages(error)
    if isinstance(error, _BAD_PATHS):
        packages = [name for name in packages if name not in sys.stdlib_module_names]
        return bool(packages) and packages[-1] in ("envkit", "matplotlib", "PIL")
    return isinstance(error, _MISTAKES) and packages[-1:] in (["envkit"], ["absl"])


class _Output:
    """Standard output. Once its reader, such as `head`, has gone, the rest is dropped.

    So a command still does its work, and a broken pipe that does come up is a simulator's.
    """

    def __init__(self, stream: Any) -> None:
        self._stream, self.has_reader = stream, True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._try(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._try(self._stream.flush)

    def _try(self, method: Any, *arguments: str) -> None:
        try:
            method(*arguments)
        except BrokenPipeError:
            self.has_reader = False
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command. The result is 0 for success, 1 for a failure, and 2 for a mistake."""
    name, *words = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in ("-h", "--help", "help", "--version"):
        print(f"envkit {envkit.__version__}" if name == "--version" else _overview())
        return 0
    try:
        with contextlib.redirect_stdout(_Output(sys.stdout)):
            status = _dispatch(name, words)
            sys.stdout.flush()
    except KeyboardInterrupt:
        print("envkit: interrupted", file=sys.stderr)
        return 130
    except (Exception, SystemExit) as error:  # A simulator may call `sys.exit(0)` in a step.
        if "--traceback" in words:
            raise
        cause = error.__cause__ if type(error).__name__ == "MemberError" else None
        mistake = _is_mistake(cause or error)
        text = str(error)
        if not mistake:
            place = traceback.extract_tb((cause or error).__traceback__)[-1:]
            where = "".join(f"{os.path.basename(f.filename)}, line {f.lineno}; " for f in place)
            text = f"{type(error).__name__}: {error} ({where}see --traceback)"
        print("envkit: error:", " ".join(text.split()), file=sys.stderr)
        return 2 if mistake else 1
    return status
