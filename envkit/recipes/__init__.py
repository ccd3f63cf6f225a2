"""Named stacks of wrappers."""

from envkit.recipes.agent_ready import make_environment

__all__ = ["make_environment"]
