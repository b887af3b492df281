"""Tuning the C allocator. That lasts as long as the process, so only mudabench's own processes do it."""

import ctypes
import platform

# These are the numbers of two settings in glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4


def keep_freed_memory() -> None:
    """Make glibc keep freed memory for reuse.

    By default it hands each large tensor back to the kernel, and the next step faults every page in again.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL("libc.so.6").mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)
