"""public_api.txt makes each change of the public names a diff to review.

To write it again: python -m envkit_tests.test_public_api
"""

import pathlib
import runpy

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


def test_names_signatures_and_flags_are_those_listed():
    assert set(public_lines()) == set((HERE / "public_api.txt").read_text().splitlines())


def test_everything_has_a_docstring():
    assert [name for _, name, _, item, _ in API["entries"]() if not item.__doc__] == []


if __name__ == "__main__":
    (HERE / "public_api.txt").write_text("\n".join(sorted(set(public_lines()))) + "\n")
