"""Stacks of wrappers to and from YAML, JSON and mappings. `envkit.from_config` builds one."""

from envkit.config.wrapper_names import register_wrapper
from envkit.config.writing import to_config

__all__ = ["register_wrapper", "to_config"]
