"""For tests that run on the floors of `.ci/floors.txt` as well as on the newest packages."""

import contextlib
import importlib.metadata

import pytest
from packaging.version import Version

import envkit


def installed(package):
    return Version(importlib.metadata.version(package))


@contextlib.contextmanager
def refused_before(package, version):
    """The block or test passes from `version` on, and before it raises an error that says so."""
    if installed(package) >= Version(version):
        yield
    else:
        with pytest.raises(envkit.UnsupportedError, match=f"{package} {version} or later.*pip"):
            yield
