"""The physics parameters of Gymnasium's own tasks, and of any source with a MuJoCo model."""

from __future__ import annotations

from typing import Any

import numpy as np

from envkit._arguments import suggestion
from envkit._extras import loaded_class
from envkit.bridges import mujoco_parameters
from envkit.bridges.mujoco_parameters import FUNCTION_FORM

# The attributes that each task reads as it runs. A subclass may not, so only the class counts.
_TASKS = {
    "box2d.lunar_lander:LunarLander": "gravity",
    "classic_control.acrobot:AcrobotEnv": (
        "LINK_LENGTH_1 LINK_MASS_1 LINK_MASS_2 LINK_COM_POS_1 LINK_COM_POS_2 LINK_MOI dt "
        "torque_noise_max MAX_VEL_1 MAX_VEL_2"
    ),
    "classic_control.cartpole:CartPoleEnv": "force_mag gravity length masscart masspole tau",
    "classic_control.continuous_mountain_car:Continuous_MountainCarEnv": "power max_speed",
    "classic_control.mountain_car:MountainCarEnv": "force gravity max_speed",
    "classic_control.pendulum:PendulumEnv": "dt g l m max_speed max_torque",
}
# The attributes that a task has made a space from, and the element of the space that each bounds.
_BOUNDS = {
    "MAX_VEL_1": ("observation_space", -2),
    "MAX_VEL_2": ("observation_space", -1),
    "max_speed": ("observation_space", -1),
    "max_torque": ("action_space", 0),
}


def _has_model(source: Any) -> bool:
    return isinstance(getattr(source, "model", None), loaded_class("mujoco", "MjModel"))


def _attributes(source: Any) -> list[str]:
    for task, names in _TASKS.items():
        if type(source) is loaded_class(*f"gymnasium.envs.{task}".split(":")):
            return names.split()
    return []


def check_source_parameter(source: Any, name: str, minimum: float, maximum: float) -> None:
    """Refuses a parameter that is not known to be in force at every value of the range."""
    if _has_model(source) and "." in name:
        return mujoco_parameters.check_model_parameter(source.model, name, minimum)
    if name not in (known := _attributes(source)):
        offer = f"{suggestion(name, known)} " if known else ""
        raise ValueError(
            f"{name!r} is not known to be a physics parameter of {type(source).__name__}. "
            f"{offer}{FUNCTION_FORM}"
        )
    if name in _BOUNDS:
        space, index = _BOUNDS[name]
        if np.float32(maximum) > (limit := getattr(source, space).high[index]):
            raise ValueError(f"{name} must be at most {limit!s}, as its spec says, got {maximum}.")


def set_source_parameter(source: Any, name: str, value: float) -> None:
    """Sets a parameter whose name has been checked."""
    if _has_model(source):
        return mujoco_parameters.set_model_parameter(source.model, name, value)
    setattr(source, name, value)
    if name in ("length", "masscart", "masspole"):  # CartPole derives two numbers from these.
        source.total_mass = source.masspole + source.masscart
        source.polemass_length = source.masspole * source.length


def source_has(source: Any, name: str, value: float) -> bool:
    """Whether what `set_source_parameter` set is still there."""
    if _has_model(source):
        return mujoco_parameters.model_has(source.model, name, value)
    return getattr(source, name) == value
