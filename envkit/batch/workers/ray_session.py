"""Joins the user's Ray cluster, or runs a local Ray that keeps to loopback."""

from __future__ import annotations

import contextlib
import os
import pathlib
import site
import sys
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

from envkit._extras import require

_CLUSTER_MODE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
_PRIVATE = {
    # On every system, this stops the probe of a public address by which Ray learns its own.
    _CLUSTER_MODE: "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray may report that reporting is off.
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
}


def home_variable() -> str:
    """The variable by which Python, and so Ray, finds the home folder."""
    return "USERPROFILE" if sys.platform == "win32" else "HOME"


@contextlib.contextmanager
def _variables(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _forget_token(ray: Any) -> None:
    """Ray caches the token that it keeps in its home, which is wrong for a Ray with another."""
    loader = getattr(ray._raylet, "AuthenticationTokenLoader", None)
    if loader is not None:
        loader.instance().reset_cache()


class Session:
    """The connection to Ray. One that envkit opened is closed with the last batch that uses it.

    Attributes:
        home: The user's home, where the local Ray was started with another.
    """

    def __init__(self) -> None:
        self._users = 0
        self._undo = contextlib.ExitStack()
        self.home: str | None = None

    def acquire(self, address: str | None) -> Any:
        """Returns the `ray` module, connected."""
        ray = sys.modules.get("ray")
        if ray is None or not ray.is_initialized():
            address = address or os.environ.get("RAY_ADDRESS") or "local"
            self._undo.close()
            with contextlib.ExitStack() as undo:
                if address == "local":
                    ray = self._start_local(undo)
                else:
                    ray = require("ray", "ray")
                    ray.init(address=address)
                undo.callback(ray.shutdown)
                self._undo = undo.pop_all()
        elif address not in (None, "auto", "local", ray.get_runtime_context().gcs_address):
            raise ValueError(
                f"batch.make: this process is already connected to Ray at "
                f"{ray.get_runtime_context().gcs_address}, not {address}. Leave address out."
            )
        self._users += 1
        return ray

    def release(self) -> None:
        self._users -= 1
        if not self._users:
            self._undo.close()

    def _start_local(self, undo: contextlib.ExitStack) -> Any:
        # Without this file in its home, Ray asks cloud metadata services where it is.
        home = undo.enter_context(tempfile.TemporaryDirectory(prefix="envkit-ray-"))
        pathlib.Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        self.home = os.path.expanduser("~")
        undo.callback(setattr, self, "home", None)
        usual = os.environ.get(_CLUSTER_MODE, "1" if sys.platform == "linux" else "0")
        with _variables({**_PRIVATE, home_variable(): home, "PYTHONUSERBASE": site.getuserbase()}):
            ray = require("ray", "ray")
            # Ray reads the variable once, on import, which may have happened already.
            constants = ray._private.ray_constants
            constants.ENABLE_RAY_CLUSTER = False
            undo.callback(setattr, constants, "ENABLE_RAY_CLUSTER", usual.lower() in ("1", "true"))
            _forget_token(ray)
            undo.callback(_forget_token, ray)
            ray.init(
                address="local",
                _node_ip_address="127.0.0.1",
                include_dashboard=False,
                # Counting TPUs is another question to the metadata service.
                resources={"TPU": 0},
            )
        return ray


SESSION = Session()
