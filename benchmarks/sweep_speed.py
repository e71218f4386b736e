"""Times eight short runs as one sweep, and as a loop over `train` and `evaluate`. Run it on quiet cores.

python -m benchmarks.sweep_speed [--steps 300] [--metrics default] [--rounds 3]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import product

BETAS, SEEDS = ("1", "4"), 4


def seconds(commands: list[list[str]]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        for words in commands:
            done = subprocess.run([sys.executable, "-m", "disvae_cli", *words], cwd=folder, capture_output=True)
            if done.returncode:
                sys.exit(done.stderr.decode())
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="sprites", help="a built-in name or an absolute path")
    parser.add_argument("--steps", default="300")
    parser.add_argument("--metrics", default="default")
    parser.add_argument("--rounds", type=int, default=3)
    asked = parser.parse_args()
    os.environ.pop("OMP_NUM_THREADS", None)  # the loop gets every core
    shared, metrics = ["--data", asked.data, "--steps", asked.steps], ["--metrics", asked.metrics]
    ways = {"loop": [], "sweep": [["sweep", *shared, *metrics, "--beta", ",".join(BETAS), "--seeds", str(SEEDS)]]}
    for beta, seed in product(BETAS, map(str, range(SEEDS))):
        out = f"beta-{beta}-seed-{seed}"
        ways["loop"] += [["train", *shared, "--beta", beta, "--seed", seed, "--out", out], ["evaluate", out, *metrics]]

    seconds([["train", "--data", asked.data, "--steps", "1"]])  # fills the caches for both
    times: dict[str, list[float]] = {way: [] for way in ways}
    for number in range(asked.rounds):
        for way in sorted(ways, reverse=bool(number % 2)):
            times[way].append(seconds(ways[way]))
        print(f"round {number + 1}: loop {times['loop'][-1]:.1f} s, sweep {times['sweep'][-1]:.1f} s", flush=True)
    loop, sweep = (statistics.median(times[way]) for way in ("loop", "sweep"))
    print(f"median: loop {loop:.1f} s, sweep {sweep:.1f} s, {loop / sweep:.2f}x as fast on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
