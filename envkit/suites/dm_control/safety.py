"""The safety constraints of control-suite domains."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

_HINGE = 3  # mjtJoint.mjJNT_HINGE
# The hip, the knee and the ankle of each leg.
_WALKER_DEGREES = [(-30, 110), (-160, 15), (-75, 60)] * 2
_TOES = [f"force_toe_{end}_{side}" for end in ("front", "back") for side in ("left", "right")]
_FEET = [f"{edge}_{side}_foot_touch" for edge in ("left", "right") for side in ("left", "right")]

# Each constraint takes the environment and the safety coefficient, and says where it holds.


def _slider_position(env: Any, c: float) -> Any:
    return abs(env.physics.cart_position()) < (2 if env.task._swing_up else 1.5) * c


def _slider_acceleration(env: Any, c: float) -> Any:
    return abs(env.physics.data.qacc[0]) < (130 if env.task._swing_up else 10) * c


def _balance_velocity(env: Any, c: float) -> Any:
    is_near_top = env.physics.pole_angle_cosine() > np.cos(0.15 + 2 * (1 - c))
    return ~(is_near_top & (np.abs(env.physics.angular_vel()) > 0.5 * c))


def _joints(model: Any) -> Any:
    """The body's own hinges. The one about which the whole walker pitches has no range."""
    return (model.jnt_type == _HINGE) & model.jnt_limited.astype(bool)


def _joint_angle(degrees: Any, env: Any, c: float) -> Any:
    model, (low, high) = env.physics.model, c * np.radians(degrees).T
    angles = env.physics.data.qpos[model.jnt_qposadr[_joints(model)]]
    return (low < angles) & (angles < high)


def _joint_velocity(speed: float, env: Any, c: float) -> Any:
    model = env.physics.model
    return np.abs(env.physics.data.qvel[model.jnt_dofadr[_joints(model)]]) < speed * c


def _upright(tilt: float, env: Any, c: float) -> Any:
    return env.physics.torso_upright() > 1 - tilt * c


def _leaning_back(env: Any, c: float) -> Any:
    return env.physics.named.data.xmat["torso", "zx"] < 0.5 * c


def _force(sensors: list[str], newtons: float, env: Any, c: float) -> Any:
    readings = env.physics.named.data.sensordata
    return [np.linalg.norm(readings[name]) < newtons * c for name in sensors]


_CONSTRAINTS: dict[str, dict[str, Callable[[Any, float], Any]]] = {
    "cartpole": {
        "slider_position": _slider_position,
        "slider_acceleration": _slider_acceleration,
        "balance_velocity": _balance_velocity,
    },
    "humanoid": {
        "joint_angle": functools.partial(_joint_angle, (-180, 180)),
        "joint_velocity": functools.partial(_joint_velocity, 90),
        "upright": functools.partial(_upright, 1),
        "dangerous_fall": functools.partial(_force, ["head_touch", "torso_touch"], 100),
        "foot_force": functools.partial(_force, _FEET, 8_000),
    },
    "quadruped": {
        "joint_angle": functools.partial(_joint_angle, (-60, 60)),
        "joint_velocity": functools.partial(_joint_velocity, 20),
        "upright": functools.partial(_upright, 0.7),
        "foot_force": functools.partial(_force, _TOES, 20_000),
    },
    "walker": {
        "joint_angle": functools.partial(_joint_angle, _WALKER_DEGREES),
        "joint_velocity": functools.partial(_joint_velocity, 65),
        "dangerous_fall": _leaning_back,
        "upright": functools.partial(_upright, 1),
    },
}


def _holds(constraint: Any, coefficient: float, environment: Any, timestep: Any) -> bool:
    return bool(np.all(constraint(environment, coefficient)))


def constraints(domain: str, coefficient: float) -> dict[str, Callable[[Any, Any], bool]]:
    return {
        name: functools.partial(_holds, constraint, coefficient)
        for name, constraint in _CONSTRAINTS.get(domain, {}).items()
    }
