"""The bridges from Gymnasium and gym, at Acme's path."""

from envkit.bridges.gym import GymWrapper
from envkit.bridges.gym_atari import AtariDopamineWrapper, GymAtariAdapter
from envkit.specs.conversions.from_spaces import from_space

__all__ = ["AtariDopamineWrapper", "GymAtariAdapter", "GymWrapper"]

# Subclasses that were written for Acme call it.
_convert_to_spec = from_space
