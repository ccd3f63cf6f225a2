"""Summarises a folder of episodes, plots it, or turns an episode into a video."""

from __future__ import annotations

import warnings

from absl import flags

from envkit._arguments import whole_number
from envkit.recording import write_video
from envkit.recording.episodes import as_episodes
from envkit.recording.summary import Summary

USAGE = "DIRECTORY"


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("plot", None, "A picture file for returns and lengths.", flag_values=values)
    flags.DEFINE_string("video", None, "An .mp4 or .gif file for one episode.", flag_values=values)
    flags.DEFINE_integer("episode", -1, "Which to film: 0 is the oldest.", flag_values=values)
    flags.DEFINE_string("observation_key", None, "Which picture to film.", flag_values=values)
    flags.DEFINE_float("frame_rate", 30, "The video's frames a second.", flag_values=values)


def run(words: list[str], values: flags.FlagValues) -> None:
    if len(words) != 1:
        raise ValueError("Name one folder of episodes.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Skipping")  # The summary lists damaged files.
        episodes = as_episodes(words[0])
        summary = Summary(episodes)
    print(summary)
    if values.plot:
        summary.plot(values.plot)
        print(f"\nwrote {values.plot}")
    if values.video:
        count = len(episodes)
        index = whole_number("episodes", "--episode", values.episode, -count, count - 1)
        write_video(
            episodes[index],
            values.video,
            observation_key=values.observation_key,
            frame_rate=values.frame_rate,
        )
        print(f"\nwrote {values.video}")
    if episodes.damaged:
        raise ValueError(
            f"{len(episodes.damaged)} of its files cannot be read. Mend them, or move them away."
        )
