"""Named stacks of wrappers."""

from typing import TYPE_CHECKING

from envkit._lazy import lazy_names
from envkit.recipes.atari_styles import atari
from envkit.recipes.dreamer_stack import dreamer
from envkit.recipes.real_world import realworld
from envkit.recipes.retro_baselines import retro

if TYPE_CHECKING:
    from envkit.names.loading import make_environment
else:  # It takes every kind of name, so it stands above this package.
    __getattr__ = lazy_names(globals(), {"make_environment": "envkit.names.loading"})

__all__ = [
    "atari",
    "dreamer",
    "make_environment",
    "realworld",
    "retro",
]
