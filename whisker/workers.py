"""Spreading work over the cores, with workers that never outlive their job."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from itertools import islice
from multiprocessing.connection import Connection
from typing import Any

from threadpoolctl import threadpool_limits

from whisker.checks import whole_number

MAX_WORKERS = 1024

Call = tuple[Any, ...]
"""A picklable function, then its arguments. It is called with the pool's context in front of them."""

_context: Any = None


def worker_count(workers: int | None) -> int:
    """The number asked for or, given None, the cores that this process may use, within any container's quota."""
    if workers is None:
        from joblib import cpu_count

        return cpu_count()
    return whole_number("workers", workers, 1, MAX_WORKERS)


class Workers:
    """A pool of single-threaded processes that share a context. One worker is this process itself."""

    def __init__(self, count: int, context: Any) -> None:
        self.count, self.context = count, context
        self._pool: ProcessPoolExecutor | None = None

    def __enter__(self) -> Workers:
        self._limits = threadpool_limits(1)
        if self.count > 1:
            # A fork starts at once, with the engine loaded. It is safe only on Linux, and before torch starts threads.
            start = multiprocessing.get_context(
                "spawn" if sys.platform != "linux" or "torch" in sys.modules else "fork"
            )
            self._lifeline = start.Pipe(duplex=False)
            self._pool = ProcessPoolExecutor(self.count, start, _begin, (self.context, *self._lifeline))
            self._pool.submit(int)  # fork now, while this process has no other threads
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: Any) -> None:
        if self._pool is not None:
            if failure:
                self._lifeline[1].close()
            self._pool.shutdown(cancel_futures=True)
            for end in self._lifeline:
                end.close()
        self._limits.restore_original_limits()

    def run(self, calls: Iterable[Call]) -> Iterator[tuple[Call, Any]]:
        """Each call with its result, as they finish. Few are drawn ahead, so later calls may depend on results."""
        calls = iter(calls)
        if self._pool is None:
            yield from ((call, call[0](self.context, *call[1:])) for call in calls)
            return
        running: dict[Future[Any], Call] = {}
        try:
            while True:
                for call in islice(calls, 2 * self.count - len(running)):
                    running[self._pool.submit(_call, *call)] = call
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()
        except BrokenProcessPool as error:
            raise ChildProcessError(
                "A worker process was killed, most often for want of memory. Run the command again, with fewer workers."
            ) from error


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(_context, *arguments)


def _begin(context: Any, listening: Connection, held: Connection) -> None:
    global _context
    _context = context
    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    held.close()

    def follow_parent() -> None:
        listening.poll(None)  # returns when the parent closes its end, as even kill -9 does
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
