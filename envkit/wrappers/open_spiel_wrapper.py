"""The bridge from OpenSpiel, at Acme's path."""

from envkit.bridges.players.open_spiel import OLT, OpenSpielWrapper

__all__ = ["OLT", "OpenSpielWrapper"]
