"""The floors that setup.cfg promises are the versions that CI runs."""

import configparser
import pathlib
import re

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = pathlib.Path(__file__).parents[1]
SETUP = configparser.ConfigParser()
SETUP.read(ROOT / "setup.cfg")
EXTRAS = {k: v for k, v in SETUP["options.extras_require"].items() if not re.match("test|dev", k)}
HEAVY = ("envpool", "gymnax", "jumanji", "onnx", "playground", "sb3", "torchrl")
ENGINES = {name: EXTRAS.pop(name) for name in HEAVY}


def versions(text, operator):
    return {
        (requirement.name, Version(clause.version))
        for requirement in map(Requirement, re.findall(r"^\w.*", text, re.MULTILINE))
        for clause in requirement.specifier
        if clause.operator == operator
    }


def test_the_pins_are_the_floors():
    core, extras = SETUP["options"]["install_requires"], "\n".join(EXTRAS.values())
    engines = "\n".join(ENGINES.values()).replace(EXTRAS["jax"], "").replace(EXTRAS["arrays"], "")
    for required, name in ((core, "oldest.txt"), (extras, "floors.txt"), (engines, "engines.txt")):
        pins = versions((ROOT / ".ci" / name).read_text(), "==")
        assert pins and versions(required, ">=") == pins


def test_the_floors_target_installs_every_extra():
    (listed,) = re.findall(r"^EXTRAS = (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(listed.split(",")) == set(EXTRAS)
