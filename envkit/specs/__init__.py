"""Spec trees: dm_env specs nested in dicts, tuples, lists and namedtuples."""

from dm_env.specs import Array, BoundedArray, DiscreteArray, StringArray

from envkit.specs.bounds import default_value
from envkit.specs.comparison import diff, equal
from envkit.specs.conversions.arrays import from_arrays, to_jax
from envkit.specs.conversions.from_spaces import from_space, register_space
from envkit.specs.conversions.serialization import from_json, to_json
from envkit.specs.conversions.to_spaces import to_space
from envkit.specs.conversions.torchrl import from_torchrl, to_torchrl
from envkit.specs.environment import EnvironmentSpec, make_environment_spec
from envkit.specs.kinds import OneHotArray, OneOf
from envkit.specs.printing import table
from envkit.specs.sampling import sample
from envkit.specs.validation import validate

__all__ = [
    "Array",
    "BoundedArray",
    "DiscreteArray",
    "EnvironmentSpec",
    "OneHotArray",
    "OneOf",
    "StringArray",
    "default_value",
    "diff",
    "equal",
    "from_arrays",
    "from_json",
    "from_space",
    "from_torchrl",
    "make_environment_spec",
    "register_space",
    "sample",
    "table",
    "to_jax",
    "to_json",
    "to_space",
    "to_torchrl",
    "validate",
]
