"""`dm_env.TimeStep` as mypy sees it. Nothing imports this at run time.

dm_env ships no types, so mypy takes its TimeStep for Any: a misspelt field would pass, and this
stand-in can go wherever that one is wanted. Pyright reads dm_env's source, and uses the real one.
"""

from typing import Any, NamedTuple


class TimeStep(NamedTuple):
    step_type: Any
    reward: Any
    discount: Any
    observation: Any

    # Each gives a bool or, for a batch, an array of them.
    def first(self) -> Any:
        raise NotImplementedError

    def mid(self) -> Any:
        raise NotImplementedError

    def last(self) -> Any:
        raise NotImplementedError
