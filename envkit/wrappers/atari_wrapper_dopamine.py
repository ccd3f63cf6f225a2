"""`AtariWrapperDopamine`, at Acme's path. Its base's module offers it too, so it lives there."""

from envkit.wrappers.atari_wrapper import AtariWrapperDopamine

__all__ = ["AtariWrapperDopamine"]
