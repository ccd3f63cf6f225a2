"""The bridges from Gymnasium and gym, at Acme's path."""

from envkit.bridges.gym import GymWrapper
from envkit.bridges.gym_atari import AtariDopamineWrapper, GymAtariAdapter

__all__ = ["AtariDopamineWrapper", "GymAtariAdapter", "GymWrapper"]
