"""The stability file, and the folder that it shares with the runs that were trained for it."""

import json
from dataclasses import asdict
from pathlib import Path

from disvae_cli.files.atomic import replacing
from disvae_cli.files.names import CHECKPOINT, STABILITY_FILE, STABILITY_FOLDER
from disvae_cli.records.stability import Stability

FORMAT = {"format": "disvae-stability", "format_version": 1}


def stability_folder(checkpoint: Path) -> Path:
    """In the run's folder, or beside a lone checkpoint and named after it."""
    is_in_folder = checkpoint.name == CHECKPOINT
    return checkpoint.with_name(STABILITY_FOLDER if is_in_folder else f"{checkpoint.stem}-{STABILITY_FOLDER}")


def write_stability(checkpoint: Path, stability: Stability) -> None:
    with replacing(stability_folder(checkpoint) / STABILITY_FILE) as scratch:
        scratch.write_text(json.dumps(FORMAT | asdict(stability), indent=2), encoding="utf-8")


def read_stability(checkpoint: Path) -> Stability | None:
    """None if there is no readable file. `disvae stability` writes it anew."""
    try:
        stored = json.loads((stability_folder(checkpoint) / STABILITY_FILE).read_bytes())
        is_known = {name: stored.pop(name) for name in FORMAT} == FORMAT
        return Stability(**stored) if is_known else None
    except OSError, ValueError, KeyError, TypeError, AttributeError:
        return None
