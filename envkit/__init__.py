"""Any reinforcement-learning environment as a dm_env whose specs tell the truth."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from envkit import (
        batch,
        config,
        environment_loop,  # noqa: F401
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
    from envkit.bridges.functions import from_functions
    from envkit.bridges.to_gymnasium import to_gymnasium
    from envkit.config import to_config
    from envkit.errors import MissingExtraError, SpecError, UnsupportedError
    from envkit.loops import EnvironmentLoop, RandomActor
    from envkit.names.loading import from_config, load, make_environment
    from envkit.pipeline import Pipeline
    from envkit.specs import EnvironmentSpec, make_environment_spec
    from envkit.suites import register_suite
    from envkit.testing import check
    from envkit.testing.inspection import inspect

__version__ = "0.3.0"

__all__ = [
    "EnvironmentLoop",
    "EnvironmentSpec",
    "MissingExtraError",
    "Pipeline",
    "RandomActor",
    "SpecError",
    "UnsupportedError",
    "batch",
    "check",
    "config",
    "errors",
    "from_config",
    "from_functions",
    "inspect",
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

# Where each name lives. Nothing is imported until it is used.
_HOMES = {name: f"envkit.{name}" for name in __all__} | {
    "EnvironmentLoop": "envkit.loops",
    "EnvironmentSpec": "envkit.specs",
    "MissingExtraError": "envkit.errors",
    "Pipeline": "envkit.pipeline",
    "RandomActor": "envkit.loops",
    "SpecError": "envkit.errors",
    "UnsupportedError": "envkit.errors",
    "check": "envkit.testing",
    "environment_loop": "envkit.environment_loop",
    "from_config": "envkit.names.loading",
    "from_functions": "envkit.bridges.functions",
    "inspect": "envkit.testing.inspection",
    "load": "envkit.names.loading",
    "make_environment": "envkit.names.loading",
    "make_environment_spec": "envkit.specs",
    "register_suite": "envkit.suites",
    "to_config": "envkit.config",
    "to_gymnasium": "envkit.bridges.to_gymnasium",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:  # Type checkers should still catch a misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'envkit' has no attribute {name!r}")
        module = importlib.import_module(_HOMES[name])
        globals()[name] = module if module.__name__ == f"envkit.{name}" else getattr(module, name)
        return globals()[name]
