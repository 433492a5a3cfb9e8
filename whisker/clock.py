"""CPU time, in which jobs are measured and budgeted."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

# A shell may turn into its last command, which then finds the earlier ones' CPU time as that of its own children.
_origin = sum(os.times()[2:4])


def cpu_seconds() -> float:
    """CPU time of the current job, with the child processes that it has waited for. A command counts its start-up."""
    return sum(os.times()[:4]) - _origin


@contextmanager
def clock_from_zero() -> Iterator[None]:
    """Count from now, for a job that shares its process with other work, as in a multirun or a notebook."""
    global _origin
    before = _origin
    _origin += cpu_seconds()
    try:
        yield
    finally:
        _origin = before
