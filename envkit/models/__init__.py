"""Models as environments: simulate with one, plan in it, measure it, and play it."""

from envkit.models.evaluation import Evaluation, evaluate
from envkit.models.planner import Planner
from envkit.models.player import play
from envkit.models.predictions import Prediction
from envkit.models.simulated import SimulatedEnvironment
from envkit.models.simulator import Simulator

__all__ = [
    "Evaluation",
    "Planner",
    "Prediction",
    "SimulatedEnvironment",
    "Simulator",
    "evaluate",
    "play",
]
