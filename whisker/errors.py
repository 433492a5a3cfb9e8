"""The error for bad input. All three packages share it, so that one ``except`` serves for them all."""

from sim.errors import InputError

__all__ = ["InputError", "is_out_of_memory"]


def is_out_of_memory(error: BaseException) -> bool:
    """Whether main memory ran out. For that, torch has no class of error, only its allocator's name in the text."""
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error))
