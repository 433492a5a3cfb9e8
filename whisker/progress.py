"""Progress bars and messages that suit a terminal, a notebook and a log file."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar

from tqdm import tqdm

_PACKAGES = ("sim", "neuro", "whisker")
_shown = ContextVar("progress_is_shown", default=True)


class _Bar(tqdm):
    monitor_interval = 0  # tqdm's monitor is a thread that would outlive the bar


def start_logging() -> None:
    """Print our messages plainly. This is for a process of our own, such as a command."""
    logging.basicConfig(format="%(message)s", level=logging.WARNING, force=True)
    for package in _PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)


@contextmanager
def showing_progress(shown: bool) -> Iterator[None]:
    """Show or hide bars and messages during a call from Python. A caller who has set up logging gets what they set."""
    with ExitStack() as stack:
        stack.callback(_shown.reset, _shown.set(shown))
        for logger in map(logging.getLogger, _PACKAGES):
            stack.callback(logger.setLevel, logger.level)
            if not shown:
                logger.setLevel(max(logger.getEffectiveLevel(), logging.WARNING))
            elif logger.level == logging.NOTSET and not logger.hasHandlers():
                handler = logging.StreamHandler()
                logger.addHandler(handler)
                logger.setLevel(logging.INFO)
                stack.callback(logger.removeHandler, handler)
        yield


def say(log: logging.Logger, message: str) -> None:
    """Log a line without tearing a bar."""
    with _Bar.external_write_mode(sys.stderr) if _is_watched() else nullcontext():
        log.info(message)


def progress_bar(title: str, total: int, shown: bool = True, done: int = 0, passing: bool = False) -> tqdm:
    """A bar with the time remaining. A ``passing`` one appears only if its work is slow, and then goes."""
    interval, end = (0.5, "") if _is_watched() else (30.0, "\n")
    form = "{desc}: {percentage:3.0f}%|{bar:20}| {n:,} of {total:,}, {elapsed} gone, {remaining} left{postfix}"
    return _Bar(
        desc=title,
        total=total,
        initial=done,
        disable=not (shown and _shown.get()),
        leave=not passing,
        delay=max(interval, 3.0) if passing else 0,
        mininterval=interval,
        miniters=1,
        maxinterval=60,
        smoothing=0,  # the mean rate since the start includes validation, so the estimate holds over epochs
        bar_format=form + end,
    )


def _is_watched() -> bool:
    """Whether the output goes to a terminal or a notebook, where a bar can be drawn again in its place."""
    return sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
