"""The run folder: its files, its lock, and finding the newest."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from disvae_cli.config.errors import DisvaeError, notes
from disvae_cli.config.training import Config
from disvae_cli.files.atomic import PARTIAL, check_writable, replacing
from disvae_cli.files.locks import Taken, exclusive
from disvae_cli.files.names import CHECKPOINT, CONFIG, LOCK

RUNS = Path("runs")


def newest_run() -> Path:
    checkpoints = list(RUNS.glob(f"*/{CHECKPOINT}"))
    if not checkpoints:
        raise DisvaeError(f"There is no run under ./{RUNS}. Name a run folder, or make one with: disvae train")
    return max(checkpoints, key=lambda path: path.stat().st_mtime_ns).parent


def fresh_folder(name: str) -> Path:
    """Make runs/<name>, numbered if that is taken."""
    check_writable(RUNS, force=True, folder=True)
    for number in count(1):
        folder = RUNS / (name if number == 1 else f"{name}-{number}")
        try:
            folder.mkdir(parents=True)
            break
        except FileExistsError:
            continue
    return folder


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other writers out."""
    check_writable(folder, force=True, folder=True)
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            if not stack.enter_context(exclusive(folder / LOCK, wait=0)):
                notes.warning(f"This file system has no locks, so nothing keeps a second process out of {folder}.")
        except Taken:
            raise DisvaeError(
                f"Another process is training in {folder}. Wait for it, or choose another --out."
            ) from None
        for name in (CHECKPOINT, CONFIG):
            for leftover in folder.glob(f"{PARTIAL}*-{name}"):
                leftover.unlink()
        yield


def write_config(folder: Path, settings: dict[str, Any], name: str = CONFIG) -> None:
    import yaml

    with replacing(folder / name) as scratch, scratch.open("w", encoding="utf-8") as stream:
        yaml.safe_dump(settings, stream, sort_keys=False, allow_unicode=True)


def default_name(config: Config) -> str:
    return re.sub(r"[^\w.-]+", "-", f"{Path(config.data).stem}-{config.method}").strip("-.")
