"""Stacks of wrappers to and from YAML, JSON and mappings."""

from typing import TYPE_CHECKING

from envkit._lazy import lazy_names
from envkit.config.wrapper_names import register_wrapper
from envkit.config.writing import to_config

if TYPE_CHECKING:
    from envkit.names.loading import from_config
else:  # It takes every kind of name, so it stands above this package.
    __getattr__ = lazy_names(globals(), {"from_config": "envkit.names.loading"})

__all__ = ["from_config", "register_wrapper", "to_config"]
