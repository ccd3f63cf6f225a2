"""What `test_ray.py` runs, in a network namespace that has only loopback."""

import fcntl
import os
import pathlib
import socket
import struct
import sys
import warnings

import numpy as np
import pytest

from envkit import batch
from envkit_tests.batch.members import Walk, assert_identical, closed, eventually, play, row
from envkit_tests.trajectories import assert_first_ready_equals_lockstep

_SET_FLAGS, _UP = 0x8914, 0x1


def enter_loopback(parent_namespace):
    """Brings loopback up. Anywhere but in a new and empty namespace, it ends the process."""
    interfaces = [name for _, name in socket.if_nameindex()]
    if os.readlink("/proc/self/ns/net") == parent_namespace or interfaces != ["lo"]:
        sys.exit(f"Ray may run only in a loopback-only network namespace; this has {interfaces}.")
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def step(env):
    return env.step(env.sample_actions(np.random.default_rng(0)))


def local(folder):
    """envkit starts a Ray of its own, shares it between batches, and stops it with the last."""
    import psutil

    class Homely(Walk):
        def home(self):
            return os.environ["HOME"]

    before = dict(os.environ)
    env = batch.make(Homely, 5, "ray", seed=3, workers=2, folder=folder, address="local")
    assert {name: os.environ[name] for name in before} == before
    assert env.call("home", members=[0]) == [before["HOME"]]
    assert_identical(play(env), play(twin := batch.make(Walk, 5, seed=3)))
    assert_first_ready_equals_lockstep(env, twin, steps=10)
    family = psutil.Process().children(recursive=True)
    # Read from the process that holds them: Ray's own settings, and not this test's.
    (raylet,) = (process for process in family if process.name() == "raylet")
    settings = raylet.environ()
    assert settings["RAY_USAGE_STATS_ENABLED"] == "0" and settings["HOME"] != before["HOME"]
    assert pathlib.Path(settings["HOME"], "ray_bootstrap_config.yaml").read_text() == "{}\n"
    assert "--node_ip_address=127.0.0.1" in raylet.cmdline()
    with batch.make("gym:CartPole-v1", 3, "ray", seed=1, workers=1) as other:
        assert_identical(play(other), play(batch.make("gym:CartPole-v1", 3, seed=1)))
    env.reset(), env.call("arm", "raise", members=[4])
    with pytest.raises(batch.MemberError, match="(?s)Member 4 raised KeyError.*in _misbehave"):
        step(env)
    family += psutil.Process().children(recursive=True)
    env.close()
    assert closed(folder) == [0, 1, 2, 3, 4] and not sys.modules["ray"].is_initialized()
    assert not os.path.exists(settings["HOME"])

    from envkit_tests.batch.workers.test_faults import gone

    eventually(lambda: gone(family))
    with batch.make(Walk, 1, "ray", address="local") as again:
        assert step(again).first().all()


def cluster(folder):
    """Two nodes, of which one is killed mid-run."""
    import ray
    from ray.cluster_utils import Cluster

    class Placed(Walk):
        def node(self):
            return ray.get_runtime_context().get_node_id()

    node = {"node_ip_address": "127.0.0.1", "resources": {"TPU": 0}, "include_dashboard": False}
    # Has the dead node noticed sooner.
    checks = {"health_check_period_ms": 1000, "health_check_initial_delay_ms": 0}
    nodes = Cluster(initialize_head=True, head_node_args={**node, "_system_config": checks})
    try:
        second = nodes.add_node(**node)
        ray.init(address=nodes.address, _node_ip_address="127.0.0.1")
        options = {"seed": 3, "folder": folder, "address": nodes.address}
        strict = batch.make(Placed, 4, "ray", **options)
        tolerant = batch.make(Placed, 4, "ray", restart=True, **options)
        inline = batch.make(Walk, 4, seed=3)
        expected = play(inline)
        for env in (strict, tolerant):
            assert len(set(env.call("node"))) == 2
            assert_identical(play(env), expected)
        doomed = np.array(tolerant.call("node")) == second.node_id
        strict.reset(), inline.reset()
        before = tolerant.reset()
        nodes.remove_node(second, allow_graceful=False)
        with pytest.raises(batch.WorkerError, match="was lost"):
            # Workers outlive their node by a moment.
            eventually(lambda: step(strict) is None)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            while True:
                cut, healthy = step(tolerant), step(inline)
                if any("has been replaced" in str(warning.message) for warning in caught):
                    break
                before = cut
        running = doomed & ~before.last()
        assert running.any() and cut.last()[running].all() and (cut.discount[running] == 1).all()
        assert_identical(row(cut.observation, running), row(before.observation, running))
        assert_identical(row(cut, ~doomed), row(healthy, ~doomed))
        assert step(tolerant).first()[running].all()
        assert set(tolerant.call("node")) == {nodes.head_node.node_id}
        tolerant.close()
        assert closed(folder) == [0, 1, 2, 3] and ray.is_initialized()
        hanging = batch.make(Walk, 1, "ray", timeout=2)
        hanging.reset(), hanging.call("arm", "hang")
        with pytest.raises(batch.WorkerError, match="member 0 gave no answer within 2 s"):
            step(hanging)
        with pytest.raises(ValueError, match="already connected"):
            batch.make(Walk, 1, "ray", address="127.0.0.1:1")
        # Left by the user, the cluster is joined again by its address.
        ray.shutdown()
        with batch.make(Walk, 1, "ray", address=nodes.address) as env:
            assert step(env).first().all()
        assert not ray.is_initialized()
    finally:
        ray.shutdown()
        nodes.shutdown()


if __name__ == "__main__":
    enter_loopback(sys.argv[1])
    {"local": local, "cluster": cluster}[sys.argv[2]](sys.argv[3])
