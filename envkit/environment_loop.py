"""`EnvironmentLoop`, at Acme's path."""

from envkit.loops.environment_loop import EnvironmentLoop

__all__ = ["EnvironmentLoop"]
