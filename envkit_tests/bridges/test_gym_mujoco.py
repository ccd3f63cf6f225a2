"""Snapshots and copies of Gymnasium's MuJoCo tasks, and of those that others build on them."""

import collections
import threading

import gymnasium
import numpy as np
import pytest

import envkit
from envkit import models, wrappers
from envkit_tests.models.runs import CLONES, assert_restores, run
from envkit_tests.trajectories import assert_same
from envkit_tests.versions import refused_before

pytestmark = pytest.mark.extras
needs_copy_data = refused_before("mujoco", "3.5")
BODIES = ["Ant", "HalfCheetah", "Hopper", "Humanoid", "HumanoidStandup", "InvertedDoublePendulum"]
BODIES += ["InvertedPendulum", "Reacher", "Swimmer", "Walker2d"]
TASKS = ["Pusher-v5", *(f"{body}-v{version}" for body in BODIES for version in (4, 5))]


def pair(name, **arguments):
    return [envkit.load(f"gym:{name}", seed=s, max_episode_steps=12, **arguments) for s in (0, 1)]


def hopper(prepare, reward=lambda core: 0.0, seed=0):
    """A user's subclass, which adds `reward`, read before the step, to the task's own."""
    from gymnasium.envs.mujoco.hopper_v5 import HopperEnv

    class Own(HopperEnv):
        def reset_model(self):
            observation = super().reset_model()
            prepare(self)
            return observation

        def step(self, action):
            bonus = reward(self)
            observation, own, _, *rest = super().step(action)
            return observation, own + bonus, False, *rest

    return wrappers.GymWrapper(gymnasium.wrappers.TimeLimit(Own(), 40), seed=seed)


@pytest.mark.parametrize("name", [*TASKS, "AntMaze_UMaze-v5", "AdroitHandPen-v1"])
@needs_copy_data
def test_a_task_goes_on_exactly_through_later_episodes(name):
    env, twin = pair(name)
    assert_restores(env, before=7, after=20, twin=twin)


@needs_copy_data
def test_a_restored_task_equals_gymnasiums_own():
    raw, (env, twin) = gymnasium.make("Ant-v5"), pair("Ant-v5")
    actions = np.random.default_rng(0).uniform(-1, 1, (10, 8)).astype(np.float32)
    raw.reset(seed=0), env.reset()
    expected = [raw.step(action) for action in actions]
    for action in actions[:6]:
        env.step(action)
    twin.restore(CLONES[1](env.snapshot()))
    for action, (observation, reward, *_, info) in zip(actions[6:], expected[6:], strict=True):
        timestep = twin.step(action)
        assert (timestep.observation == observation).all() and timestep.reward == reward
        assert twin.get_info() == info


@pytest.mark.parametrize("name", ["Humanoid-v5", "PointMaze_UMaze-v3"])
@pytest.mark.parametrize("clone", CLONES)
@needs_copy_data
def test_a_copy_goes_on_exactly(name, clone):
    env = pair(name)[0]
    run(env, 5)
    twin = clone(env)
    assert run(env, 20) == run(twin, 20)


def test_a_snapshot_before_the_first_reset_works_with_any_mujoco():
    env = pair("Hopper-v5")[0]
    fresh, expected = env.snapshot(), run(env, 5)
    env.restore(fresh)
    assert run(env, 5) == expected


@needs_copy_data
def test_edits_of_the_model_are_saved():
    env, twin = pair("Hopper-v5")
    model = env.unwrapped.model
    run(env, 3)
    before, original = env.snapshot(), run(env, 20)
    model.opt.gravity[2], model.opt.timestep, model.body_mass[1] = -1.6, 0.001, 9.0
    after, changed = env.snapshot(), run(env, 20)
    for target in (env, twin):
        for snapshot, expected in ((before, original), (CLONES[1](after), changed)):
            target.restore(snapshot)
            assert run(target, 20) == expected
    assert env.unwrapped.model is model and twin.unwrapped.model.body_mass[1] == 9.0


@needs_copy_data
def test_a_subclass_keeps_its_views_and_the_contacts_of_the_last_step():
    def prepare(core):
        core.model.geom_friction[0, 0] = core.np_random.uniform(0.5, 2)
        core.parts = {"foot": core.data.body("foot").xpos[::2], "past": collections.deque([0.0], 3)}
        core.totals = np.zeros(4)
        core.last_total = core.totals[3:]

    def reward(core):
        core.totals += core.parts["foot"].sum()
        core.parts["past"].append(core.data.efc_force.sum() + core.data.contact.dist.sum())
        return sum(core.parts["past"]) + core.last_total[0]

    env = hopper(prepare, reward)
    run(env, 30)
    assert env.unwrapped.data.ncon
    snapshot, expected = env.snapshot(), run(env, 20)
    for target, saved in ((env, snapshot), (hopper(prepare, reward, 1), CLONES[1](snapshot))):
        target.restore(saved)
        assert run(target, 20) == expected


@pytest.mark.parametrize(
    ("kept", "message"),
    [
        (lambda core: core.data.body("foot"), "Own.kept holds a _MjDataBodyViews.*Look it up"),
        (lambda core: [type(core.data)(core.model)], "Own.kept holds a MjData"),
        (lambda core: [lambda: core.data.time], "Own.kept holds a function.*method"),
        (lambda core: [lambda own=core: own.data.time], "Own.kept holds a function.*method"),
        (lambda core: core.data.warning.number, "Own.kept is a view.*Keep a copy"),
        (lambda core: threading.Lock(), "attribute 'kept' cannot be copied"),
    ],
)
@needs_copy_data
def test_what_would_not_follow_a_restore_is_named(kept, message):
    env = hopper(lambda core: setattr(core, "kept", None))
    env.reset()
    env.snapshot()
    env.unwrapped.kept = kept(env.unwrapped)
    for save in (type(env).snapshot, CLONES[0], models.Simulator):
        with pytest.raises(envkit.UnsupportedError, match=message):
            save(env)


@needs_copy_data
def test_other_textures_or_another_model_are_refused_and_change_nothing():
    env = hopper(lambda core: None)
    env.reset()
    snapshot, core = env.snapshot(), env.unwrapped
    run(env, 3)
    core.model.tex_data[:9] += 1
    with pytest.raises(ValueError, match="Own, which now has .* textures or meshes"):
        env.restore(snapshot)
    core.model = gymnasium.make("Walker2d-v5").unwrapped.model
    with pytest.raises(ValueError, match="Own, which now has another MuJoCo model"):
        env.restore(snapshot)
    assert core.data.time == pytest.approx(3 * 0.008)


@needs_copy_data
def test_a_frame_is_the_same_after_a_restore(request):
    # Its free camera is aimed when the first frame is drawn.
    env, twin, unseen = (
        envkit.load("gym:Pusher-v5", seed=seed, width=64, height=64) for seed in range(3)
    )
    for target in (env, twin, unseen):
        request.addfinalizer(target.close)
    run(env, 9), run(twin, 30, 1)
    frame, other, snapshot = env.render(), twin.render(), env.snapshot()
    run(env, 30)
    assert (other != frame).any()
    for target in (env, twin, unseen):
        target.restore(snapshot)
        assert (target.render() == frame).all()


@needs_copy_data
def test_a_simulator_foresees_the_real_task():
    env = pair("Ant-v5")[0]
    run(env, 3)
    model = models.Simulator(env)
    assert_same(model.reset(), env.reset())
    model.save_checkpoint()
    foreseen = run(model, 20)
    model.load_checkpoint()
    assert run(model, 20) == foreseen == run(env, 20)


@pytest.mark.parametrize("backend", ["inline", "process"])
@needs_copy_data
def test_a_batch_restores(backend):
    with envkit.batch.make(
        "gym:Ant-v5", 2, backend, seed=0, workers=1, max_episode_steps=6
    ) as ants:
        actions = ants.sample_actions(np.random.default_rng(0))
        ants.reset(), ants.step(actions)
        snapshot, expected = ants.snapshot(), [ants.step(actions) for _ in range(9)]
        ants.restore(snapshot)
        assert_same([ants.step(actions) for _ in range(9)], expected)


class ArmBesideABox(gymnasium.Env):
    XML = """<mujoco><option><flag sleep="enable"/></option><worldbody>
    <geom type="plane" size="5 5 .1"/>
    <body pos="0 0 .1"><freejoint/><geom type="box" size=".1 .1 .1"/></body>
    <body pos="1 0 1"><joint name="arm" axis="0 1 0"/><geom pos=".3 0 0" size=".1"/></body>
    </worldbody><actuator><motor joint="arm"/></actuator></mujoco>"""
    action_space = gymnasium.spaces.Box(-1, 1, (1,))
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (8,), np.float64)

    def __init__(self):
        import mujoco

        # An older MuJoCo has no sleep, and no snapshots.
        sleeps = hasattr(mujoco.mjtEnableBit, "mjENBL_SLEEP")
        self.model = mujoco.MjModel.from_xml_string(
            self.XML.replace("sleep", "sleep" if sleeps else "energy")
        )
        self.data = mujoco.MjData(self.model)

    def reset(self, *, seed=None, options=None):
        return self.data.qpos, {}

    def step(self, action):
        import mujoco

        self.data.ctrl[:] = action
        mujoco.mj_step(self.model, self.data, 5)
        return self.data.qpos, 0.0, False, False, {}


@needs_copy_data
def test_a_pickled_snapshot_keeps_a_body_asleep():
    env, twin = (wrappers.GymWrapper(ArmBesideABox()) for _ in range(2))
    run(env, 100)
    twin.restore(CLONES[1](env.snapshot()))
    assert twin.data.ntree_awake == env.data.ntree_awake == 1
    assert run(twin, 5) == run(env, 5)
