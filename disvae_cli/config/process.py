"""Settings that last for a whole process, and so are made only in those that are disvae's own."""

import ctypes
import os
import sys


def tune_process() -> None:
    """Call this before torch is imported."""
    _keep_freed_memory()
    _spin_briefly()


def _keep_freed_memory() -> None:
    """Stop glibc from handing large blocks back to the system, only to fault them in again on the next step."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3
        mallopt(trim_threshold, 256 << 20)
        mallopt(mmap_threshold, 32 << 20)


def _spin_briefly() -> None:
    """GNU OpenMP's idle threads spin for milliseconds. On shared cores, that starves the thread that they wait for."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")


def usable_cores() -> int:
    """By affinity, a container's quota, and OMP_NUM_THREADS."""
    from joblib import cpu_count

    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cpu_count(), int(asked))) if asked.isdecimal() else cpu_count()
