"""Stacks of wrappers to and from YAML, JSON and mappings."""

from envkit.config.building import from_config
from envkit.config.names import register_wrapper
from envkit.config.writing import to_config

__all__ = ["from_config", "register_wrapper", "to_config"]
