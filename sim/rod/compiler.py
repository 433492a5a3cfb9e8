"""How the kernels of the rod engine and of the networks are compiled and cached."""

from __future__ import annotations

import gc
import hashlib
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.core.caching import IndexDataCacheFile

from sim.rod.linking import DeclaredOnly, Linking

log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they do without Numba's reference counting, which would cost more than their arithmetic.
_jit: Any = partial(numba.njit, error_model="numpy", fastmath={"contract", "nsz"}, _nrt=False, no_cfunc_wrapper=True)
_jit = partial(_jit, pipeline_class=Linking)

_SOURCES = hashlib.sha256(b"".join(p.read_bytes() for p in sorted(Path(__file__).parent.glob("*.py")))).hexdigest()[:12]


def inline(function: Function) -> Function:
    """A small step that only other kernels call."""
    return _jit(forceinline=True, no_cpython_wrapper=True)(function)


def kernel(function: Function) -> Function:
    """A larger step that only other kernels call."""
    return _jit(no_cpython_wrapper=True)(function)


def deep_kernel(function: Function) -> Function:
    """A `kernel` in a long chain of calls. It is never inlined, and its callers do not optimise it again."""
    return _jit(no_cpython_wrapper=True, pipeline_class=DeclaredOnly)(function)


def entry(function: Function) -> Function:
    """A kernel that Python calls, cached on disk with all that it calls.

    Numba only notices edits to the entry's own file, so the cache is named after the sources of the whole engine.
    """
    function.__qualname__ += f"_{_SOURCES}"
    try:
        compiled = _jit(cache=True, nogil=True)(function)
    except RuntimeError:  # neither the installation nor the user's cache folder can be written
        return _jit(nogil=True)(function)
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        compiled._cache._cache_file.__class__ = _NamedByContent
    return compiled


class _WhileCompiling(event.Listener):
    """Explains the wait, once in a process. Numba sends this event only when the cache does not have the code.

    It also pauses Python's garbage collector, which would search through the compiler's objects again and again.
    """

    given = False
    paused_for: Any = None

    def on_start(self, started: event.Event) -> None:
        dispatcher = started.data["dispatcher"]
        if not dispatcher.py_func.__qualname__.endswith(_SOURCES):
            return
        if gc.isenabled():
            gc.disable()
            self.paused_for = dispatcher
        if not self.given:
            self.given = True
            # Python shows a warning even when no logging has been set up.
            log.warning("Vibrissa is compiling its numerical code for this computer. This takes up to a minute, once.")

    def on_end(self, ended: event.Event) -> None:
        if ended.data["dispatcher"] is self.paused_for:
            self.paused_for = None
            gc.enable()


event.register("numba:compile", _WhileCompiling())


class _NamedByContent(IndexDataCacheFile):
    """Cache files whose names follow from the argument types, the processor and the source.

    Numba numbers its files and lists them in an index, without a lock. Processes that compile at once for other types
    or processors can take the same number, and every later run then loads the wrong machine code.
    """

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._name_of(key), data)

    def load(self, key: Any) -> Any:
        try:
            return self._load_data(self._name_of(key))
        except OSError:
            return None

    def _name_of(self, key: Any) -> str:
        digest = hashlib.sha256(repr((key, self._source_stamp, self._version)).encode()).digest()
        return self._data_name(int.from_bytes(digest[:8]))
