import gc
import os
import re

# Tests fill the cores, so a pool of threads only spins. NumPy reads these as it is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("LP_NUM_THREADS", "1")  # Mesa's, for rendering in software.

import pytest
from hypothesis import HealthCheck, Phase, settings

from envkit.core import registries
from envkit.testing.checking import seeds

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
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Tests reach loopback only.
# Hundreds of child processes import envkit, and each would compile it again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# A full collection walks every simulator's modules. Tests of peak memory need the young ones.
gc.set_threshold(*gc.get_threshold()[:2], 100)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        docstring = item.dtest.docstring if isinstance(item, pytest.DoctestItem) else ""
        if item.get_closest_marker("engines") or re.search(r"Needs the `.*` extra", docstring):
            item.add_marker("extras")


def pytest_collection_finish():
    gc.freeze()  # What exists by now lives to the end.


@pytest.fixture
def no_seed_notes(monkeypatch):
    """Spares `check` its runs for notes on seeds, which are costly and can find no problem."""
    monkeypatch.setattr(seeds, "seed_notes", lambda *_: [])
    monkeypatch.setattr(seeds, "factory_notes", lambda *_: [])


@pytest.fixture(autouse=True)
def own_registries():
    """What a test registers is gone after it."""
    before = [(registry, dict(registry)) for registry in (registries.SUITES, registries.WRAPPERS)]
    yield
    for registry, entries in before:
        registry.clear()
        registry.update(entries)
