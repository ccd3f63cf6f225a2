"""`check`, for test suites."""

from __future__ import annotations

from typing import Any

from envkit._arguments import reads_switches
from envkit.testing.checking.check import check


@reads_switches
def assert_conforms(
    environment: Any, *, steps: int = 1200, seed: int = 0, strict: bool = True
) -> None:
    """Raises `AssertionError`, with the report as its message, if `check` finds a problem.

    `environment`, `steps`, `seed` and `strict` are as for `check`. But `strict` is on by default,
    so a fault that a bridge repairs fails the test.
    """
    __tracebackhide__ = True
    report = check(environment, steps=steps, seed=seed, strict=strict)
    if not report.ok:
        raise AssertionError(f"The environment breaks its contract.\n{report}")


class ConformanceMixin:
    """Gives a pytest or unittest class a test of what `make_environment` returns.

    Attributes:
        check_steps: The `steps` of `check`.
        check_strict: Its `strict`.
    """

    check_steps = 1200
    check_strict = True

    def make_environment(self, seed: int) -> Any:
        """Returns a new environment whose run `seed` fixes."""
        raise NotImplementedError(f"{type(self).__name__} must define make_environment(seed).")

    def test_environment_conforms(self) -> None:
        assert_conforms(self.make_environment, steps=self.check_steps, strict=self.check_strict)
