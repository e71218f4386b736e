"""Large inputs through the real `disvae` command: training from a big HDF5 file, and encoding many files.

    python -m benchmarks.scale [--gigabytes 6] [--files 100000]

Linux only, as it reads anonymous memory from /proc. It needs a little more free disk than --gigabytes.
"""

import argparse
import io
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import h5py
import numpy as np
from PIL import Image

from disvae_cli.data.drawn.built_in import BUILT_IN

SLAB = 15_000
CHUNKS = (SLAB, 4, 4, 1)  # what h5py chooses for Shapes3D: one image is spread over 768 chunks
SMALL = 2_000


@dataclass(frozen=True)
class Measured:
    seconds: float
    megabytes: float  # peak anonymous memory, sampled every 10 ms
    output: str

    @property
    def steps_per_second(self) -> float:
        return float(json.loads(self.output)["steps_per_second"])


def disvae(work: Path, *words: object) -> Measured:
    command = [sys.executable, "-m", "disvae_cli", *map(str, words)]
    environment = {**os.environ, "DISVAE_CACHE_DIR": str(work / "cache")}
    start, peak = time.perf_counter(), 0
    with (work / "out").open("w") as out, (work / "err").open("w") as err:
        process = subprocess.Popen(command, cwd=work, env=environment, stdout=out, stderr=err)
        while process.poll() is None:
            if found := re.search(r"RssAnon:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text()):
                peak = max(peak, int(found[1]))
            time.sleep(0.01)
    if process.returncode:
        sys.exit((work / "err").read_text())
    return Measured(time.perf_counter() - start, peak * 1024 / 1e6, (work / "out").read_text())


def write_large(path: Path, slab: np.ndarray, copies: int) -> None:
    """The first slab's compressed chunks are repeated, which is quick to write and no quicker to read."""
    with h5py.File(path, "w") as file:
        images = file.create_dataset("images", (copies * SLAB, 64, 64, 3), "u1", chunks=CHUNKS, compression="gzip")
        images[:SLAB] = slab
        file.flush()
        for corner in [images.id.get_chunk_info(n).chunk_offset for n in range(images.id.get_num_chunks())]:
            _, packed = images.id.read_direct_chunk(corner)
            for copy in range(1, copies):
                images.id.write_direct_chunk((copy * SLAB, *corner[1:]), packed)


def training(work: Path, slab: np.ndarray, gigabytes: float, steps: int, rounds: int) -> None:
    copies = math.ceil(gigabytes * 1e9 / slab.nbytes)
    write_large(work / "large.h5", slab, copies)
    np.save(work / "small.npy", slab[:SMALL])

    def train(data: str, name: str, steps: int) -> Measured:
        return disvae(work, "train", "--data", data, "--steps", steps, "--out", name, "--json")

    print(f"Training on {copies * SLAB:,} images, {copies * slab.nbytes / 1e9:.2f} GB, in gzip chunks of {CHUNKS}")
    first = train("large.h5", "first", 10)
    print(f"  filling the cache, then 10 steps  {first.seconds:7.1f} s        {first.megabytes:6.0f} MB anonymous")
    pairs = [(train("small.npy", f"small{n}", steps), train("large.h5", f"large{n}", steps)) for n in range(rounds)]
    speeds = []
    for label, runs in zip((f"{SMALL:,} images, all in memory", "cached"), zip(*pairs, strict=True), strict=True):
        speeds.append(median(run.steps_per_second for run in runs))
        print(f"  {label:32}  {speeds[-1]:7.1f} steps/s  {max(run.megabytes for run in runs):6.0f} MB anonymous")
    print(f"  cached speed is {speeds[1] / speeds[0]:.0%} of in-memory ({steps} steps, median of {rounds})")


def encoding(work: Path, slab: np.ndarray, most: int) -> None:
    pictures = []
    for image in slab[:1000]:
        Image.fromarray(image).save(stream := io.BytesIO(), "PNG")
        pictures.append(stream.getvalue())
    print("Encoding 64 x 64 RGB PNG files")
    for count in (most // 10, most):
        (folder := work / f"files{count}").mkdir()
        for n in range(count):
            (folder / f"{n}.png").write_bytes(pictures[n % len(pictures)])
        for state in ("cold", "warm"):
            run = disvae(work, "encode", "first", "--data", folder, "-o", f"{state}{count}.h5")
            label = f"{count:,} files, {state} cache"
            print(f"  {label:32}  {run.seconds:7.1f} s        {run.megabytes:6.0f} MB anonymous")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gigabytes", type=float, default=6, help="the HDF5 file's unpacked size")
    parser.add_argument("--files", type=int, default=100_000, help="the larger folder; the smaller is a tenth of it")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--scratch", help="a folder on a disk with room (default: the system's temporary folder)")
    options = parser.parse_args()
    scenes = BUILT_IN["scenes"]
    slab = scenes[np.random.default_rng(0).choice(len(scenes), SLAB, replace=False)]
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        work = Path(scratch).absolute()
        training(work, slab, options.gigabytes, options.steps, options.rounds)
        encoding(work, slab, options.files)


if __name__ == "__main__":
    main()
