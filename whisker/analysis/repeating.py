"""Repeating an evaluation in its own folder: a stopped one starts again, and a multirun's finished job is skipped."""

import shutil
from collections.abc import Iterator, Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from whisker.errors import InputError
from whisker.jobs.config import in_sweep, plain
from whisker.jobs.folders import contents
from whisker.report.content import REPORT
from whisker.runs.run import CONFIG, METRICS, read_config

_FOLDERS = ("rdms", "tables", "figures", "wandb", "wall", "rdms-*", ".responses-*", ".untrained-*")
"""Those that an evaluation makes, its scratch folders included."""


def is_repeat(cfg: DictConfig, folder: Path) -> bool:
    """Whether the folder holds this same evaluation, which was stopped or is a finished job of a multirun."""
    others = {name for name in contents(folder) if not _is_ours(name)}
    if CONFIG not in others or not others <= {CONFIG, REPORT, *([METRICS] if in_sweep() else [])}:
        return False
    stored, asked = read_config(folder), plain(cfg)
    free = dict.fromkeys(["out", "device", "runs"] if asked["runs"] is None else ["out", "device"])
    return stored | free == asked | free


def check_unchanged(folder: Path, inputs: Any) -> None:
    """Refuse to skip a finished evaluation if any of the files or folders ``inputs`` has changed since."""
    finished = (folder / METRICS).stat().st_ctime_ns
    for path in _paths(inputs):
        if any(file.stat().st_ctime_ns > finished for file in [path, *path.rglob("*")] if file.is_file()):
            raise InputError(
                f"{path} has changed since the report in {folder} was made, which was left as it is. Give out= a new "
                "folder."
            )


def clear(folder: Path) -> None:
    """Remove all that an unfinished evaluation has written, but for its config."""
    (folder / REPORT).unlink(missing_ok=True)
    for name in filter(_is_ours, contents(folder)):
        shutil.rmtree(folder / name, ignore_errors=True)


def _is_ours(name: str) -> bool:
    return any(fnmatch(name, pattern) for pattern in _FOLDERS)


def _paths(inputs: Any) -> Iterator[Path]:
    if isinstance(inputs, Mapping):
        yield from _paths(list(inputs.values()))
    elif isinstance(inputs, list):
        for each in inputs:
            yield from _paths(each)
    elif inputs is not None:
        yield Path(str(inputs)).expanduser()
