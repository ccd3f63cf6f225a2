"""Any reinforcement-learning environment as a dm_env whose specs tell the truth."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from envkit import (
        batch,
        config,
        errors,
        loops,
        models,
        recipes,
        recording,
        specs,
        suites,
        testing,
        transforms,
        wrappers,
    )
    from envkit.config import from_config, to_config
    from envkit.errors import MissingExtraError, SpecError, UnsupportedError
    from envkit.loops import EnvironmentLoop, RandomActor
    from envkit.recipes import make_environment
    from envkit.specs import EnvironmentSpec, make_environment_spec
    from envkit.suites import load, register_suite
    from envkit.testing import check
    from envkit.wrappers.gymnasium_adapter import to_gymnasium

__version__ = "0.1.0"

__all__ = [
    "EnvironmentLoop",
    "EnvironmentSpec",
    "MissingExtraError",
    "RandomActor",
    "SpecError",
    "UnsupportedError",
    "batch",
    "check",
    "config",
    "errors",
    "from_config",
    "load",
    "loops",
    "make_environment",
    "make_environment_spec",
    "models",
    "recipes",
    "recording",
    "register_suite",
    "specs",
    "suites",
    "testing",
    "to_config",
    "to_gymnasium",
    "transforms",
    "wrappers",
]

# Where each name that is not a subpackage lives. Nothing is imported until it is used.
_HOMES = {
    "EnvironmentLoop": "loops",
    "EnvironmentSpec": "specs",
    "MissingExtraError": "errors",
    "RandomActor": "loops",
    "SpecError": "errors",
    "UnsupportedError": "errors",
    "check": "testing",
    "from_config": "config",
    "load": "suites",
    "make_environment": "recipes",
    "make_environment_spec": "specs",
    "register_suite": "suites",
    "to_config": "config",
    "to_gymnasium": "wrappers.gymnasium_adapter",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:  # Type checkers should still catch a misspelt name.

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'envkit' has no attribute {name!r}")
        module = importlib.import_module(f"envkit.{_HOMES.get(name, name)}")
        globals()[name] = getattr(module, name) if name in _HOMES else module
        return globals()[name]
