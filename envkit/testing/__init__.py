"""Fake environments, and the checker that holds any environment to the contract."""

from envkit.testing import fakes

__all__ = ["fakes"]
