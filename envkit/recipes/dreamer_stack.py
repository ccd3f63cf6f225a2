"""The environments of the Dreamer agents, under Dreamer's names, such as `dmc_cup_catch`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from dm_env.specs import Array, DiscreteArray

from envkit import wrappers
from envkit._arguments import one_of, reads_switches, real_number, suggestion, whole_number
from envkit._types import ImageSize, Precision
from envkit.core.stack import can_render
from envkit.errors import SpecError
from envkit.recipes.stacking import Stack, refuse_frameskip, stack_on
from envkit.specs.bounds import is_numeric
from envkit.specs.structure import Structure, path_name
from envkit.suites.arguments import parameter_names, refuse_misspelt
from envkit.suites.registry import list_suites, list_tasks
from envkit.suites.suite import unknown_task
from envkit.transforms.images import image_size, looks_like_image


@reads_switches
def dreamer(
    name: str,
    *,
    seed: int | None = None,
    size: ImageSize = (64, 64),
    action_repeat: int | None = None,
    time_limit: float | None = None,
    state_only: bool = False,
    precision: Precision = 32,
    camera_id: int | str | None = None,
    randomize: Mapping[Any, Sequence[float]] | None = None,
    start: Literal["random", "fixed"] = "random",
    action_key: str | None = None,
    noop_max: int = 30,
    end_on_life_loss: bool = False,
    **arguments: Any,
) -> wrappers.EnvironmentWrapper:
    """A task as Dreamer sees it: a dict with the state, a uint8 `image` and the last `reward`.

    Continuous actions are in [-1, 1], and discrete ones are one-hot.

    A state that is not a dict goes under `state`. Strings and empty leaves are left out.

    A task may have a key `image` of its own, as MiniGrid does. If the task renders, its own moves
    to `state_image`. If it does not, its own stays `image`, resized to `size`, and must be uint8
    with 1 or 3 channels last. Pass `render_mode=None` to a `gym_` task to choose that.

    >>> sorted(dreamer("gym_Pendulum-v1", state_only=True).observation_spec())
    ['reward', 'state']

    Args:
        name: `dmc_DOMAIN_TASK`, `dmc_manip_TASK`, `dmc_locom_TASK`, `atari_GAME`, `gym_ID`, or
            `SUITE_TASK` for a registered suite.
        seed: Fixes the whole run.
        size: The image's (height, width), or one number for both.
        action_repeat: By default 2, and 4 for Atari.
        time_limit: In frames, before the repeat. By default 1000, and 108,000 for Atari. The
            task's own limit still holds.
        state_only: Leaves out the image, and renders nothing. Atari gives its RAM.
        precision: 16, 32 or 64 bits, for observations and rewards. Actions have 32 or 64.
        camera_id: A dm_control camera.
        randomize: Maps physics parameters, named as for `PhysicsParameterWrapper`, to ranges
            from which each episode draws.
        start: `"random"`, or `"fixed"` for the same start in every episode.
        action_key: The one key of a dict action that the agent controls.
        noop_max: Atari games begin with 1 to this many no-ops.
        end_on_life_loss: Whether an Atari game ends with its first life.
        **arguments: Go to the suite.
    """
    refuse_misspelt("recipes.dreamer", arguments, parameter_names(dreamer))
    one_of("dreamer", "precision", precision, (16, 32, 64))
    one_of("dreamer", "start", start, ("random", "fixed"))
    ranges = _ranges({} if randomize is None else randomize)
    source = suite_name(name, state_only)
    is_atari = source.startswith("atari:")
    default_repeat, default_limit = (4, 108_000) if is_atari else (2, 1000)
    repeat = default_repeat if action_repeat is None else action_repeat
    repeat = whole_number("dreamer", "action_repeat", repeat)
    limit = default_limit if time_limit is None else time_limit
    limit = real_number("dreamer", "time_limit", limit, 1, finite=False)
    if is_atari:
        arguments.setdefault("obs_type", "ram" if state_only else "rgb")
        refuse_frameskip("recipes.dreamer", arguments)
        arguments.setdefault("max_pool", not state_only)
        if limit > default_limit:  # The emulator's own limit would come first.
            arguments.setdefault("max_num_frames_per_episode", None)
        arguments.update(frameskip=repeat, noop_max=noop_max)
    elif state_only and source.startswith(("locomotion:", "manipulation:")):
        arguments.setdefault("cameras", False)

    with stack_on(source, seed, arguments) as stack:
        if start == "fixed":
            stack.add(wrappers.FixedStartWrapper, seed=seed)
        for parameter, span in ranges.items():
            stack.add(wrappers.PhysicsParameterWrapper, parameter, *span, seed=seed)
        if end_on_life_loss:
            stack.add(wrappers.LifeLossWrapper, "restart")
        if not is_atari:
            stack.add(wrappers.ActionRepeatWrapper, repeat)
        _add_actions(stack, action_key)
        stack.add(wrappers.StepLimitWrapper, limit / repeat)
        _add_observations(stack, None if state_only else size, camera_id)
        if precision < 64:
            stack.add(wrappers.SinglePrecisionWrapper)
        if precision == 16:
            halves = {"float32": "float16", "int32": "int16"}
            stack.add(wrappers.CastWrapper, halves, ["observation", "reward", "discount"])
    return stack.environment


def _ranges(randomize: Any) -> dict[str, Sequence[float]]:
    if not isinstance(randomize, Mapping):
        raise ValueError(
            f"dreamer: randomize must map parameters to (minimum, maximum), got {randomize!r}."
        )
    ranges = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in randomize.items()}
    for parameter, span in ranges.items():
        if not isinstance(span, Sequence) or len(span) != 2:
            raise ValueError(f"dreamer: {parameter} needs (minimum, maximum), got {span!r}.")
    return ranges


def _add_actions(stack: Stack, key: str | None) -> None:
    if key is not None:
        stack.add(wrappers.SelectActionWrapper, key)
    stack.add(wrappers.CanonicalSpecWrapper)
    leaves = Structure(stack.environment.action_spec()).leaves
    if any(isinstance(leaf, DiscreteArray) for leaf in leaves):
        stack.add(wrappers.OneHotActionWrapper)


def _has_only_its_own(environment: Any, image: Any) -> bool:
    """Whether the task draws nothing, and `image` is a picture as Dreamer takes them."""
    if can_render(environment) or hasattr(environment, "physics") or not isinstance(image, Array):
        return False
    if image.dtype != np.uint8 or image.shape[2:] not in ((1,), (3,)):
        raise SpecError(
            f"is {image.dtype} of shape {image.shape}, and the task renders no frames",
            "Give uint8 of shape (height, width, 3 or 1), or pass state_only=True.",
            ["image"],
        ).within("dreamer", "observation")
    return True


def _add_observations(stack: Stack, size: ImageSize | None, camera_id: int | str | None) -> None:
    spec = stack.environment.observation_spec()
    structure = Structure(spec)
    # Dreamer has no use for text, or for the empty leaves of locomotion.
    kept = [path for path, leaf in structure.items() if is_numeric(leaf) and math.prod(leaf.shape)]
    if not structure.is_leaf and kept != structure.paths:
        stack.add(wrappers.FilterObservationWrapper, list(map(path_name, kept)))
        spec = stack.environment.observation_spec()
    has_image = isinstance(spec, Mapping) and "image" in spec and size is not None
    is_own = has_image and _has_only_its_own(stack.environment, spec["image"])
    if has_image and not is_own:
        stack.add(wrappers.RenameObservationWrapper, {"image": "state_image"})
    is_screen = structure.is_leaf and looks_like_image(spec) and size is not None
    if is_own and camera_id is not None:
        raise ValueError("dreamer: this task's image is its own, and has no camera_id to choose.")
    if is_own:
        if spec["image"].shape[:2] != image_size("dreamer", "size", size):
            stack.add(wrappers.ResizeWrapper, size, keys=["image"])
    elif is_screen:
        stack.add(wrappers.ResizeWrapper, size)
    elif size is not None:
        stack.add(wrappers.PixelObservationWrapper, size, "image", camera_id=camera_id)
    stack.add(wrappers.RewardObservationWrapper)
    if not isinstance(spec, Mapping):
        names = {"observation": "image" if is_screen else "state"}
        stack.add(wrappers.RenameObservationWrapper, names)


def suite_name(name: str, state_only: bool) -> str:
    suite, _, task = str(name).partition("_")
    if suite == "dmc":
        return _dmc(task, state_only)
    if suite not in list_suites() or not task:
        raise ValueError(
            f"dreamer: expected a name such as 'dmc_walker_walk', 'atari_pong' or "
            f"'gym_Pendulum-v1', got {name!r}. {suggestion(suite, ['dmc', *list_suites()])}"
        )
    return plain_name(name)


def plain_name(name: str) -> str:
    """`SUITE_TASK` as `SUITE:TASK`."""
    return str(name).replace("_", ":", 1)


def _dmc(task: str, state_only: bool) -> str:
    family, _, rest = task.partition("_")
    if family == "locom":
        return f"locomotion:{rest}"
    if family == "manip":
        is_whole = rest.endswith(("_features", "_vision"))
        return f"manipulation:{rest}" + (
            "" if is_whole else "_features" if state_only else "_vision"
        )
    # Matched whole, since domains and tasks both hold underscores.
    known = {item.replace(":", "_"): item for item in list_tasks("control")}
    known["cup_catch"] = "ball_in_cup:catch"
    if task not in known:
        raise unknown_task("dmc", task, known)
    return f"control:{known[task]}"
