"""Runs actors in environments, and logs the results."""

from envkit.loops.actors import Actor, RandomActor
from envkit.loops.environment_loop import Counter, EnvironmentLoop
from envkit.loops.loggers import CSVLogger, Logger, NoOpLogger, TerminalLogger

__all__ = [
    "Actor",
    "CSVLogger",
    "Counter",
    "EnvironmentLoop",
    "Logger",
    "NoOpLogger",
    "RandomActor",
    "TerminalLogger",
]
