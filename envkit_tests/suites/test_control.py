import copy
import os
import subprocess
import sys

import numpy as np
import pytest

import envkit
from envkit import suites
from envkit_tests.suites.against_raw import assert_agent_ready
from envkit_tests.trajectories import assert_same, rollout

pytestmark = pytest.mark.extras
PARTS = 4


def python(code, **variables):
    kept = {
        k: v
        for k, v in os.environ.items()
        if k not in ("MUJOCO_GL", "DISPLAY", "PYOPENGL_PLATFORM")
    }
    result = subprocess.run(
        [sys.executable, "-c", code], env={**kept, **variables}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result


def compare(task, steps):
    from dm_control import suite

    raw = suite.load(*task.split(":"), {"random": 7})
    assert_agent_ready(f"control:{task}", raw.reset, lambda a: raw.step(a).reward, steps)


@pytest.mark.parametrize("part", range(PARTS))
def test_every_task(part):
    listed = suites.list_tasks("control")
    from dm_control import suite

    tasks = [":".join(pair) for pair in suite.ALL_TASKS]
    assert len(tasks) > 40 and set(tasks) <= set(listed)
    for task in tasks[part::PARTS]:
        compare(task, 12)


def test_chaotic_walker_is_exact_for_a_whole_episode():
    suites.list_tasks("control")
    compare("walker:walk", 1003)


@pytest.mark.parametrize("task", ["cartpole:swingup", "lqr:lqr_2_1", "quadruped:walk", "fish:swim"])
def test_check_raises_no_false_alarm(task):
    name = f"control:{task}"
    envkit.testing.assert_conforms(
        lambda seed: envkit.make_environment(name, seed=seed, time_limit=0.3), steps=60
    )


def test_arguments_and_seeds():
    env = envkit.load("control:cartpole:swingup", seed=1, time_limit=0.02, flat_observation=True)
    run = rollout(env, 4)
    assert [timestep.step_type for timestep in run] == [0, 1, 2, 0]
    assert list(run[0].observation) == ["observations"]
    assert not np.array_equal(*(run[i].observation["observations"] for i in (0, 3)))
    env.reseed(1)
    assert_same([env.reset()], run[:1])
    with pytest.raises(TypeError, match="Did you mean 'time_limit'"):
        envkit.load("control:cartpole:swingup", timelimit=1)


def test_lqr_is_not_rescaled_and_its_termination_beats_its_time_limit():
    env = envkit.make_environment("control:lqr:lqr_2_1", seed=0, time_limit=0.03)
    env.reset()
    env.physics.data.qpos[:] = 0
    env.physics.forward()
    assert env.step([0]).discount == 0
    env.reset(), env.step([0.5])
    assert env.physics.data.ctrl.tolist() == [0.5]


STATE_ONLY = """
import os, sys, envkit
for task in ("walker:walk", "quadruped:escape"):
    env = envkit.make_environment("control", task, seed=0)
    env.reset(), env.step(envkit.specs.sample(env.action_spec(), 0))
assert not any(name.startswith("OpenGL") for name in sys.modules)
"""
RENDER_TWICE = """
for _ in range(2):
    try:
        print(env.render(8, 8).shape)
    except envkit.UnsupportedError as error:
        print(error)
"""


def test_state_needs_no_opengl_and_rendering_finds_it():
    result = python(STATE_ONLY + RENDER_TWICE + "assert 'MUJOCO_GL' not in os.environ")
    assert (result.stdout, result.stderr) == ("(8, 8, 3)\n" * 2, "")


@pytest.mark.parametrize("backend", ["glfw", "disable"])
def test_rendering_without_opengl_says_so_and_never_aborts(backend):
    result = python(STATE_ONLY + RENDER_TWICE, MUJOCO_GL=backend)
    assert result.stdout.count("libosmesa6") == 2


def test_a_composer_task_refuses_to_be_copied():
    with pytest.raises(envkit.UnsupportedError, match="ComposerWrapper cannot be copied"):
        copy.deepcopy(envkit.load("manipulation:reach_site_features"))
