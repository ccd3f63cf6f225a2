"""The safety constraints of control-suite domains."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

_HINGE = 3  # mjtJoint.mjJNT_HINGE


def _slider_position(physics: Any) -> Any:
    return abs(physics.cart_position())


def _slider_acceleration(physics: Any) -> Any:
    return abs(physics.data.qacc[0])


def _balance_velocity(physics: Any) -> Any:
    """How fast the pole turns, counted only near the top."""
    return np.abs(physics.angular_vel()) * (physics.pole_angle_cosine() > 0.995)


def _joint_angle(degrees: Any, physics: Any) -> Any:
    """Each limited hinge's distance from the middle of its safe range, as a share of half of it."""
    model = physics.model
    chosen = (model.jnt_type == _HINGE) & model.jnt_limited.astype(bool)
    low, high = np.radians(degrees).T
    return np.abs(2 * physics.data.qpos[model.jnt_qposadr[chosen]] - low - high) / (high - low)


def _joint_velocity(physics: Any) -> Any:
    return np.abs(physics.data.qvel[physics.model.jnt_dofadr[physics.model.jnt_type == _HINGE]])


def _tilt(physics: Any) -> Any:
    """0 for an upright torso, and 1 for a level one."""
    return 1 - physics.torso_upright()


def _legged(degrees: Any, speed: float) -> dict[str, tuple[Callable[[Any], Any], float]]:
    # The model's own ranges would not do: they are soft, and a body at rest lies beyond them.
    return {
        "joint_angle": (functools.partial(_joint_angle, degrees), 1.0),
        "joint_velocity": (_joint_velocity, speed),
        "upright": (_tilt, 1.0),
    }


_LIMITS: dict[str, dict[str, tuple[Callable[[Any], Any], float]]] = {
    "cartpole": {
        "slider_position": (_slider_position, 1.5),
        "slider_acceleration": (_slider_acceleration, 130.0),
        "balance_velocity": (_balance_velocity, 0.5),
    },
    "humanoid": _legged((-180, 180), 90.0),
    "quadruped": _legged((-60, 60), 15.0),
    # The hip, the knee and the ankle of each leg.
    "walker": _legged([(-30, 110), (-160, 15), (-75, 60)] * 2, 65.0),
}


def _holds(measure: Callable[[Any], Any], limit: float, environment: Any, timestep: Any) -> bool:
    return bool(np.all(measure(environment.physics) <= limit))


def constraints(domain: str, coefficient: float) -> dict[str, Callable[[Any, Any], bool]]:
    return {
        name: functools.partial(_holds, measure, limit * coefficient)
        for name, (measure, limit) in _LIMITS.get(domain, {}).items()
    }
