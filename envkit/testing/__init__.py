"""Fake environments, and the checker that holds any environment to the contract.

`envkit.testing.strategies` has Hypothesis strategies, and is imported by that name.
"""

from envkit.testing import fakes, probes
from envkit.testing.agents import AgentReport, check_agent
from envkit.testing.assertions import ConformanceMixin, assert_conforms
from envkit.testing.checking.check import check
from envkit.testing.checking.report import Problem, Report
from envkit.testing.inspection import Inspection

__all__ = [
    "AgentReport",
    "ConformanceMixin",
    "Inspection",
    "Problem",
    "Report",
    "assert_conforms",
    "check",
    "check_agent",
    "fakes",
    "probes",
]
