"""The preprocessing of console games in baselines."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from envkit import wrappers
from envkit._arguments import reads_switches
from envkit._types import ImageSize
from envkit.recipes.stacking import stack_on
from envkit.suites.arguments import parameter_names, refuse_misspelt


@reads_switches
def retro(
    game: str = "Airstriker-Genesis-v0",
    *,
    seed: int | None = None,
    combinations: str | Iterable[Any] | None = None,
    action_repeat: int = 4,
    stick_probability: float = 0.25,
    step_limit: int | None = 4500,
    size: ImageSize = (84, 84),
    allow_backtracking: bool = False,
    reward_scale: float | None = None,
    num_frames: int = 4,
    to_float: bool = True,
    **arguments: Any,
) -> wrappers.EnvironmentWrapper:
    """A stable-retro game with stochastic frame skip, a step limit and stacked grey frames.

    To build a stack of your own, these are the equivalents of the wrappers in OpenAI's baselines:

    - Stochastic frame skip: `ActionRepeatWrapper(StickyActionWrapper(env, 0.25, period=4), 4)`
    - Partial frame stack: `PartialFrameStackingWrapper(env, 4, channel=1)`
    - Downsample: `DownsampleWrapper(env, 2)`
    - Grey: `GrayscaleWrapper(env, keep_channel=True)`
    - Reward scale: `ScaleRewardWrapper(env, 0.01)`
    - Movie of every k-th episode: `RetroMovieWrapper(env, directory, record_every=k)`
    - Append timeout: `TimeoutObservationWrapper(env)`
    - Random actions first: `RandomStartsWrapper(env, max_random_steps)`
    - Allow backtracking: `AllowBacktrackingWrapper(env)`
    - Buttons as discrete actions: `ButtonActionWrapper(env, ["LEFT", "DOWN+B"])`, or `"sonic"`

    Args:
        game: By default, the free game that comes with stable-retro.
        seed: Fixes the whole run.
        combinations: Makes the action discrete, as in `ButtonActionWrapper`.
        action_repeat: The frames in a step.
        stick_probability: That a step's first frame keeps the previous action.
        step_limit: Truncates episodes.
        size: (height, width), or one number for both.
        allow_backtracking: Pays only for raising the episode's best total.
        reward_scale: Multiplies rewards. By default, only their sign is kept.
        num_frames: How many frames are stacked on the last axis.
        to_float: Divides pixels by 255, into float32.
        **arguments: Go to the suite, such as `state`.
    """
    refuse_misspelt("recipes.retro", arguments, parameter_names(retro))
    with stack_on(f"retro:{game}", seed, arguments) as stack:
        if combinations is not None:
            stack.add(wrappers.ButtonActionWrapper, combinations)
        stack.add(wrappers.StickyActionWrapper, stick_probability, action_repeat, seed=seed)
        stack.add(wrappers.ActionRepeatWrapper, action_repeat)
        stack.add(wrappers.StepLimitWrapper, step_limit)
        stack.add(wrappers.GrayscaleWrapper, keep_channel=True)
        stack.add(wrappers.ResizeWrapper, size)
        if allow_backtracking:
            stack.add(wrappers.AllowBacktrackingWrapper)
        if reward_scale is None:
            stack.add(wrappers.SignRewardWrapper)
        else:
            stack.add(wrappers.ScaleRewardWrapper, reward_scale)
        stack.add(wrappers.FrameStackingWrapper, num_frames, flatten=True, padding="repeat")
        if to_float:
            stack.add(wrappers.ImageToFloatWrapper)
    return stack.environment
