"""Compiling each kernel no more often than it must be.

Numba copies all that a function calls into it, and optimises the whole again, so a search that lies ten calls deep is
optimised eleven times. So a deep kernel is only declared to its callers. An entry takes in the finished kernels after
it has been optimised itself, so it is still complete when it is cached. All other functions are linked as usual.

Numba also makes machine code for every function, though only that of the entries is ever run. Here only entries get it.
"""

from __future__ import annotations

from typing import Any

from llvmlite.binding import Linkage, parse_assembly
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class Linking(Compiler):
    """Numba's own pipeline, which writes its code into a `_Library`."""

    is_deep = False

    def define_pipelines(self) -> Any:
        state: Any = self.state
        if state.library is None:
            is_entry = not state.flags.no_cpython_wrapper
            state.library = _Library(state.targetctx.codegen(), state.func_id.func_qualname, self.is_deep, is_entry)
            state.library.enable_object_caching()
        return super().define_pipelines()


class DeclaredOnly(Linking):
    """The pipeline of a deep kernel."""

    is_deep = True


class _Library(JITCodeLibrary):
    """The machine code of one function. ``kernels`` are the deep ones that it reaches, with callers last."""

    _final_module: Any

    def __init__(self, codegen: Any, name: str, is_deep: bool, is_entry: bool) -> None:
        super().__init__(codegen, name)
        self.is_deep, self.is_entry = is_deep, is_entry
        self.kernels: dict[_Library, None] = {}

    def add_linking_library(self, library: Any) -> None:
        if isinstance(library, _Library):
            self.kernels |= library.kernels
            if library.is_deep:
                library._ensure_finalized()
                self.kernels[library] = None
                return
        super().add_linking_library(library)

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        if self.is_entry:
            for kernel in reversed(self.kernels):  # callers first, since only what is called gets copied
                self._final_module.link_in(kernel._get_module_for_linking(), preserve=True)
            self._keep_copies_private()

    def _keep_copies_private(self) -> None:
        """Make an entry call its own copies of the kernels, whatever else this process has compiled or loaded.

        Each copy is optimised anew, and may round differently. If they were shared by name, the process that compiles
        an entry would give other last bits than every process that loads it from the cache.
        """
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal

    def _finalize_final_module(self) -> None:
        if not self.is_entry:
            self._finalized = True
            self._get_module_for_linking()  # which keeps the code for the callers
            # Numba writes to each function's environment variable, so that alone goes to the machine.
            variables = [str(each) for each in self._final_module.global_variables if "NumbaEnv" in each.name]
            self._final_module = parse_assembly("\n".join(variables))
        super()._finalize_final_module()
