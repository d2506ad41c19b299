"""Ubuntu IRC with reply links (Hu et al. 2019), as JSON lines."""

from turnloom.builders.ubuntu_irc.builder import UbuntuIrcBuilder

__all__ = ["UbuntuIrcBuilder"]
