"""A feature to be timed, and how it is timed. Cases work in the current folder."""

import functools
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.timing import Cost, forked, peak_mb, quickest, run_python

LARGE = 10
REPEATED_SECONDS = 0.05
"""A call that is quicker than this is repeated."""

Command = Callable[[int], list[str]]
"""From a scale to the arguments of a Python process."""
Call = Callable[[int], Callable[[], Any]]
"""From a scale to the work. Only the work is timed."""


class Floor(NamedTuple):
    """What a library takes for the bare job. It is a call if its case has one, and else a command."""

    name: str
    work: Command | Call


@dataclass(frozen=True)
class Case:
    """One feature. Its ``command`` and its ``call`` do the same job.

    Attributes
    ----------
    size
        The small input. What is named first is made `LARGE` times as large. None means that there is one size only.
    flat
        Whether the job streams, so that its memory should not grow.
    """

    name: str
    size: str | None
    command: Command | None = None
    call: Call | None = None
    floor: Floor | None = None
    flat: bool = False


class Measured(NamedTuple):
    """The costs at each scale, and the floor's at the last. A call's memory is what it adds to its process."""

    case: Case
    command: list[Cost]
    call: list[Cost]
    floor: Cost | None


def measure(case: Case, only: str | None = None, scale: int = 1) -> Measured:
    """The call goes first, so that whatever has to be compiled is in its cache when the command starts."""
    scales = [scale, LARGE * scale] if case.size else [1]
    call = _calls(case.call, scales) if case.call and only != "command" else []
    command = [run_python(case.command(scale)) for scale in scales] if case.command and only != "call" else []
    floor = None
    if case.floor and call:
        floor = _calls(case.floor.work, scales)[-1]
    elif case.floor and command and not case.call:
        floor = run_python(case.floor.work(scales[-1]))
    return Measured(case, command, call, floor)


def _calls(call: Call, scales: list[int]) -> list[Cost]:
    def costs() -> list[Cost]:
        before, found = peak_mb(), []
        for scale in scales:
            work = call(scale)
            if not found:
                work()  # for what is imported and loaded on first use
            found.append(Cost(quickest(work, REPEATED_SECONDS)[1], peak_mb() - before))
        return found

    return [Cost(*cost) for cost in forked(costs)]


def made(write: Callable[..., Any]) -> Callable[..., Path]:
    """Turn ``write(folder, *arguments)`` into an input: a function of the arguments that gives the folder.

    It is written on first use, and by another process, so that its time and memory are charged to no case.
    """

    @functools.wraps(write)
    def folder(*arguments: Any) -> Path:
        path = Path("-".join([write.__name__, *map(str, arguments)])).absolute()
        if not (mark := path.with_name(f"{path.name}.made")).exists():
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir()
            forked(lambda: write(path, *arguments))
            mark.touch()
        return path

    return folder


def new_folder() -> Path:
    Path("outputs").mkdir(exist_ok=True)
    return Path(tempfile.mkdtemp(dir="outputs")).absolute()
