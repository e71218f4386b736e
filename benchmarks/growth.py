"""Each command's time and memory as a whole process, on a usual input and on one ten times as large. Linux only."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.scale import disvae
from benchmarks.timing import heading, row

TRAIN = "train --data t.npy --steps 200 --out run"
JOBS = {
    "rows": [
        TRAIN,
        "encode run",
        "outliers run -o odd.csv",
        "neighbours run --items 7",
        "decode run --fill -o filled.h5",
    ],
    "columns": [TRAIN, "report run", "outliers run", "export run", "name run z0=first"],
    "latents": ["evaluate codes.npz"],
    "seeds": ["sweep --resume sweep"],
}
SIZES = {"rows": 100_000, "columns": 2000, "latents": 100, "seeds": 6}


def prepare(work: Path, growing: str, size: int) -> None:
    rng, sizes = np.random.default_rng(0), {"rows": 2000, "columns": 20, growing: size}
    causes = rng.uniform(-1, 1, (15_000 if growing == "latents" else sizes["rows"], 4)).astype(np.float32)
    table = causes @ rng.standard_normal((4, sizes.get("latents", sizes["columns"])), np.float32)
    table += 0.3 * rng.standard_normal(table.shape, np.float32)
    np.save(work / "t.npy", table)
    if growing == "latents":
        np.savez(work / "codes.npz", mean=table, factors=(causes * 4 + 4).astype(int))
    if growing == "seeds":
        disvae(
            work, *["sweep", "--data", "t.npy", "--steps", "20", "--metrics", "kl", "--out", "sweep", "--seeds"], size
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("growing", nargs="*", default=list(JOBS), help=f"any of {', '.join(JOBS)}")
    heading("Command", "Growing", "Seconds", "MB")
    for growing in parser.parse_args().growing:
        sizes, measured = (SIZES[growing], 10 * SIZES[growing]), []
        for size in sizes:
            with tempfile.TemporaryDirectory() as scratch:
                prepare(Path(scratch), growing, size)
                measured.append([disvae(Path(scratch), *job.split()) for job in JOBS[growing]])
        for job, small, large in zip(JOBS[growing], *measured, strict=True):
            times, memory = f"{small.seconds:.1f}, {large.seconds:.1f}", f"{small.megabytes:.0f}, {large.megabytes:.0f}"
            row(f"`{job.split()[0]}`", f"{sizes[0]:,} to {sizes[1]:,} {growing}", times, memory)


if __name__ == "__main__":
    main()
