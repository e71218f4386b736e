"""Decoded images, kept on disk and read through a memory map.

Each source has a folder, used under its lock. A file's name starts with the stamp of the source that it was made
from, so whatever starts otherwise is stale. Each machine that shares the cache marks the stamp that it uses.
"""

import hashlib
import json
import mmap
import os
import platform
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from platformdirs import user_cache_path

from disvae_cli.config.errors import JobError, notes
from disvae_cli.data.dataset import Items
from disvae_cli.files.atomic import PARTIAL, rename, scratch_in
from disvae_cli.files.locks import Taken, exclusive

FORMAT = 3  # raise this when the same source would give other items
SOURCE_FILE, MARK = "source", "used-by-"
# On a network disk, deleting a file crashes a process that has it mapped on another machine. No job runs this long.
MARK_SECONDS = 30 * 24 * 3600
ADVICE = "Set DISVAE_CACHE_DIR to a folder with room."
# A smaller file is soon in memory anyway, and not worth a system call for each item.
ANNOUNCE_FROM_BYTES = 256 << 20


def cache_folder() -> Path:
    return Path(os.environ.get("DISVAE_CACHE_DIR") or user_cache_path("disvae", appauthor=False)).expanduser()


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def stamp(files: Iterable[str | Path]) -> str:
    """Changes when a file is added, removed or written, even by a tool that keeps its size and date."""
    summary = hashlib.sha256(bytes([FORMAT]))
    for file in files:
        summary.update(os.fsencode(file))
        with suppress(OSError):  # its reader will say what is wrong with it
            status = os.stat(file)
            summary.update(f"\0{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\0".encode())
    return summary.hexdigest()[:20]


@dataclass(frozen=True)
class CacheEntry:
    folder: Path
    stamp: str

    def path(self, name: str) -> Path:
        return self.folder / f"{self.stamp}-{name}"

    def recall(self, name: str) -> Any:
        """What `remember` stored, or None."""
        try:
            return json.loads(self.path(f"{name}.json").read_bytes())
        except OSError, ValueError:
            return None

    def remember(self, name: str, value: Any) -> None:
        with self.writing(lambda: f"{name}.json") as stream:
            stream.write(json.dumps(value).encode())

    def make_room(self, size: int) -> None:
        _remove_orphans(self.folder.parent)
        if size > (free := shutil.disk_usage(self.folder).free):
            raise JobError(
                f"The decoded images need {size / 1e9:,.1f} GB, but {cache_folder()} has {free / 1e9:,.1f} GB free. "
                f"{ADVICE} A smaller --image-size also helps."
            )

    @contextmanager
    def writing(self, name: Callable[[], str]) -> Iterator[IO[bytes]]:
        """The name is asked for once the file is whole, since it may depend on the content."""
        scratch = scratch_in(self.folder)  # if the process is killed, the next one finds this stale
        try:
            with scratch.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            rename(scratch, self.path(name()))
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def open_entry(source: Path, files: Iterable[str | Path]) -> Iterator[CacheEntry]:
    """The cache of `source`, which consists of `files`. Other processes wait until the block ends."""
    folder = cache_folder() / "items" / digest(os.fspath(source))
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                locked = stack.enter_context(exclusive(folder.with_suffix(".lock"), wait=2))
            except Taken:
                notes.info(f"Waiting for another process that is reading {source}.")
                locked = stack.enter_context(exclusive(folder.with_suffix(".lock")))
            entry = CacheEntry(folder, stamp(files))
            folder.mkdir(exist_ok=True)
            if not (folder / SOURCE_FILE).exists():
                (folder / SOURCE_FILE).write_bytes(os.fsencode(source))
            entry.path(_own_mark()).touch()
            _remove_stale(entry, locked)
            yield entry
    except OSError as error:
        raise JobError(f"Cannot use the cache in {cache_folder()}: {error.strerror}. {ADVICE}") from None


def _remove_stale(entry: CacheEntry, is_locked: bool) -> None:
    kept = (SOURCE_FILE, entry.stamp, *_stamps_used_elsewhere(entry.folder))
    if not is_locked:  # another process may still be writing
        kept += (PARTIAL,)
    for file in entry.folder.iterdir():
        if not file.name.startswith(kept):
            with suppress(PermissionError):  # Windows keeps a file that is still mapped
                file.unlink(missing_ok=True)


def _own_mark() -> str:
    return MARK + digest(platform.node())


def _stamps_used_elsewhere(folder: Path) -> list[str]:
    marks = [mark for mark in folder.glob(f"*-{MARK}*") if not mark.name.endswith(_own_mark())]
    return [mark.name.partition("-")[0] for mark in marks if time.time() - mark.stat().st_mtime < MARK_SECONDS]


def _remove_orphans(root: Path) -> None:
    """Drop the caches of sources that were moved or deleted. Another machine may still see them."""
    for marker in list(root.glob(f"*/{SOURCE_FILE}")):
        with suppress(OSError, Taken):
            if not os.path.exists(marker.read_bytes()):
                with exclusive(marker.parent.with_suffix(".lock"), wait=0):
                    if not _stamps_used_elsewhere(marker.parent):
                        shutil.rmtree(marker.parent)


def mapped_items(path: Path, shape: tuple[int, ...]) -> Items:
    """The images in a file of raw bytes, which may be larger than memory."""
    with path.open("rb") as file:
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    items = np.frombuffer(memory, np.uint8).reshape(-1, *shape)
    return _Announced(memory, items) if len(memory) >= ANNOUNCE_FROM_BYTES and hasattr(mmap, "MADV_WILLNEED") else items


@dataclass(frozen=True)
class _Announced:
    """Asks the system for a batch's items all at once.

    Left to page faults they load one by one, each with read-ahead that a random batch never uses.
    """

    memory: mmap.mmap
    items: np.ndarray

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        size = self.items.strides[0]
        for start in (rows.astype(np.int64) * size).tolist():
            inside = start % mmap.PAGESIZE
            self.memory.madvise(mmap.MADV_WILLNEED, start - inside, size + inside)
        return self.items[rows]
