"""What the files in a run's or a sweep's folder are called."""

import os
from collections.abc import Container

CHECKPOINT, CONFIG, LOCK = "checkpoint.h5", "config.yaml", ".lock"
SWEEP_FILE, SWEEP_CONFIG = "sweep.h5", "sweep.yaml"
STABILITY_FOLDER, STABILITY_FILE = "stability", "stability.json"
# What makes up a run, and a sweep, as patterns. No other job's output may replace these.
RUN_PARTS = (CHECKPOINT, CONFIG, "sweep_scores.h5")
SWEEP_TABLES = ("runs.csv", "summary.csv", "summary.md", "summary.tex")
SWEEP_FIGURES = ("violins.pdf", "violins.svg", "correlations.pdf", "correlations.svg")
SWEEP_PARTS = (SWEEP_FILE, SWEEP_CONFIG, "array-*", *SWEEP_TABLES, *SWEEP_FIGURES)


def holds_results(names: Container[str]) -> bool:
    """Whether a folder with these entries is a run or a sweep."""
    return any(
        result in names and config in names for result, config in ((CHECKPOINT, CONFIG), (SWEEP_FILE, SWEEP_CONFIG))
    )


def as_text(name: str | os.PathLike[str]) -> str:
    """A file's name need not be UTF-8, but what is drawn or stored must be."""
    return os.fsencode(name).decode(errors="backslashreplace")
