"""Named stacks of wrappers."""

from envkit.recipes.atari_styles import atari
from envkit.recipes.dreamer_stack import dreamer
from envkit.recipes.real_world import realworld
from envkit.recipes.retro_baselines import retro

__all__ = ["atari", "dreamer", "realworld", "retro"]
