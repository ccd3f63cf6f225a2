import copy

import numpy as np
import pytest
from gymnasium.envs.classic_control import PendulumEnv

import envkit
from envkit import wrappers
from envkit.testing import fakes
from envkit_tests.trajectories import assert_same, rollout

pytestmark = pytest.mark.extras


def fixed(env, parameter, value):
    return wrappers.PhysicsParameterWrapper(env, parameter, value, value)


@pytest.mark.parametrize(
    ("task", "parameter", "value"),
    [
        ("cartpole:two_poles", "pole_length", 1),
        ("walker:walk", "thigh_length", 0.225),
        ("quadruped:fetch", "shin_length", 0.25),
        ("quadruped:run", "shin_length", 0.25),
    ],
)
def test_the_tasks_own_value_changes_nothing(task, parameter, value):
    plain, other = (envkit.load(f"control:{task}", seed=0) for _ in range(2))
    assert_same(rollout(fixed(other, parameter, value), 5), rollout(plain, 5))


def model_with(task, parameter, value):
    env = fixed(envkit.load(f"control:{task}"), parameter, value)
    env.reset()
    return env.physics.model.ptr


def test_named_parameters_reach_the_model():
    model = model_with("cartpole:swingup", "pole_length", 2)
    assert (model.geom("pole_1").size[1], model.body("pole_1").mass[0]) == pytest.approx((1, 0.2))
    model = model_with("walker:walk", "thigh_length", 0.5)
    assert (model.geom("left_thigh").size[1], model.body("left_leg").pos[2]) == (0.5, -1.25)
    model = model_with("quadruped:walk", "shin_length", 1)
    assert model.body("ankle_back_left").pos.tolist() == [1, 0, -1]
    assert model.geom("shin_back_left").size[1] == pytest.approx(2**0.5 / 2)
    assert set(model_with("humanoid:walk", "contact_friction", 0.4).geom_friction[:, 0]) == {0.4}


def test_model_fields_outlive_a_recompilation_and_update_what_is_derived():
    env = fixed(envkit.load("control:cartpole:swingup"), "pole_length", 2)
    fixed(env, "body.cart.mass", 5).reset()
    assert env.physics.model.ptr.body("cart").subtreemass[0] == pytest.approx(5.2)
    hopper = fixed(envkit.load("gym:Hopper-v5"), "geom.floor.friction.0", 3)
    hopper.reset()
    np.testing.assert_allclose(hopper.unwrapped.model.geom("floor").friction, [3, 0.005, 0.0001])


@pytest.mark.parametrize(
    ("parameter", "cause"),
    [("geom.floor.friction.0", "greater friction .* another has 2"), ("opt.wind.0", "no air")],
)
def test_a_field_that_the_rest_of_the_model_overrules_is_refused(parameter, cause):
    with pytest.raises(ValueError, match=cause):
        wrappers.PhysicsParameterWrapper(envkit.load("gym:Hopper-v5"), parameter, 0.5, 3)


@pytest.mark.parametrize(
    ("parameter", "message"),
    [
        ("pole_lenght", "'pole_length'"),
        ("body.kart.mass", "'cart'"),
        ("body.cart.mas", "'mass'"),
        ("opt.gravity.3", "smaller index"),
        ("cart.mass", "KIND.NAME.FIELD"),
    ],
)
def test_a_wrong_name_is_refused_at_once(parameter, message):
    with pytest.raises(ValueError, match=message):
        fixed(envkit.load("control:cartpole:swingup"), parameter, 1)


def test_a_cart_that_is_pushed_far_breaks_its_constraint():
    env = envkit.load("control:cartpole:swingup", seed=0)
    env = wrappers.SafetyConstraintsWrapper(env, ["slider_position"], safety_coeff=0.5)
    for _ in range(60):
        observation = env.step([1]).observation
        assert observation["constraints"][0] == (observation["position"][0] < 1)
    assert env.violations[0] > 0


@pytest.mark.parametrize(
    ("task", "parameter", "read"),
    [
        ("finger:spin", "joint.hinge.damping", lambda m: m.dof_damping["hinge"][0]),
        ("reacher:easy", "geom.target.size.0", lambda m: m.geom_size["target"][0]),
        ("finger:turn_easy", "site.target.size.0", lambda m: m.site_size["target"][0]),
    ],
)
def test_a_parameter_outlives_the_tasks_own_reset(task, parameter, read):
    env = fixed(envkit.load(f"control:{task}", seed=0), parameter, 0.125)
    rollout(env, 2)
    assert read(env.physics.named.model) == 0.125


def test_the_first_observation_shows_the_parameter():
    env = fixed(envkit.load("control:reacher:easy", seed=0), "geom.target.pos.0", 0.125)
    to_target = env.reset().observation["to_target"]
    assert to_target[0] + env.physics.named.data.geom_xpos["finger", "x"] == pytest.approx(0.125)


def test_a_parameter_outlives_a_composer_tasks_reset():
    env = envkit.load("manipulation:reach_site_features", seed=0)
    fixed(env, "site.target_site.pos.2", 0.125).reset()
    assert env.physics.model.ptr.site("target_site").pos[2] == 0.125


@pytest.mark.parametrize(
    ("name", "parameter", "message"),
    [
        ("control:cartpole:swingup", "body.cart.subtreemass", "not a field that envkit can"),
        ("control:cartpole:swingup", "actuator.slide.ctrlrange.1", "not a field that envkit can"),
        ("control:cartpole:swingup", "geom.floor.size.0", "a plane"),
        ("control:cartpole:swingup", "geom.pole_1.pos.2", "inertia of its body"),
        ("control:cartpole:swingup", "body.world.mass", "no mass"),
        ("control:cheetah:run", "geom.head.size.0", "inertia of its body"),
        ("gym:Ant-v5", "body.torso.pos.2", "a free body"),
        ("gym:Hopper-v5", "frame_skip", "not known to be a physics parameter"),
        ("gym:Acrobot-v1", "LINK_LENGTH_2", "not known to be a physics parameter"),
        ("gym:CartPole-v1", "total_mass", "not known to be a physics parameter"),
    ],
)
def test_a_name_that_would_not_be_in_force_needs_a_function(name, parameter, message):
    with pytest.raises(ValueError, match=f"{message}.*Give a function"):
        fixed(envkit.load(name), parameter, 1)


PENDULUM = """<mujoco><worldbody>
<geom name="step" type="box" size=".2 .2 {step}" pos="{place} 0 0"/><geom size=".1" pos="3 0 0"/>
<body name="rod" pos=".3 0 1"><joint axis="0 1 0"/><joint type="slide"/>
<geom name="rod" type="capsule" size=".05 {length}" pos=".1 0 0" euler="0 60 0" mass="{mass}"/>
</body></worldbody></mujoco>"""


@pytest.mark.parametrize(
    ("parameter", "key", "value"),
    [
        ("geom.rod.size.1", "length", 0.7),
        ("body.rod.mass", "mass", 5),
        ("geom.step.size.2", "step", 0.6),
        ("geom.step.pos.0", "place", 0.6),
    ],
)
def test_a_field_that_is_set_equals_one_that_is_compiled(parameter, key, value):
    import mujoco

    def build(**changes):
        values = {"length": 0.3, "mass": 1, "step": 0.1, "place": 0, **changes}
        return mujoco.MjModel.from_xml_string(PENDULUM.format(**values))

    def after_a_fall(model):
        data = mujoco.MjData(model)
        data.qvel[0] = 1
        mujoco.mj_step(model, data, 300)
        return data.qpos

    source = fakes.CountingEnvironment()
    source.model = build()
    before = source.model.body_inertia.copy(), after_a_fall(source.model)
    fixed(source, parameter, value).reset()
    compiled = build(**{key: value})
    np.testing.assert_allclose(source.model.body_inertia, compiled.body_inertia, 1e-6)
    np.testing.assert_allclose(after_a_fall(source.model), after_a_fall(compiled), atol=1e-5)
    assert key == "mass" or not np.allclose(after_a_fall(compiled), before[1], atol=1e-2)


def test_a_reseed_repeats_a_run_whatever_masses_came_before():
    env = envkit.load("gym:Hopper-v5", max_episode_steps=2)
    env = wrappers.PhysicsParameterWrapper(env, "body.torso.mass", 1, 9)
    runs = [(env.reseed(0), env.reset(), rollout(env, 60))[1:] for _ in range(2)]
    assert_same(*runs)


@pytest.mark.parametrize(
    ("task", "parameters"),
    [
        ("Acrobot-v1", "LINK_LENGTH_1 LINK_MASS_1 LINK_MASS_2 LINK_COM_POS_1 LINK_COM_POS_2"),
        ("Acrobot-v1", "LINK_MOI dt torque_noise_max MAX_VEL_1 MAX_VEL_2"),
        ("CartPole-v1", "force_mag gravity length masscart masspole tau"),
        ("LunarLander-v3", "gravity"),
        ("MountainCar-v0", "force gravity max_speed"),
        ("MountainCarContinuous-v0", "power max_speed"),
        ("Pendulum-v1", "dt g l m max_speed max_torque"),
    ],
)
def test_each_of_gymnasiums_parameters_changes_the_dynamics(task, parameters):
    def last(parameter, value):
        env = fixed(envkit.load(f"gym:{task}", seed=0), parameter, value)
        return rollout(env, 4)[-1].observation

    for parameter in parameters.split():
        large = 0.06 if parameter == "max_speed" else 1
        assert not np.array_equal(last(parameter, 1e-4), last(parameter, large)), parameter


@pytest.mark.parametrize(
    ("task", "parameter", "limit"),
    [
        ("Pendulum-v1", "max_speed", 8),
        ("Pendulum-v1", "max_torque", 2),
        ("MountainCar-v0", "max_speed", 0.07),
        ("Acrobot-v1", "MAX_VEL_1", 4 * np.pi),
        ("Acrobot-v1", "MAX_VEL_2", 9 * np.pi),
    ],
)
def test_a_parameter_stays_within_the_specs(task, parameter, limit):
    env = envkit.load(f"gym:{task}")
    fixed(env, parameter, limit)
    with pytest.raises(ValueError, match=f"{parameter} must be at most"):
        wrappers.PhysicsParameterWrapper(env, parameter, 0, limit * 1.01)


def test_a_class_attribute_changes_one_environment():
    heavy = fixed(envkit.load("gym:Acrobot-v1", seed=0), "LINK_MASS_1", 3)
    after = rollout(heavy, 2)[-1].observation
    plain = envkit.load("gym:Acrobot-v1", seed=0)
    assert (heavy.unwrapped.LINK_MASS_1, plain.unwrapped.LINK_MASS_1) == (3, 1)
    assert not np.allclose(after, rollout(plain, 2)[-1].observation)


def test_the_carts_mass_changes_how_it_accelerates():
    env = fixed(envkit.load("gym:CartPole-v1"), "masscart", 9.9)
    env.reset()
    env.unwrapped.state = np.zeros(4)
    # From rest, 10 N for 0.02 s on 10 kg, less the pole's recoil: 3/4 of its 0.1 kg.
    assert env.step(1).observation[1] == pytest.approx(0.02 * 10 / (10 - 0.075))


def test_a_subclass_may_not_read_what_its_base_does():
    class Own(PendulumEnv):
        pass

    with pytest.raises(ValueError, match="physics parameter of Own. Give a function"):
        fixed(wrappers.GymWrapper(Own()), "g", 3)


def test_a_parameter_that_is_overwritten_is_named():
    env = fixed(envkit.load("gym:Pendulum-v1"), lambda env, g: setattr(env.unwrapped, "g", g), 5)
    with pytest.raises(envkit.UnsupportedError, match="reset overwrites 'g'"):
        fixed(env, "g", 3).reset()
    with pytest.raises(ValueError, match="sets 'g' too"):
        fixed(fixed(env, "g", 3), "g", 4)


def test_a_field_and_one_of_its_elements_are_not_both_set():
    env = fixed(envkit.load("control:cartpole:swingup"), "geom.floor.friction.0", 1)
    fixed(env, "geom.floor.friction.1", 1)
    with pytest.raises(ValueError, match="a layer inside sets"):
        fixed(env, "geom.floor.friction", 1)


def test_a_copy_has_its_own_parameter_function():
    calls = []

    def count(env, value):
        calls.append(value)
        env.unwrapped.g = len(calls)

    env = fixed(envkit.load("gym:Pendulum-v1"), count, 2)
    env.reset()
    twin = copy.deepcopy(env)
    twin.reset(), env.reset()
    assert (twin.unwrapped.g, env.unwrapped.g) == (2, 2)
    assert twin.get_info()["parameters"] == {"count": 2}


@pytest.mark.parametrize("task", ["lqr_2_1", "lqr_6_2"])
def test_a_reseed_draws_lqrs_springs_as_a_load_does(task):
    env = envkit.load(f"control:lqr:{task}", seed=1)
    env.reseed(5)
    assert_same(rollout(env, 5), rollout(envkit.load(f"control:lqr:{task}", seed=5), 5))


def test_an_error_after_the_physics_has_stepped_ends_the_episode():
    env = envkit.load("control:cartpole:swingup", time_limit=0.01)
    env.reset()
    env.task.get_termination = lambda physics: 1 / 0
    with pytest.raises(ZeroDivisionError):
        env.step([0])
    assert env._reset_next_step
