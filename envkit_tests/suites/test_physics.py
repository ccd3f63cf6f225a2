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
        assert observation["constraints"][0] == (observation["position"][0] <= 0.75)
    assert env.violations[0] > 0
