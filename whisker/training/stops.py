"""Signals that ask a run to stop: Ctrl-C, ``kill``, and SLURM's warning before a time limit."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

REQUEUE = getattr(signal, "SIGUSR1", None)
SUBMITIT_REQUEUE = getattr(signal, "SIGUSR2", None)
"""submitit's warning. Its own handler requeues the job and exits, so it is called only once the run has saved."""
SIGNALS = [number for number in (signal.SIGINT, signal.SIGTERM, REQUEUE, SUBMITIT_REQUEUE) if number is not None]


class Stopped(BaseException):
    """A signal ended the run. Like KeyboardInterrupt, it ends the rest of a multirun too."""

    def __init__(self, number: int) -> None:
        self.number = number


@contextmanager
def postponing_signals() -> Iterator[None]:
    """Hold back the signals that Python handles until the end of some work that an exception would crash."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in SIGNALS if in_main_thread}
    handlers = {number: handler for number, handler in handlers.items() if callable(handler)}
    arrived: list[int] = []
    for number in handlers:
        signal.signal(number, lambda number, _: arrived.append(number))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])


class Stops:
    """Inside ``with Stops()``, a signal raises `Stopped`, unless a launcher already has a handler for it.

    Attributes
    ----------
    pending
        The signal that came while stops were `deferred`; 0 if none did.
    """

    def __init__(self) -> None:
        self.pending = 0
        self._deferring = False
        self._before: dict[int, Any] = {}

    def __enter__(self) -> "Stops":
        if threading.current_thread() is threading.main_thread():
            self._before = {number: signal.getsignal(number) for number in SIGNALS}
        self.listen()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)
        if isinstance(error, Stopped) and error.number == SUBMITIT_REQUEUE and callable(self._before.get(error.number)):
            signal.raise_signal(error.number)

    def listen(self) -> None:
        """Take the signals, or take them back from Lightning, whose handler would exit with status 0."""
        for number, handler in self._before.items():
            is_submitits = number == SUBMITIT_REQUEUE and getattr(handler, "__module__", "").startswith("submitit.")
            is_ours = is_submitits or handler in (signal.SIG_DFL, signal.default_int_handler)
            signal.signal(number, self._handle if is_ours else handler)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Only note a signal, so that a checkpoint can be written first. A second Ctrl-C does not wait."""
        self._deferring = True
        try:
            yield
        finally:
            self._deferring = False

    def _handle(self, number: int, _: FrameType | None) -> None:
        is_second_interrupt = number == signal.SIGINT and self.pending == signal.SIGINT
        if not self._deferring or is_second_interrupt:
            raise Stopped(number)
        self.pending = number
