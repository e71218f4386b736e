"""Which files of a folder are its pictures."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from disvae_cli.config.errors import DisvaeError
from disvae_cli.files.names import holds_results

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
PICTURE_SUFFIX = re.compile(f"({'|'.join(map(re.escape, PICTURE_SUFFIXES))})$", re.I)


@dataclass
class Contents:
    pictures: list[str] = field(default_factory=list)  # relative to the root
    others: Counter[str] = field(default_factory=Counter)  # by suffix
    folders: dict[Path, int] = field(default_factory=dict)  # each one that is read, resolved, and the pictures under it
    linked: set[Path] = field(default_factory=set)  # where the pictures that are links lead


def is_passed_over(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def walk(root: Path) -> Contents:
    """Hidden entries are no data, and neither are the runs and sweeps inside the folder."""
    found = Contents()

    def visit(folder: str, prefix: str, above: tuple[Path, ...]) -> None:
        if (real := Path(folder).resolve()) in above:  # a link back up the tree
            return
        with os.scandir(folder) as listing:
            entries = {entry.name: entry for entry in listing if not is_passed_over(entry.name)}
        if above and holds_results(entries):
            return
        before = len(found.pictures)
        for name, entry in entries.items():
            suffix = os.path.splitext(name)[1].lower()
            if entry.is_dir():
                visit(entry.path, f"{prefix}{name}/", (*above, real))
            elif suffix in PICTURE_SUFFIXES and (entry.is_file() or not os.path.exists(entry.path)):
                found.pictures.append(prefix + name)
                if entry.is_symlink():
                    found.linked.add(Path(os.path.realpath(entry.path)))
            else:
                found.others[suffix] += 1
        found.folders[real] = len(found.pictures) - before

    try:
        visit(os.fspath(root), "", ())
    except OSError as error:
        raise DisvaeError(f"Cannot read {error.filename}: {error.strerror}.") from None
    return found
