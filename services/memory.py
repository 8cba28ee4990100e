"""This process's memory, and the two requests to the C library's allocator that keep it small."""

import ctypes
import platform

import psutil

ARENAS = 1  # with one for each thread, a large frame that one has freed is of no use to the next
_M_ARENA_MAX = -8  # from malloc.h
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None  # other allocators take neither


def resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)


def limit_arenas() -> None:
    """Call it before threads start. A new process can be told the same by MALLOC_ARENA_MAX."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, ARENAS)


def return_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)
