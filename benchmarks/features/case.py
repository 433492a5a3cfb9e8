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
INTERFACES = ("python", "command", "floor")
"""Python goes first, so that whatever has to be compiled is in its cache when the command starts."""
OUTPUTS = Path("outputs")

Command = Callable[[int], list[str]]
"""From a scale to the arguments of a Python process."""
Call = Callable[[int], Callable[[], Any]]
"""From a scale to the work. Only the work is timed."""


class Size(NamedTuple):
    """An input of ``count * scale`` ``things``. A real study has the scale ``study``, and scale 1 is for tests."""

    count: int
    things: str
    study: int = 1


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
        None means that there is one size only.
    flat
        Whether the job streams, so that its memory should not grow.
    """

    name: str
    size: Size | None
    command: Command | None = None
    call: Call | None = None
    floor: Floor | None = None
    flat: bool = False

    @property
    def interfaces(self) -> list[str]:
        return [name for name, work in zip(INTERFACES, (self.call, self.command, self.floor), strict=True) if work]

    @property
    def study(self) -> int:
        return self.size.study if self.size else 1

    def size_at(self, scale: int) -> str:
        return f"{self.size.count * scale:,} {self.size.things}" if self.size else ""


def measure(case: Case, interface: str, scale: int) -> list[Cost]:
    """The cost at this scale, and at `LARGE` times it if the case has a size."""
    scales = [scale, LARGE * scale] if case.size else [1]
    work = case.floor.work if interface == "floor" else case.call if interface == "python" else case.command
    try:
        if interface == "command" or not case.call:
            return [run_python(work(each)) for each in scales]
        return _calls(work, scales)
    finally:
        shutil.rmtree(OUTPUTS, ignore_errors=True)


def _calls(call: Call, scales: list[int]) -> list[Cost]:
    """A call's memory is what it adds to a process that has its imports."""

    def costs() -> list[Cost]:
        before, found = peak_mb(), []
        call(1)()  # for what is imported and loaded on first use
        for scale in scales:
            seconds = quickest(call(scale), REPEATED_SECONDS)[1]
            found.append(Cost(seconds, peak_mb() - before))
        return found

    for scale in 1, *scales:  # a process that has run a job cannot safely fork to make the next input
        forked(lambda scale=scale: bool(call(scale)))
    return [Cost(*cost) for cost in forked(costs)]


def made(write: Callable[..., Any]) -> Callable[..., Path]:
    """Turn ``write(folder, *arguments)`` into an input: a function of the arguments that gives the folder.

    It is written on first use, and by another process, so that its time and memory are charged to no case.
    """

    @functools.wraps(write)
    def folder(*arguments: Any) -> Path:
        path = Path("-".join([write.__name__, *map(str, arguments)]).replace(" ", "_")).absolute()
        mark = path.with_name(f"{path.name}.made")
        if not mark.exists():
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir()
            forked(lambda: write(path, *arguments))
            mark.touch()
        return path

    return folder


def new_folder() -> Path:
    """A folder for a job's output, which is removed once the job is measured."""
    OUTPUTS.mkdir(exist_ok=True)
    return Path(tempfile.mkdtemp(dir=OUTPUTS)).absolute()
