"""What can be wrong with responses, recordings and RDMs."""

from collections.abc import Iterable

from sim.errors import InputError  # one class for all three packages, so that one ``except`` catches all bad input

__all__ = ["InputError", "UndefinedWarning", "some"]


class UndefinedWarning(RuntimeWarning):
    """A distance or score does not exist, as for a silent response pattern. It is NaN, and later steps leave it out."""


def some(names: Iterable[object], limit: int = 5) -> str:
    """The first few names, for a message."""
    listed = [repr(name) if isinstance(name, str) else str(name) for name in names]
    return ", ".join(listed[:limit]) + (f" and {len(listed) - limit} more" if len(listed) > limit else "")
