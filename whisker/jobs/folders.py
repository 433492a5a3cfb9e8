"""The output folder of a command: naming it, keeping others out of it, and leaving no litter."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from whisker.errors import InputError
from whisker.files import NO_ROOM, PARTIAL
from whisker.report.content import listed

LOCK = ".lock"
OUTPUTS = Path("outputs")
_DESKTOP_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}


def contents(folder: Path) -> set[str]:
    """The names in a folder that stand for somebody's work."""
    names = {path.name for path in folder.iterdir()} - {LOCK} - _DESKTOP_FILES
    return {name for name in names if not (name.startswith(".") and name.endswith(PARTIAL))}


def _make_dated(command: str) -> Path:
    stem = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{command}"
    for attempt in itertools.count(1):
        folder = OUTPUTS / (stem if attempt == 1 else f"{stem}-{attempt}")
        # Only one process can make a folder, so commands started in the same second get one each.
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
        if not OUTPUTS.is_dir():
            raise InputError(f"{OUTPUTS.absolute()} is a file, so results cannot go there. Name a folder with out=DIR.")
    return folder


def refuse_other_work(folder: Path, continues: Callable[[Path], bool]) -> None:
    found = sorted(contents(folder))
    if found and not continues(folder):
        raise InputError(
            f"{folder} already holds other work ({listed(found, 5)}), and nothing in it was changed. "
            "Give out= a new or empty folder, or leave out= off to get a dated one."
        )


@contextmanager
def claimed(wanted: Path | None, command: str, continues: Callable[[Path], bool], own: str) -> Iterator[Path]:
    """Hold the folder ``wanted``, or a new dated one, for as long as a command works in it.

    A folder with something in it is refused unless ``continues(folder)``. If the command fails having written
    nothing but its settings (the file named ``own``), that file and every folder made for it are removed.
    """
    start = wanted or OUTPUTS
    made = [path for path in (start, *start.parents) if not path.exists()]
    if wanted is None:
        folder = _make_dated(command)
        made.insert(0, folder)
    else:
        folder = wanted
        if any(path.is_file() for path in (folder, *folder.parents)):
            raise InputError(f"out={folder} names a file, or lies inside one. Give out= a folder.")
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / LOCK).exists():  # look first: even a lock must not be left in a stranger's folder
            refuse_other_work(folder, continues)

    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another command is working in {folder}. Wait for it, or give out= another folder.") from None
    fresh = not contents(folder)
    try:
        refuse_other_work(folder, continues)
        yield folder
    except BaseException as error:
        if isinstance(error, OSError) and error.errno in NO_ROOM and error.filename is None:
            error.filename = str(folder.absolute())  # a write that fails does not know its file
        if fresh and contents(folder) <= {own}:
            (folder / own).unlink(missing_ok=True)
        raise
    finally:
        with suppress(OSError):  # Windows cannot remove a file that is open
            (folder / LOCK).unlink()
        lock.release()
        for path in made:
            with suppress(OSError):  # it holds results
                path.rmdir()
