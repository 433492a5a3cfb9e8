"""Progress bars that also suit a log file."""

import logging
import sys
from contextlib import nullcontext

from tqdm import tqdm


def say(log: logging.Logger, message: str) -> None:
    """Log a line without tearing a bar."""
    with tqdm.external_write_mode(sys.stderr) if sys.stderr.isatty() else nullcontext():
        log.info(message)


def progress_bar(title: str, total: int, shown: bool = True, done: int = 0, passing: bool = False) -> tqdm:
    """A bar with the time remaining. A ``passing`` one appears only if its work is slow, and then goes."""
    interval, end = (0.5, "") if sys.stderr.isatty() else (30.0, "\n")
    form = "{desc}: {percentage:3.0f}%|{bar:20}| {n:,} of {total:,}, {elapsed} gone, {remaining} left{postfix}"
    return tqdm(
        desc=title,
        total=total,
        initial=done,
        disable=not shown,
        leave=not passing,
        delay=max(interval, 3.0) if passing else 0,
        mininterval=interval,
        maxinterval=60,
        smoothing=0,  # the mean rate since the start includes validation, so the estimate holds over epochs
        bar_format=form + end,
    )
