"""The error for bad input. All three packages share it, so that one ``except`` serves for them all."""

from sim.errors import InputError

__all__ = ["InputError"]
