import ast
import pathlib
import subprocess
import sys

import pytest

import envkit

ROOT = pathlib.Path(envkit.__file__).parent
# A package may import those before it. Top-level modules may be imported by any.
ORDER = "specs transforms wrappers suites config recipes recording batch loops testing models cli"


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "envkit":
            yield f"envkit.{node.attr}"


def test_imports_point_down():
    rank = {name: index for index, name in enumerate(ORDER.split())}
    upward = []
    for path in ROOT.glob("*/**/*.py"):
        own = rank[path.relative_to(ROOT).parts[0]]
        for name in imported(path):
            parts = name.split(".")
            if parts[0] == "envkit" and len(parts) > 1:
                package = envkit._HOMES.get(parts[1], parts[1]).partition(".")[0]
                upward += [(path.name, name)] * (rank.get(package, -1) > own)
    assert upward == []


def new_packages(code):
    """The top-level packages outside the standard library that `code` loads."""
    script = f"""if True:
        import sys, dm_env
        before = set(sys.modules)
        {code}
        names = {{name.partition(".")[0] for name in set(sys.modules) - before}}
        print(*(name for name in names - sys.stdlib_module_names if name[0] != "_"))"""
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_the_core_loads_only_numpy_and_dm_env():
    code = "from envkit import specs, transforms, wrappers, testing, recording, recipes, loops"
    assert new_packages(code) - {"numpy", "cython_runtime"} == {"envkit"}


def test_no_global_flag_is_defined():
    code = "from absl import flags; known = set(flags.FLAGS); from envkit.cli import main;"
    code += "main._overview(); assert set(flags.FLAGS) == known"
    assert "envkit" in new_packages(code)


@pytest.mark.parametrize(
    ("module", "name", "extra"),
    [
        ("dm_control", "control:walker:walk", "control"),
        ("bsuite.sweep", "bsuite:catch/0", "bsuite"),
    ],
)
def test_a_missing_extra_gives_its_install_command(monkeypatch, module, name, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(envkit.MissingExtraError, match=rf'pip install "\.\[{extra}\]"'):
        envkit.load(name)
