"""The C library's allocator and Python's garbage collector, whose defaults suit our commands badly."""

import atexit
import ctypes
import gc
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from whisker.training.stops import postponing_signals

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_REUSING = {_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: 2**31 - 1}
# Once told anything, glibc stops adapting its thresholds. These are the highest that it would have reached by itself.
_USUAL = {_M_MMAP_MAX: 65536, _M_MMAP_THRESHOLD: 2**25, _M_TRIM_THRESHOLD: 2**26}


def keep_freed_memory() -> None:
    """Make glibc reuse large blocks. It would hand each tensor back to the system, and fault it in again next step."""
    _tell_glibc(_REUSING)


@contextmanager
def reusing_freed_memory() -> Iterator[None]:
    """As `keep_freed_memory`, for one job in a process that goes on afterwards."""
    keep_freed_memory()
    try:
        yield
    finally:
        _tell_glibc(_USUAL)


def _tell_glibc(options: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for option, value in options.items():
            libc.mallopt(option, value)
        libc.malloc_trim(0)


def collect_rarely() -> None:
    """For a whole process. The collector would search again and again through what was imported, and once at exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


@contextmanager
def importing_torch() -> Iterator[None]:
    """Hide what is imported from the collector, whose searches through it take a third of a process's start and end.

    A signal waits for the import, since an exception inside torch's C++ would abort the process.
    """
    hides = "torch" not in sys.modules and gc.isenabled()  # an earlier job's garbage must not be made permanent
    with postponing_signals():
        if hides:
            gc.disable()
        try:
            yield
        finally:
            if hides:
                gc.freeze()
                gc.enable()
