"""A setting of the C allocator, for processes that are disvae's own."""

import ctypes
import sys


def keep_freed_memory() -> None:
    """Stop glibc from handing large blocks back to the system, only to fault them in again on the next step."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3
        mallopt(trim_threshold, 256 << 20)
        mallopt(mmap_threshold, 32 << 20)
