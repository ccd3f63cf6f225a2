import os

import pytest
from hypothesis import HealthCheck, Phase, settings

from envkit.core import registries

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    suppress_health_check=list(HealthCheck),
    # Shrinking a failing stack takes minutes; the profile "shrink" does it on request.
    phases=[Phase.explicit, Phase.generate],
)
settings.register_profile("deep", settings.get_profile("quick"), max_examples=300)
settings.register_profile("shrink", settings.get_profile("quick"), phases=list(Phase))
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("SDL_AUDIODRIVER", "dummy")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("engines"):
            item.add_marker("extras")


@pytest.fixture(autouse=True)
def own_registries():
    """What a test registers is gone after it."""
    before = [(registry, dict(registry)) for registry in (registries.SUITES, registries.WRAPPERS)]
    yield
    for registry, entries in before:
        registry.clear()
        registry.update(entries)
