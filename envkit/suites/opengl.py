"""Chooses MuJoCo's OpenGL back end, only when something is rendered.

A failed attempt to render can make the next one abort the process. So each back end is first
tried in a process of its own, and dm_control is given only one that worked there.
"""

from __future__ import annotations

import contextlib
import functools
import os
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from envkit._extras import require
from envkit.errors import UnsupportedError

_NOTE = "it needs Python 3.12 or earlier"
_FIX = "Install OSMesa (Debian: apt-get install libosmesa6), or set MUJOCO_GL to one that works."
_TRIAL = """
import mujoco
context = mujoco.GLContext(8, 8)
context.make_current()
mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 100)
"""
_TRIAL_SECONDS = 60
# When a context is collected in a reference cycle, its thread would stop first, and freeing the
# context would then wait on that thread for ever. dm_control reuses these, so they stay few.
_render_threads: set[Any] = set()


def _works(backend: str) -> bool:
    variables = {**os.environ, "MUJOCO_GL": backend}
    try:
        result = subprocess.run(
            [sys.executable, "-c", _TRIAL],
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TRIAL_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return result.returncode == 0


def _candidates() -> list[str]:
    if "MUJOCO_GL" in os.environ:
        return [os.environ["MUJOCO_GL"]]
    if sys.platform != "linux":
        return ["glfw"]
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    # With no GPU, EGL renders in software too, and is slower to start than OSMesa.
    has_gpu = os.path.exists("/dev/dri") or os.path.exists("/dev/nvidiactl")
    return ["glfw"] * bool(has_display) + (["egl", "osmesa"] if has_gpu else ["osmesa", "egl"])


@functools.cache
def _first_working(candidates: tuple[str, ...]) -> str | None:
    return next(filter(_works, candidates), None)


def working_backend() -> str:
    """The user's `MUJOCO_GL`, or else the best back end that works here.

    Raises:
        UnsupportedError: It does not work, or none does.
    """
    candidates = _candidates()
    backend = _first_working(tuple(candidates))
    if backend is None:
        tried = "MUJOCO_GL=" * ("MUJOCO_GL" in os.environ) + ", ".join(candidates)
        raise UnsupportedError(f"Rendering needs OpenGL, and none works here ({tried}). {_FIX}")
    return backend


@contextlib.contextmanager
def backend_variable(backend: str) -> Iterator[None]:
    """Sets `MUJOCO_GL` for the libraries that read it, and then puts it back."""
    before = os.environ.get("MUJOCO_GL")
    os.environ["MUJOCO_GL"] = backend
    try:
        yield
    finally:
        if before is None:
            del os.environ["MUJOCO_GL"]
        else:
            os.environ["MUJOCO_GL"] = before


def _checked_renderer(*args: Any, **kwargs: Any) -> Any:
    render = sys.modules["dm_control._render"]
    backend = working_backend().lower().strip()
    backend = backend if backend in ("egl", "osmesa") else "glfw"
    render.BACKEND, render.USING_GPU = backend, backend != "osmesa"  # type: ignore[attr-defined]
    context = getattr(render, f"_import_{backend}")()(*args, **kwargs)
    _render_threads.add(getattr(context._render_executor, "_executor", None))
    # dm_control frees contexts in `atexit`, too late: their threads are gone, and it prints errors.
    threading._register_atexit(_free, weakref.ref(context), os.getpid())  # type: ignore[attr-defined]
    return context


def _free(reference: Any, owner: int) -> None:
    # A forked child lacks the context's thread, and would wait on it for ever.
    if (context := reference()) is not None and os.getpid() == owner:
        context._free_unconditionally()


def import_dm_control(module: str) -> Any:
    """Imports a module of dm_control without touching OpenGL, and leaves rendering possible."""
    require("dm_control", "control", _NOTE)
    try:
        require("mujoco", "control", _NOTE)
    except (AttributeError, RuntimeError, OSError, ImportError) as error:
        if "MUJOCO_GL" not in os.environ:
            raise
        setting = f"MUJOCO_GL={os.environ['MUJOCO_GL']}"
        raise UnsupportedError(
            f"MuJoCo cannot be imported with {setting} ({error}). Unset it: state needs no OpenGL."
        ) from None
    with backend_variable("disable"):
        render = require("dm_control._render", "control", _NOTE)
    # dm_control looks this name up each time that it needs a context.
    render.Renderer = _checked_renderer
    return require(module, "control", _NOTE)
