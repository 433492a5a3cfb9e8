"""CPU time, in which jobs are measured and budgeted."""

import os

INHERITED_SECONDS = sum(os.times()[2:4])
"""A shell may turn into its last command, which then finds the earlier ones' CPU time as that of its own children."""


def cpu_seconds() -> float:
    """CPU time of this process and of the child processes that it has waited for."""
    return sum(os.times()[:4])
