"""Runs actors in environments, and logs the results."""

from envkit.loops.actors import Actor, RandomActor
from envkit.loops.counter import Counter
from envkit.loops.environment_loop import EnvironmentLoop
from envkit.loops.loggers import CSVLogger, Logger, NoOpLogger, TerminalLogger
from envkit.loops.open_spiel_loop import OpenSpielEnvironmentLoop
from envkit.loops.rollouts import Rollouts, run_rollouts

__all__ = [
    "Actor",
    "CSVLogger",
    "Counter",
    "EnvironmentLoop",
    "Logger",
    "NoOpLogger",
    "OpenSpielEnvironmentLoop",
    "RandomActor",
    "Rollouts",
    "TerminalLogger",
    "run_rollouts",
]
