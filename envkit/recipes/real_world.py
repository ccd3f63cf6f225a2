"""The combined challenges of the real-world reinforcement learning suite."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from envkit import wrappers
from envkit._arguments import one_of, reads_switches
from envkit._types import Schedule
from envkit.recipes.stacking import stack_on
from envkit.suites.arguments import parameter_names, refuse_misspelt


class _Challenges(NamedTuple):
    action_delay: int
    observation_delay: int
    reward_delay: int
    noise: float
    outage_probability: float
    outage_steps: int
    action_repetition: int
    dummy_dimensions: int


_PRESETS = {
    "easy": _Challenges(3, 3, 10, 0.1, 0.01, 1, 1, 10),
    "medium": _Challenges(6, 6, 20, 0.3, 0.05, 5, 2, 20),
    "hard": _Challenges(9, 9, 40, 1.0, 0.1, 10, 3, 50),
}
# Each domain's parameter. Under each preset: its range, and the deviation of a schedule's changes.
_PARAMETERS = {
    "cartpole": ("pole_length", [(0.9, 1.1, 0.02), (0.7, 1.7, 0.1), (0.5, 2.3, 0.15)]),
    "humanoid": ("contact_friction", [(0.6, 0.8, 0.02), (0.5, 0.9, 0.04), (0.4, 1.0, 0.06)]),
    "quadruped": ("shin_length", [(0.25, 0.3, 0.005), (0.25, 0.8, 0.05), (0.25, 1.4, 0.1)]),
    "walker": ("thigh_length", [(0.225, 0.25, 0.002), (0.225, 0.4, 0.015), (0.225, 0.55, 0.04)]),
}


@reads_switches
def realworld(
    domain: Literal["cartpole", "humanoid", "quadruped", "walker"],
    task: str,
    difficulty: Literal["easy", "medium", "hard"] = "easy",
    *,
    seed: int | None = None,
    schedule: Schedule | None = "uniform",
    safety_coeff: float | None = None,
    multi_objective: bool = False,
    **arguments: Any,
) -> wrappers.EnvironmentWrapper:
    """A control-suite task with delays, noise, failing sensors and a changing physics parameter.

    docs/recipes.md has the presets. As in the original suite, the quadruped starts upright with a
    random heading, and a schedule moves the parameter by a deviation that depends on the preset.

    These things differ from the original on purpose:

    - The dummy dimensions are one vector, `dummy`, and not `dummy-0`, `dummy-1` and so on.
    - Delayed rewards are 0 until the first arrives, and LAST pays the rest. The original pads with
      the first one, and loses the last.
    - Delay buffers are emptied at each start, and not kept across episodes.
    - A walker with longer thighs is lifted, and does not start inside the floor.
    - The walker's `joint_angle` holds if all joints are in range, and not if any is.
    - `quadruped:run` has the speed limit of `walk`, 20 rad/s, and not 0.4.

    These are the constraints, in their vector's order, and when each holds. c is `safety_coeff`,
    from 0 to 1. For the cartpole:

    - `slider_position`: the cart is within 1.5c m of the middle, or 2c m in a swing-up task.
    - `slider_acceleration`: it accelerates by under 10c m/s², or 130c m/s² in a swing-up task.
    - `balance_velocity`: a pole within 0.15 + 2(1 - c) rad of upright turns by at most 0.5c rad/s.

    For the walker:

    - `joint_angle`: hips are within c times -30° to 110°, knees -160° to 15°, and ankles -75° to
      60°.
    - `joint_velocity`: every joint turns by under 65c rad/s.
    - `dangerous_fall`: the sine of the torso's backward lean is under 0.5c.
    - `upright`: the cosine of the torso's tilt is above 1 - c.

    For the quadruped:

    - `joint_angle`: every hinge is within 60c°.
    - `joint_velocity`: every hinge turns by under 20c rad/s.
    - `upright`: the cosine of the torso's tilt is above 1 - 0.7c.
    - `foot_force`: the force on each toe is under 20,000c N.

    For the humanoid:

    - `joint_angle`: every joint is within 180c°.
    - `joint_velocity`: every joint turns by under 90c rad/s.
    - `upright`: the cosine of the torso's tilt is above 1 - c.
    - `dangerous_fall`: the touch sensors of the head and the torso read under 100c N.
    - `foot_force`: each of the feet's four touch sensors reads under 8,000c N.

    Args:
        domain: `cartpole`, `walker`, `quadruped` or `humanoid`.
        task: One of the domain's, such as `swingup`, with or without `realworld_` before it.
        difficulty: `"easy"`, `"medium"` or `"hard"`.
        seed: Fixes the whole run.
        schedule: How the parameter changes, as in `PhysicsParameterWrapper`; None for not at all.
        safety_coeff: Shows the agent the safety constraints, with their limits scaled by this.
            With None they are only in the info, at their full limits.
        multi_objective: Makes the reward a vector: the task's, and the share of constraints held.
        **arguments: `action_delay`, `observation_delay`, `reward_delay`, `noise`,
            `outage_probability`, `outage_steps`, `action_repetition` and `dummy_dimensions`
            replace the preset's. Others go to the suite.
    """
    parameter, ranges = _PARAMETERS[one_of("realworld", "domain", domain, _PARAMETERS)]
    preset = _PRESETS[one_of("realworld", "difficulty", difficulty, _PRESETS)]
    low, high, std = ranges[list(_PRESETS).index(difficulty)]
    level = preset._replace(**{k: arguments.pop(k) for k in preset._fields if k in arguments})
    refuse_misspelt("recipes.realworld", arguments, [*parameter_names(realworld), *preset._fields])
    outage = level.outage_probability, level.outage_steps
    if domain == "quadruped":
        arguments.setdefault("upright_start", True)

    with stack_on(f"control:{domain}:{task.removeprefix('realworld_')}", seed, arguments) as stack:
        if schedule is not None:
            stack.add(
                wrappers.PhysicsParameterWrapper, parameter, low, high, schedule, std=std, seed=seed
            )
        # An action meets these from the last to the first.
        stack.add(wrappers.ActionHoldWrapper, level.action_repetition, seed=seed)
        stack.add(wrappers.ActionNoiseWrapper, level.noise, seed=seed)
        stack.add(wrappers.ActionDelayWrapper, level.action_delay)

        stack.add(wrappers.ObservationNoiseWrapper, level.noise, seed=seed)
        stack.add(wrappers.DroppedObservationWrapper, *outage, seed=seed)
        stack.add(wrappers.StuckObservationWrapper, *outage, seed=seed)
        sensors = list(stack.environment.observation_spec())
        coefficient = 1.0 if safety_coeff is None else safety_coeff
        stack.add(wrappers.SafetyConstraintsWrapper, safety_coeff=coefficient)
        if safety_coeff is None:
            stack.add(wrappers.FilterObservationWrapper, sensors)
        stack.add(wrappers.ObservationDelayWrapper, level.observation_delay)
        if level.dummy_dimensions:
            stack.add(wrappers.DummyObservationWrapper, level.dummy_dimensions, seed=seed)

        if multi_objective:
            stack.add(wrappers.MultiObjectiveRewardWrapper)
        stack.add(wrappers.RewardDelayWrapper, level.reward_delay)
    return stack.environment
