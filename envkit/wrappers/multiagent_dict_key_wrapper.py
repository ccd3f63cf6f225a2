"""Names agents that come as a list."""

from __future__ import annotations

import dm_env

from envkit.core.acme import ConvertsTimesteps
from envkit.specs.environment import FIELDS
from envkit.transforms.selection import list_as_dict

_REFUSALS = dict.fromkeys(
    ("_list_to_dict", "_dict_to_list"),
    "Override _convert_timestep(timestep) for timesteps, or _step_source(action) for actions.",
)


class MultiagentDictKeyWrapper(ConvertsTimesteps, init_is_optional=True, refusals=_REFUSALS):
    """Makes each of the four specs that is a list, and its values, a dict keyed "0", "1" and so on.

    Any other field passes through.

    As in Acme, a subclass may use or replace `_convert_timestep`.

    Specs: lists become dicts.

    >>> from envkit import specs
    >>> from envkit.testing import fakes
    >>> source = fakes.CountingEnvironment(action_spec=[specs.DiscreteArray(2)] * 2)
    >>> list(MultiagentDictKeyWrapper(source).action_spec())
    ['0', '1']
    """

    def __init__(self, environment: dm_env.Environment) -> None:
        super().__init__(environment, **dict.fromkeys(FIELDS, list_as_dict))
