"""Writes that either finish whole or leave nothing behind."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from disvae_cli.config.errors import DisvaeError, JobError

PARTIAL = ".partial-"


def check_output(path: Path, force: bool, inputs: Iterable[str | Path | None] = (), folder: bool = False) -> None:
    """Refuse an output that is taken, is an input, or cannot be written. Call this before the long work."""
    if path.exists():
        for source in (Path(name) for name in inputs if name is not None):
            if source.exists() and source.resolve().is_relative_to(path.resolve()):
                raise DisvaeError(f"Writing {path} would replace the input {source}. Choose another output.")
        if path.is_dir() != folder:
            raise DisvaeError(f"{path} is a {'file' if folder else 'folder'}. Choose another output.")
        if not force and not (folder and not any(path.iterdir())):
            raise DisvaeError(f"{path} already exists. Choose another output, or pass --force to replace it.")
    nearest = next(place for place in (path.absolute(), *path.absolute().parents)[not folder :] if place.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise DisvaeError(f"Cannot write {path}: {error.strerror}. Choose another output.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, with its suffix, and rename it to `path` if the block finishes.

    The block may make a file there, or a folder if `path` is absent or an empty folder.
    """
    scratch = path.with_name(f"{PARTIAL}{secrets.token_hex(6)}-{path.name[-50:]}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        if scratch.is_file():
            with scratch.open("r+b") as written:
                os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise JobError(f"Could not write {path}: {reason}. Nothing was replaced.") from None
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        elif scratch.exists():
            scratch.unlink()
