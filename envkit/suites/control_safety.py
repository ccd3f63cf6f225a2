"""The safety constraints of control-suite domains. The limits are envkit's own."""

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


def _joint_angle(physics: Any) -> Any:
    """Each limited hinge's distance from the middle of its range, as a share of half of it."""
    model = physics.model
    chosen = (model.jnt_type == _HINGE) & model.jnt_limited.astype(bool)
    low, high = model.jnt_range[chosen].T
    return np.abs(2 * physics.data.qpos[model.jnt_qposadr[chosen]] - low - high) / (high - low)


def _joint_velocity(physics: Any) -> Any:
    return np.abs(physics.data.qvel[physics.model.jnt_dofadr[physics.model.jnt_type == _HINGE]])


def _tilt(physics: Any) -> Any:
    """0 for an upright torso, and 1 for a level one."""
    return 1 - physics.torso_upright()


def _legged(speed: float) -> dict[str, tuple[Callable[[Any], Any], float]]:
    return {
        "joint_angle": (_joint_angle, 1.0),
        "joint_velocity": (_joint_velocity, speed),
        "upright": (_tilt, 1.0),
    }


_LIMITS: dict[str, dict[str, tuple[Callable[[Any], Any], float]]] = {
    "cartpole": {
        "slider_position": (_slider_position, 1.5),
        "slider_acceleration": (_slider_acceleration, 130.0),
        "balance_velocity": (_balance_velocity, 0.5),
    },
    "humanoid": _legged(90.0),
    "quadruped": _legged(15.0),
    "walker": _legged(65.0),
}


def _holds(measure: Callable[[Any], Any], limit: float, environment: Any, timestep: Any) -> bool:
    return bool(np.all(measure(environment.physics) <= limit))


def constraints(domain: str, coefficient: float) -> dict[str, Callable[[Any, Any], bool]]:
    return {
        name: functools.partial(_holds, measure, limit * coefficient)
        for name, (measure, limit) in _LIMITS.get(domain, {}).items()
    }
