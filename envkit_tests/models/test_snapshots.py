import pickle
import threading

import gymnasium
import numpy as np
import pytest

import envkit
from envkit import wrappers
from envkit_tests.models.runs import CLONES, assert_restores, run
from envkit_tests.versions import refused_before

extras = pytest.mark.extras
CLASSIC = ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0"]
TOYS = ["FrozenLake-v1", "Blackjack-v1", "Taxi", "CliffWalking"]


class Walk(gymnasium.Env):
    """Draws from its generator, through a closure and a helper, and from its own space."""

    def __init__(self):
        self.observation_space = gymnasium.spaces.Box(-99, 99, (2,), np.float64)
        self.action_space = gymnasium.spaces.Discrete(2)
        self.noise = lambda: self.np_random.normal()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.trail, self.helper = [0.0], {"rng": self.np_random, "owner": self}
        return np.zeros(2), {}

    def step(self, action):
        self.helper["owner"].trail.append(action + self.noise() + self.helper["rng"].random())
        return self.observation_space.sample(), sum(self.trail), len(self.trail) > 8, False, {}


@pytest.mark.parametrize("name", CLASSIC + TOYS)
@pytest.mark.parametrize("before", [0, 5])
def test_gymnasium_tasks_restore(name, before):
    env, twin = (envkit.load(f"gym:{name}", seed=s, max_episode_steps=12) for s in (0, 1))
    assert_restores(env, before, twin=twin)


def test_gymnasiums_wrappers_restore_in_place():
    source = gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"))
    source = gymnasium.wrappers.FrameStackObservation(source, 3)
    env = wrappers.FrameStackingWrapper(wrappers.GymWrapper(source, seed=0), 2)
    core = env.unwrapped
    assert_restores(env)
    state, snapshot = core.state.copy(), env.snapshot()
    run(env, 3)
    env.restore(snapshot)
    assert env.unwrapped is core and (core.state == state).all()


def test_a_users_environment_restores():
    assert_restores(wrappers.GymWrapper(Walk(), seed=0), twin=wrappers.GymWrapper(Walk(), seed=1))


def test_a_snapshot_travels_to_another_process():
    env, twin = (envkit.load("gym:CartPole-v1", seed=seed) for seed in (0, 1))
    run(env, 4)
    twin.restore(CLONES[1](env.snapshot()))
    assert run(env, 50) == run(twin, 50)


class Shifted(wrappers.EnvironmentWrapper):
    """Keeps its state where a pickle cannot reach it."""

    def reset(self):
        shift = self._environment.reset().observation[0]
        self.shifted = lambda observation: observation + shift


def test_a_closure_that_cannot_travel_is_refused_by_name():
    env, twin = (Shifted(envkit.load("gym:CartPole-v1", seed=seed)) for seed in (0, 1))
    env.reset(), twin.reset()
    state = twin.unwrapped.state.copy()
    with pytest.raises(ValueError, match="Shifted.shifted: .*closes over other values"):
        twin.restore(CLONES[1](env.snapshot()))
    assert (twin.unwrapped.state == state).all()
    twin.restore(env.snapshot())
    assert twin.shifted(0) == env.shifted(0)


def test_what_cannot_be_saved_is_named():
    env = wrappers.GymWrapper(Walk())
    env.unwrapped.lock = threading.Lock()
    with pytest.raises(envkit.UnsupportedError, match=r"Walk cannot snapshot.*'lock'"):
        env.snapshot()
    with pytest.raises(ValueError, match="CartPoleEnv into Walk"):
        env.restore(envkit.load("gym:CartPole-v1").snapshot())


@extras
@pytest.mark.parametrize("name", CLASSIC[:2] + TOYS)
def test_rendering_spoils_neither_snapshots_nor_copies(name):
    env = envkit.load(f"gym:{name}", seed=0)
    env.reset()
    early, frame = env.snapshot(), env.render()
    assert_restores(env, after=10)
    env.restore(early)
    assert (env.render() == frame).all()
    twins = [clone(env) for clone in CLONES]
    expected = run(env, 10)
    for twin in twins:
        assert (twin.render() == frame).all()
        assert run(twin, 10) == expected


@extras
def test_box2d_is_refused_once_an_episode_has_started():
    name = "LunarLander-v3"
    env = envkit.load(f"gym:{name}", seed=0)
    twin, fresh = CLONES[1](env), env.snapshot()
    expected = run(env, 5)
    assert run(twin, 5) == expected
    for save in (*CLONES, type(env).snapshot):
        with pytest.raises(envkit.UnsupportedError, match=name[:-3]):
            save(env)
    env.restore(fresh)
    assert run(env, 5) == expected


@extras
@pytest.mark.parametrize(
    "name",
    [
        "catch",
        "catch_noise",
        "cartpole",
        "cartpole_scale",
        "cartpole_swingup",
        "deep_sea_stochastic",
        "bandit_noise",
        "memory_len",
        "umbrella_length",
        "mountain_car_noise",
        "discounting_chain",
    ],
)
def test_bsuite_restores_and_copies(name):
    env, other = (envkit.load(f"bsuite:{name}/1", seed=seed) for seed in (0, 1))
    assert_restores(env, after=150, twin=other)
    twins = [clone(env) for clone in CLONES]
    expected = run(env, 150), env.reset().observation.tobytes()
    for twin in twins:
        assert (run(twin, 150), twin.reset().observation.tobytes()) == expected


@extras
def test_bsuites_logger_is_refused(tmp_path):
    env = envkit.load("bsuite:catch/0", results_dir=tmp_path)
    for save in (*CLONES, type(env).snapshot):
        with pytest.raises(envkit.UnsupportedError, match="CSV logger"):
            save(env)


@extras
@pytest.mark.parametrize(
    "name",
    [
        "walker:walk",
        "cartpole:swingup",
        "reacher:hard",
        "finger:turn_hard",
        "point_mass:hard",
        "swimmer:swimmer6",
        "manipulator:insert_ball",
        "quadruped:escape",
    ],
)
@refused_before("mujoco", "3.5")
def test_control_restores_across_resets(name):
    env, twin = (envkit.load(f"control:{name}", seed=seed, time_limit=0.2) for seed in (0, 1))
    physics, qpos = env.physics, env.physics.data.qpos
    assert_restores(env, after=25, twin=twin)
    assert env.physics is physics and np.shares_memory(qpos, physics.data.qpos)


@extras
@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        ("cartpole:swingup", "pole_length", 2.0),
        ("walker:walk", "thigh_length", 0.4),
        ("walker:walk", "body.torso.mass", 30.0),
        ("walker:walk", "opt.timestep", 0.002),
    ],
)
@refused_before("mujoco", "3.5")
def test_control_restores_physics_parameters(name, parameter, value):
    env = envkit.load(f"control:{name}", seed=0, time_limit=0.2)
    run(env, 3)
    before, original = env.snapshot(), run(env, 25)
    env.set_physics_parameter(parameter, value)
    env.reset()
    after, changed = env.snapshot(), run(env, 25)
    for snapshot, expected in ((before, original), (after, changed), (before, original)):
        env.restore(snapshot)
        assert run(env, 25) == expected


@extras
@pytest.mark.parametrize(
    ("name", "kilobytes"), [("walker:walk", 30), ("quadruped:fetch", 70), ("quadruped:escape", 400)]
)
@refused_before("mujoco", "3.5")
def test_a_control_snapshot_pickles_to_kilobytes(name, kilobytes):
    env, twin = (envkit.load(f"control:{name}", seed=seed, time_limit=0.6) for seed in (0, 1))
    run(env, 20)
    assert env.physics.data.ncon or "escape" in name
    pickled = pickle.dumps(env.snapshot())
    assert len(pickled) < kilobytes * 1000
    twin.restore(pickle.loads(pickled))
    assert run(twin, 20) == run(env, 20)


@extras
@refused_before("mujoco", "3.5")
def test_a_pickled_control_snapshot_brings_its_own_layout():
    from dm_control.suite import cartpole

    env, twin = (envkit.load("control:cartpole:swingup", seed=seed) for seed in (0, 1))
    xml, assets = cartpole.get_model_and_assets()
    ball = b'<geom pos="0 1 .1" size=".2"/></worldbody>'
    env.physics.reload_from_xml_string(xml.replace(b"</worldbody>", ball), assets)
    run(env, 3)
    twin.restore(CLONES[1](env.snapshot()))
    assert twin.physics.model.ngeom == 6
    assert run(twin, 10) == run(env, 10)


@extras
@pytest.mark.parametrize(
    ("name", "culprit"),
    [("pettingzoo:tictactoe", "tictactoe"), ("retro:Airstriker-Genesis-v0", "RetroEnv")],
)
def test_other_suites_are_refused_by_name(name, culprit):
    with envkit.load(name) as env:
        env.reset()
        with pytest.raises(envkit.UnsupportedError, match=culprit) as caught:
            env.snapshot()
    assert "envkit.load" not in str(caught.value)
