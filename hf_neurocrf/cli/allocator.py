"""Having glibc keep the memory that a training step frees, which the next step needs again."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h


def keep_freed_memory() -> None:
    """Change this whole process's allocator for good, unless it is not glibc's or the user has tuned it.

    Otherwise glibc maps each block of over 32 MB anew, such as the gradient of a transformer's embeddings, and the
    kernel then faults in and zeroes each of its pages, at every step.
    """
    is_tuned = any(name.startswith(("MALLOC_MMAP_", "MALLOC_TRIM_", "GLIBC_TUNABLES")) for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not is_tuned:
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)  # never
