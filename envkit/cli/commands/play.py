"""Plays an environment from the keyboard, or beside a model of it."""

from __future__ import annotations

from typing import Any

from absl import flags

import envkit
from envkit import models
from envkit.cli import own_factory, target
from envkit.core.returns import return_text

USAGE = target.USAGE


def define(values: flags.FlagValues) -> None:
    target.define(values)
    own: dict[str, Any] = {"flag_values": values}
    flags.DEFINE_list("keys", None, "Each key's action number, as in a=0,d=1,w+d=2.", **own)
    flags.DEFINE_integer("noop_action", None, "The action to take while no key is down.", 0, **own)
    flags.DEFINE_float("zoom", None, "Enlarges the picture: by 4, or as suits the screen.", **own)
    flags.DEFINE_float("frame_rate", 20, "Steps a second.", **own)
    flags.DEFINE_bool("wait", False, "Takes one step for each key press.", **own)
    flags.DEFINE_bool("observations", False, "Shows what an agent sees.", **own)
    flags.DEFINE_string("record", None, "A folder for the episodes.", **own)
    flags.DEFINE_integer("episodes", None, "Stops after this many episodes.", 1, **own)
    flags.DEFINE_bool("dry_run", False, "Plays 5 short random episodes, with no window.", **own)
    flags.DEFINE_string("model", None, "A model to show alongside, as MODULE:FUNCTION.", **own)
    flags.DEFINE_integer("num_frames", 4, "How many observations the model sees.", 1, **own)
    flags.DEFINE_bool("clip", False, "Clips the model's output to the specs.", **own)


def _keys(items: list[str]) -> dict[str, int]:
    pairs = [item.partition("=")[::2] for item in items]
    if not all(number.isdecimal() for _, number in pairs):
        raise ValueError(f"Expected --keys as KEY=NUMBER,..., got {','.join(items)!r}.")
    return {key: int(number) for key, number in pairs}


def run(words: list[str], values: flags.FlagValues) -> None:
    named = target.parse(words, values)
    keys = None if values.keys is None else _keys(values.keys)
    model = None if values.model is None else own_factory.find(values.model)
    if values.model is not None and model is None:
        raise ValueError(f"Cannot find the model {values.model!r}. Name it as MODULE:FUNCTION.")
    if model is None and (values["num_frames"].present or values.clip):
        raise ValueError("--num_frames and --clip are for a model. Add --model MODULE:FUNCTION.")
    with named() as environment:
        simulated = None
        if model is not None:
            simulated = models.SimulatedEnvironment(
                model,
                envkit.make_environment_spec(environment),
                num_frames=values.num_frames,
                clip=values.clip,
            )
        returns = models.play(
            environment,
            simulated,
            keys=keys,
            noop_action=values.noop_action,
            zoom=values.zoom,
            frame_rate=values.frame_rate,
            wait=values.wait,
            observations=values.observations,
            record=values.record,
            num_episodes=values.episodes,
            dry_run=values.dry_run,
            seed=named.seed,
        )
    for number, episode_return in enumerate(returns, 1):
        print(f"episode {number}: return {return_text(episode_return)}")
