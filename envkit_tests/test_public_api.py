"""What a release has made public stays. public_api.txt only ever gains lines and arguments."""

import importlib
import pathlib
import runpy

import pytest
from absl import flags

from envkit.cli import main

HERE = pathlib.Path(__file__).parent
API = runpy.run_path(str(HERE.parent / "docs" / "public_names.py"))


def public_lines():
    for module, name, call, _, members in API["entries"]():
        yield f"{module}.{name}{call}"
        yield from (f"{module}.{name}.{member}{call}" for member, call, _ in members)
    for command in main._names():
        values = flags.FlagValues()
        main._command(command).define(values)
        yield f"envkit {command}"
        yield from (f"envkit {command} --{name}={values[name].default}" for name in values)


def test_names_signatures_and_flags_are_as_pinned():
    assert set(public_lines()) == set((HERE / "public_api.txt").read_text().splitlines())


def test_everything_has_a_docstring():
    assert [name for _, name, _, item, _ in API["entries"]() if not item.__doc__] == []


@pytest.mark.parametrize("package", ["suites", "recipes", "config"])
def test_dir_lists_the_names_that_are_not_imported_yet(package, monkeypatch):
    module = importlib.import_module(f"envkit.{package}")
    for name in ("load", "make_environment", "from_config"):
        monkeypatch.delitem(vars(module), name, raising=False)
    assert {*module.__all__, "__name__"} <= set(dir(module))
