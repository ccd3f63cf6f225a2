import numpy as np
import pytest

import envkit
from envkit import specs, wrappers
from envkit.suites.opengl import import_dm_control
from envkit_tests.trajectories import assert_same, rollout

pytestmark = pytest.mark.extras


def test_the_list_has_every_basic_example_of_dm_control():
    modules = (f"dm_control.locomotion.examples.basic_{n}" for n in ("cmu_2019", "rodent_2020"))
    names = {name for module in modules for name in dir(import_dm_control(module))}
    examples = {name for name in names if name.startswith(("cmu_humanoid_", "rodent_"))}
    assert set(envkit.suites.list_tasks("locomotion")) - examples == {"cmu_humanoid_run_corridor"}
    assert len(examples) == 9


def test_a_maze_follows_its_seed_and_leaves_the_global_generator_alone():
    np.random.seed(1)
    with envkit.load("locomotion:humanoid_maze_forage", seed=0, cameras=False) as env:
        first = env.reset()
        specs.validate(env.observation_spec(), first.observation)
        maze = str(env.task._maze_arena.maze.entity_layer)
        assert np.random.random() == np.random.RandomState(1).random()
        env.reseed(0)
        assert_same(env.reset(), first)
        assert str(env.task._maze_arena.maze.entity_layer) == maze


def test_the_rodent_escapes_without_opengl(monkeypatch):
    import_dm_control("dm_control.suite")
    monkeypatch.setenv("MUJOCO_GL", "disable")
    with envkit.load("locomotion:rodent_escape_bowl", cameras=False, time_limit=0.03) as env:
        *_, last = rollout(env, 3)
        assert last.last() and last.discount == 1
        specs.validate(env.observation_spec(), last.observation)
    with pytest.raises(envkit.UnsupportedError, match="libosmesa6"):
        envkit.load("manipulation:reach_site_vision")


def test_manipulation_equals_dm_controls_own_and_renders_the_current_physics():
    raw = import_dm_control("dm_control.manipulation").load("reach_site_features", seed=0)
    with envkit.load("manipulation:reach_site_features", seed=0) as env:
        assert_same(rollout(env, 2)[1].observation, rollout(raw, 2)[1].observation)
        env = wrappers.PixelObservationWrapper(env, 24, pixels_only=True)
        before, after = env.reset().observation, env.reset().observation
        assert (before != after).any()
        assert_same(after, env.physics.render(24, 24, 0))
        env = wrappers.PhysicsParameterWrapper(env.environment, "opt.gravity.2", -3, -3)
        env.reset()
        assert env.physics.model.opt.gravity[2] == -3
