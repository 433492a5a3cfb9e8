"""What was found at a path."""

from collections.abc import Iterable
from dataclasses import dataclass, field

MOST_LISTED = 60


@dataclass
class Description:
    """What one or several readers found.

    Attributes
    ----------
    lines
        What to print.
    commands
        What to run next, one for each use of the path. Words in capitals are for the user to fill in.
    is_read
        Whether any use can read it as it is.
    options
        The names of the options that these readers take.
    """

    lines: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    is_read: bool = False
    options: set[str] = field(default_factory=set)

    def __add__(self, other: "Description") -> "Description":
        return Description(
            self.lines + other.lines,
            self.commands + other.commands,
            self.is_read or other.is_read,
            self.options | other.options,
        )


def section(title: str, lines: Iterable[str]) -> list[str]:
    """A title, and the first of some lines indented under it."""
    lines = list(lines)
    shown = lines[:MOST_LISTED]
    if len(lines) > MOST_LISTED:
        shown.append(f"and {len(lines) - MOST_LISTED:,} more")
    return [title, *(f"  {line}" for line in shown)]
