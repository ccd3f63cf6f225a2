"""Ray's temporary home on Windows. A stand-in takes Ray's place, so nothing starts."""

import ntpath
import os
import pathlib
from types import SimpleNamespace
from unittest import mock

from envkit.batch.workers import ray_backend, ray_session


def test_windows_finds_the_temporary_home_and_members_find_the_users(monkeypatch):
    ray, found = mock.Mock(), []
    ray.init = lambda **_: found.extend(pathlib.Path(ntpath.expanduser("~")).iterdir())
    monkeypatch.setattr(ray_session, "sys", SimpleNamespace(platform="win32", modules={}))
    monkeypatch.setattr(ray_session, "require", lambda *_: ray)
    monkeypatch.setenv("USERPROFILE", "mine")
    monkeypatch.setenv("HOME", "elsewhere")
    session = ray_session.Session()
    session.acquire("local")
    session.release()
    assert [path.name for path in found] == ["ray_bootstrap_config.yaml"]
    assert os.environ["USERPROFILE"] == "mine"
    ray_backend.BatchWorker("users")
    assert ntpath.expanduser("~") == "users"
