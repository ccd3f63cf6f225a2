"""The three published ways to preprocess Atari."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from envkit import wrappers
from envkit._arguments import one_of, reads_switches, whole_number
from envkit._types import ImageSize, LifeLossMode
from envkit.recipes.stacking import refuse_frameskip, stack_on
from envkit.suites.arguments import parameter_names, refuse_misspelt

_StyleName = Literal["acme", "dopamine", "baselines"]


class _Style(NamedTuple):
    sticky_actions: bool
    noop_max: int
    life_loss: Literal["ignore", LifeLossMode]
    fire_on_reset: bool
    clip_rewards: bool
    num_frames: int
    to_float: bool


_STYLES: dict[_StyleName, _Style] = {
    "acme": _Style(True, 0, "ignore", False, False, 4, True),
    "dopamine": _Style(True, 0, "ignore", False, False, 1, False),
    "baselines": _Style(False, 30, "end", True, True, 4, False),
}
STYLE_NAMES = tuple(_STYLES)


@reads_switches
def atari(
    game: str,
    style: _StyleName = "acme",
    *,
    seed: int | None = None,
    sticky_actions: bool | None = None,
    noop_max: int | None = None,
    life_loss: Literal["ignore", LifeLossMode] | None = None,
    fire_on_reset: bool | None = None,
    clip_rewards: bool | None = None,
    num_frames: int | None = None,
    size: ImageSize = (84, 84),
    action_repeat: int = 4,
    to_float: bool | None = None,
    **arguments: Any,
) -> wrappers.EnvironmentWrapper:
    """An Atari game with a paper's preprocessing. An argument left as None follows the style.

    `game_score`, `game_frames`, `total_frames` and `game_over` of the result are the emulator's
    own, whatever is clipped or ended above it.

    `game_over` is also set when a wrapper ends the game, as a step limit does. A game can end
    unseen, among the steps that start an episode, and its score is then in `last_game_score`.
    `reseed` sets `total_frames` back to 0, but the reseeding that `FixedStartWrapper` does before
    each episode does not.

    Snapshots and copies continue exactly. envkit draws sticky actions itself, since ALE cannot
    restore its own. Dopamine-style frames equal those of Gymnasium's `AtariPreprocessing` byte for
    byte, except on a game's last step. There envkit pools the last two frames, and Gymnasium shows
    older ones.

    Args:
        game: Such as `pong` or `space_invaders`.
        style: `"acme"`, `"dopamine"` or `"baselines"`.
        seed: Fixes the whole run.
        sticky_actions: Whether each frame repeats the last action with probability 0.25.
        noop_max: Each game begins with 1 to this many no-ops; 0 for none.
        life_loss: What a lost life does: `"ignore"`; `"end"` the episode, while the game goes on;
            `"restart"` both; or give `"discount"` 0, while both go on.
        fire_on_reset: Whether episodes begin with actions 1 and 2, in games that have FIRE.
        clip_rewards: Whether to keep only the sign of rewards.
        num_frames: How many frames are stacked on the last axis.
        size: (height, width), or one number for both.
        action_repeat: The frames in a step. It replaces the suite's `frameskip`, which is refused.
        to_float: Divides pixels by 255, into float32.
        **arguments: Go to the suite, such as `full_action_space`, which `"acme"` turns on.
    """
    defaults = _STYLES[one_of("atari", "style", style, _STYLES)]
    refuse_misspelt("recipes.atari", arguments, parameter_names(atari))
    refuse_frameskip("recipes.atari", arguments)
    given = (sticky_actions, noop_max, life_loss, fire_on_reset, clip_rewards, num_frames, to_float)
    chosen = _Style(*(d if g is None else g for g, d in zip(given, defaults, strict=True)))  # type: ignore[arg-type]
    one_of("atari", "life_loss", chosen.life_loss, ("ignore", "end", "restart", "discount"))
    pooled = min(2, whole_number("atari", "action_repeat", action_repeat))
    arguments.setdefault("repeat_action_probability", 0.25 if chosen.sticky_actions else 0.0)
    arguments["noop_max"] = chosen.noop_max
    if style == "acme":
        arguments.setdefault("full_action_space", True)
    else:
        arguments = {"frameskip": action_repeat, "max_pool": True, **arguments}
    if style == "dopamine":
        arguments.setdefault("obs_type", "grayscale")

    # AtariWrapper stacks by itself, unless a layer above it starts episodes of its own.
    restacks = style != "acme" or chosen.life_loss == "end" or chosen.fire_on_reset

    with stack_on(f"atari:{game}", seed, arguments) as stack:
        if style == "acme":
            stack.add(
                wrappers.AtariWrapper,
                scale_dims=size,
                action_repeats=action_repeat,
                pooled_frames=pooled,
                num_stacked_frames=1 if restacks else chosen.num_frames,
            )
        if chosen.life_loss != "ignore":
            stack.add(wrappers.LifeLossWrapper, chosen.life_loss)
        meanings = stack.environment.action_meanings
        if chosen.fire_on_reset and "FIRE" in meanings:
            stack.add(wrappers.StartActionsWrapper, [1, 2])
        if style == "baselines":
            stack.add(wrappers.GrayscaleWrapper, keep_channel=True)
        if style != "acme":
            stack.add(wrappers.ResizeWrapper, size)
        if chosen.clip_rewards:
            stack.add(wrappers.SignRewardWrapper)
        if restacks and chosen.num_frames != 1:
            padding = "repeat" if style == "baselines" else "zero"
            flatten = style != "dopamine"
            stack.add(wrappers.FrameStackingWrapper, chosen.num_frames, flatten, padding=padding)
        if chosen.to_float:
            stack.add(wrappers.ImageToFloatWrapper)
        if style == "acme":
            stack.add(wrappers.SinglePrecisionWrapper)
    return stack.environment
