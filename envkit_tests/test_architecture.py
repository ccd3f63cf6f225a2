import ast
import graphlib
import pathlib
import re
import subprocess
import sys

import pytest

import envkit

ROOT = pathlib.Path(envkit.__file__).parent
# A package may import those before it. Any may import a top-level module.
ORDER = [
    *("specs", "transforms", "core", "media", "bridges", "wrappers"),
    *("suites", "config", "recipes", "names"),
    *("recording", "pipeline", "batch", "loops", "testing", "models", "cli"),
]
TREES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_text())
    )
    for path in ROOT.rglob("*.py")
}


def package(module):
    return [*module.split("."), ""][1]


def imported(tree):
    """The files that a file imports: at its top, in its functions, and for type checkers."""
    for node in ast.walk(tree):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "envkit":
            names = [f"envkit.{node.attr}"]
        elif isinstance(node, ast.Constant) and node.value in TREES:
            names = [node.value]  # For importlib.
        for name in names:
            name = envkit._HOMES.get(name.partition("envkit.")[2], name)
            name = name if name in TREES else name.rpartition(".")[0]
            # `envkit` itself imports nothing, and hands out what the lines above have followed.
            if name in TREES and name != "envkit":
                yield name


IMPORTS = {module: set(imported(tree)) - {module} for module, tree in TREES.items()}


def test_imports_point_down():
    upward = {
        (module, name)
        for module, names in IMPORTS.items()
        for name in names
        if package(name) in ORDER
        and module not in ("envkit", "envkit.__main__", "envkit.environment_loop")
        and package(module) not in ORDER[ORDER.index(package(name)) :]
    }
    assert upward == set()


def test_no_files_import_each_other_in_a_circle():
    assert "envkit.batch.to_vector" in IMPORTS["envkit.batch.base"]  # Only inside a function.
    # The one exception: the base of batches hands out its own subclasses and views, on use.
    later = {
        f"envkit.batch.{name}" for name in ("wrapping", "single", "to_vector", "to_sb3", "to_jax")
    }
    base = {"envkit.batch.base": IMPORTS["envkit.batch.base"] - later}
    graphlib.TopologicalSorter(IMPORTS | base).prepare()


def is_private(name):
    return re.fullmatch(r"_[a-zA-Z]\w*", name)


def defined(tree):
    for node in ast.walk(tree):
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield from [node.attr] * (ast.unparse(node.value) == "self")


def reached(tree):
    """The private names that a file takes from anything but its own object."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            yield from [node.attr] * (ast.unparse(node.value) not in ("self", "super()"))
        elif isinstance(node, ast.ImportFrom):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def test_no_package_reaches_for_a_private_name_of_another():
    owners = {}
    for module, tree in TREES.items():
        for name in filter(is_private, defined(tree)):
            owners.setdefault(name, set()).add(package(module))
    links = {
        (module, name)
        for module, tree in TREES.items()
        for name in reached(tree)
        if package(module) not in owners.get(name, [package(module)])
    }
    # Namedtuples, bsuite and Acme have made these names, and they are not envkit's to change.
    theirs = {"_fields", "_env", "_labels", "_logger", "_rng", "_environment", "_make"}
    theirs |= {"_step_limit", "_max_episode_steps"}  # dm_control's and Gymnasium's.
    theirs |= {"_observation_spec", "_action_spec", "_reward_spec", "_discount_spec"}
    theirs |= {"_reset"}  # EnvPool's only way to queue a reset.
    theirs |= {"_convert_timestep", "_reset_next_step"}
    assert {link for link in links if link[1] not in theirs} == set()


def test_wrappers_holds_only_wrappers():
    for module in filter(lambda name: name.startswith("envkit.wrappers."), TREES):
        assert set(vars(sys.modules.get(module) or __import__(module, fromlist="_"))) & {
            name for name in envkit.wrappers.__all__ if "Wrapper" in name
        }, module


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
