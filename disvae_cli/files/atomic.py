"""Writes that either finish whole or leave nothing behind."""

import os
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from disvae_cli.config.errors import DisvaeError, JobError

PARTIAL = ".partial-"
# Windows refuses to replace a file while anyone reads it. These are the seconds to wait between tries.
RENAME_WAITS = (0.05, 0.2, 1, 2, 4, 8, 15)


def scratch_in(folder: Path, name: str = "") -> Path:
    """A hidden path that nothing else uses."""
    return folder / f"{PARTIAL}{secrets.token_hex(6)}-{name[-50:]}"


def check_writable(path: Path, force: bool, folder: bool = False) -> None:
    """Refuse a path that is taken or cannot be written."""
    if path.exists():
        if path.is_dir() != folder:
            raise DisvaeError(f"{path} is a {'file' if folder else 'folder'}. Choose another output.")
        is_empty_folder = folder and not any(path.iterdir())
        if not force and not is_empty_folder:
            raise DisvaeError(f"{path} already exists. Choose another output, or pass --force to replace it.")
    home = path.absolute() if folder else path.absolute().parent
    nearest = next(place for place in (home, *home.parents) if place.exists())
    try:
        # Not tempfile, which on Windows takes a refusal for a name in use, and tries two billion others.
        (probe := scratch_in(nearest)).touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise DisvaeError(f"Cannot write {path}: {error.strerror}. Choose another output.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, with its suffix, and rename it to `path` if the block finishes.

    The block may make a file there, or a folder if `path` is absent or an empty folder.
    What is replaced keeps its mode.
    """
    scratch = scratch_in(path.parent, path.name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        if scratch.is_file():
            with scratch.open("r+b") as written:
                os.fsync(written.fileno())
        with suppress(OSError):  # there may be nothing to replace, or no modes on this file system
            shutil.copymode(path, scratch)
        rename(scratch, path)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise JobError(f"Could not write {path}: {reason}. Nothing was replaced.") from None
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        elif scratch.exists():
            scratch.unlink()


def rename(source: Path, target: Path) -> None:
    if sys.platform == "win32":
        for seconds in RENAME_WAITS:
            with suppress(PermissionError):
                return os.replace(source, target)
            time.sleep(seconds)
    return os.replace(source, target)
