"""The platform's complaint about its input. It is the simulator's, so that one ``except`` serves for both."""

from sim.errors import InputError

__all__ = ["InputError"]
