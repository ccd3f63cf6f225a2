import copy

import gymnasium
import numpy as np
import pytest

import envkit
from envkit import wrappers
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
    hopper = fixed(envkit.load("gym:Hopper-v5"), "geom.floor.friction.0", 0.3)
    hopper.reset()
    np.testing.assert_allclose(hopper.unwrapped.model.geom("floor").friction, [0.3, 0.005, 0.0001])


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


def test_a_field_that_mujoco_derives_is_refused():
    with pytest.raises(ValueError, match="MuJoCo derives this field"):
        fixed(envkit.load("control:cartpole:swingup"), "body.cart.subtreemass", 9).reset()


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


class Spring(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, mass=1.0):
        self.mass, self.stiffness, self.wind = mass, 2.0, 0.0
        self.period = mass / self.stiffness

    def reset(self, *, seed=None, options=None):
        self.wind = 0.0
        return 0, {}

    def step(self, action):
        return 0, self.period + self.stiffness + self.wind, False, False, {}


def test_an_attribute_that_would_not_be_in_force_is_named():
    env = wrappers.GymWrapper(Spring())
    with pytest.warns(UserWarning, match="use 'mass' only while it is built"):
        fixed(env, "mass", 3)
    with pytest.warns(UserWarning, match="derived from 'stiffness'"):
        fixed(env, "stiffness", 3)
    with pytest.raises(envkit.UnsupportedError, match="reset overwrites 'wind'"):
        fixed(env, "wind", 3).reset()
    with pytest.raises(ValueError, match="sets 'wind' too"):
        fixed(fixed(env, "wind", 3), "wind", 4)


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
    assert not env._running
