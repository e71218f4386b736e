"""The run folder: its files, its lock, and finding the newest."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from disvae_cli.config.errors import DisvaeError
from disvae_cli.store.atomic import PARTIAL, check_output, replacing

RUNS = Path("runs")
CHECKPOINT, CONFIG, LOCK = "checkpoint.h5", "config.yaml", ".lock"


def newest_run() -> Path:
    checkpoints = list(RUNS.glob(f"*/{CHECKPOINT}"))
    if not checkpoints:
        raise DisvaeError(f"There is no run under ./{RUNS}. Name a run folder, or make one with: disvae train")
    return max(checkpoints, key=lambda path: path.stat().st_mtime_ns).parent


def fresh_folder(name: str) -> Path:
    """Make runs/<name>, numbered if that is taken."""
    check_output(RUNS, force=True, folder=True)
    for number in count(1):
        folder = RUNS / (name if number == 1 else f"{name}-{number}")
        try:
            folder.mkdir(parents=True)
            break
        except FileExistsError:
            continue
    return folder


def check_free(folder: Path, force: bool) -> None:
    check_output(folder, force=True, folder=True)
    if not force and any((folder / name).exists() for name in (CHECKPOINT, CONFIG)):
        raise DisvaeError(
            f"{folder} already holds a run. Continue it with --resume, choose another --out, or pass --force."
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other writers out. The system drops the lock when its holder dies, however it dies."""
    from filelock import FileLock, Timeout

    check_output(folder, force=True, folder=True)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / LOCK, blocking=False).acquire()
    except Timeout:
        raise DisvaeError(f"Another process is training in {folder}. Wait for it, or choose another --out.") from None
    with held:
        for name in (CHECKPOINT, CONFIG):
            for leftover in folder.glob(f"{PARTIAL}*-{name}"):
                leftover.unlink()
        yield


def write_config(folder: Path, settings: dict[str, Any]) -> None:
    import yaml

    with replacing(folder / CONFIG) as scratch:
        scratch.write_text(yaml.safe_dump(settings, sort_keys=False, allow_unicode=True), encoding="utf-8")
