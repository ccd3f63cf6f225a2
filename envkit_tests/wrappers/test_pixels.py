import os
import subprocess
import sys

import numpy as np
import pytest

import envkit
from envkit.testing import fakes
from envkit.wrappers import PixelObservationWrapper

extras = pytest.mark.extras


def test_an_environment_that_cannot_render_is_refused_at_once():
    with pytest.raises(envkit.UnsupportedError, match="renders no RGB frames"):
        PixelObservationWrapper(fakes.CountingEnvironment())


@extras
def test_a_gym_frame_is_the_mean_of_its_blocks():
    env = PixelObservationWrapper(envkit.load("gym:CartPole-v1", seed=0), (40, 60))
    observation = env.reset().observation
    assert sorted(observation) == ["observation", "pixels"]
    means = env.render().reshape(40, 10, 60, 10, 3).mean((1, 3))
    np.testing.assert_allclose(observation["pixels"], means, atol=0.51)


@extras
def test_dm_control_draws_from_the_camera_asked_for():
    with envkit.load("control:cartpole:swingup", seed=0) as source:
        env = PixelObservationWrapper(source, pixels_only=True, camera_id="lookatcart")
        frame = env.reset().observation
        np.testing.assert_array_equal(frame, env.physics.render(84, 84, 1), strict=True)
        raw = PixelObservationWrapper(source.environment, pixels_only=True, camera_id=1)
        assert raw.reset().observation.shape == (84, 84, 3)
        with pytest.raises(ValueError, match="Did you mean 'fixed'"):
            PixelObservationWrapper(source, camera_id="fixd")
        with pytest.raises(ValueError, match="height must be"):
            PixelObservationWrapper(source, 4000)


@extras
def test_two_gym_mujoco_tasks_each_draw_their_own_scene(monkeypatch):
    monkeypatch.delenv("MUJOCO_GL", raising=False)
    names = ("InvertedPendulum-v5", "Reacher-v5")
    first, second = (envkit.load(f"gym:{name}", seed=0, width=32, height=32) for name in names)
    with first, second:
        first.reset(), second.reset()
        before = first.render()
        assert (second.render() != before).any()
        np.testing.assert_array_equal(first.render(), before)
    assert "MUJOCO_GL" not in os.environ


@extras
@pytest.mark.parametrize("name", ["control:cartpole:swingup", "gym:InvertedPendulum-v5"])
def test_without_opengl_the_system_package_is_named(name, monkeypatch):
    env = envkit.load(name)
    monkeypatch.setenv("MUJOCO_GL", "disable")
    with pytest.raises(envkit.UnsupportedError, match="libosmesa6"):
        PixelObservationWrapper(env)
    assert env.reset().first()


@extras
def test_tasks_that_are_never_closed_neither_hang_nor_complain():
    program = """
import gc, envkit
for _ in range(3):
    env = envkit.load("control:cartpole:swingup")
    gc.collect()
    env.render(8, 8)
    env.itself = env
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert result.returncode == 0 and b"Traceback" not in result.stderr, result.stderr
