"""The bases of wrappers, at Acme's path."""

from envkit.core.episode import EpisodeWrapper
from envkit.core.stack import layers
from envkit.core.wrapper import EnvironmentWrapper, wrap_all

__all__ = ["EnvironmentWrapper", "EpisodeWrapper", "layers", "wrap_all"]
