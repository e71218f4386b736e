"""Locks between processes, which the system drops when their holder dies."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from disvae_cli.files.atomic import scratch_in


class Taken(Exception):
    """Another process holds the lock."""


@contextmanager
def exclusive(path: Path, wait: float = -1) -> Iterator[bool]:
    """Wait for the lock, by default for as long as it takes. Yields False if the file system has no locks."""
    from filelock import FileLock, Timeout

    if not _has_locks(path.parent):
        yield False
        return
    try:
        held = FileLock(path).acquire(timeout=wait)
    except Timeout:
        raise Taken from None
    with held:
        yield True


def _has_locks(folder: Path) -> bool:
    """Lustre and NFS can be mounted without them. A marker file instead would outlive a killed process."""
    if sys.platform == "win32":
        return True
    import fcntl

    with (probe := scratch_in(folder)).open("xb") as stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
        finally:
            probe.unlink()
    return True
