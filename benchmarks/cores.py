"""The default recipe on one core, on all, and beside other work; and whole runs beside another version's.

Linux only.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

from benchmarks.timing import DISVAE, compare, describe_machine, heading, output_of, row, seconds, spread
from disvae_cli import evaluate

FROM_PYTHON = """
import sys, tempfile, torch, disvae_cli
with tempfile.TemporaryDirectory() as folder:
    print(disvae_cli.train(steps=sys.argv[1], out=folder).summary()["steps_per_second"])
"""
BUSY = "while True: pass"


@contextmanager
def beside(program: str) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as scratch:
        other = subprocess.Popen([sys.executable, "-c", program, "100000"], env=os.environ | {"TMPDIR": scratch})
        try:
            yield
        finally:
            other.kill()
            other.wait()


def rate(steps: int, threads: int | None = None, other: str | None = None) -> float:
    """From Python, with torch imported first and no setting made."""
    with beside(other) if other else nullcontext():
        limit = [f"OMP_NUM_THREADS={threads}"] if threads else []
        return float(output_of("env", *limit, sys.executable, "-c", FROM_PYTHON, steps))


def whole_runs(other: Path, seeds: list[str], real: str | None, keep: Path) -> None:
    heading("Version", "Seed", "Seconds", "MIG", "Rec + 4 KL")
    ratios = []
    for seed in seeds:
        times = []
        for name, source in (("other", other), ("this", Path.cwd())):
            run = keep.absolute() / f"{name}-{seed}"
            words = [*DISVAE, "train", "--beta", "4", "--seed", seed, "--out", run, "--force"]
            times.append(seconds(partial(subprocess.run, words, cwd=source, check=True, capture_output=True)))
            scores = evaluate(run, data=real, metrics="mig,reconstruction,kl").scores
            row(
                name,
                seed,
                f"{times[-1]:.0f}",
                f"{scores['mig']:.3f}",
                f"{scores['reconstruction'] + 4 * scores['kl']:.1f}",
            )
        ratios.append(times[0] / times[1])
    print(f"This version is {spread(ratios)} times as fast.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--against", type=Path, help="a checkout of another version, to time whole runs beside")
    parser.add_argument("--seeds", default="10,11,12")
    parser.add_argument("--real", help="a file of real dSprites, on which to score the whole runs")
    parser.add_argument("--out", type=Path, default=Path("runs/cores"))
    given = parser.parse_args()
    describe_machine()
    if given.against:
        whole_runs(given.against, given.seeds.split(","), given.real, given.out)
        return
    contenders = {
        "one thread": partial(rate, given.steps, threads=1),
        "the default": partial(rate, given.steps),
        "the default, beside a busy process": partial(rate, given.steps, other=BUSY),
        "the default, beside a second run": partial(rate, given.steps, other=FROM_PYTHON),
    }
    compare("Steps a second", contenders, "one thread", given.rounds)


if __name__ == "__main__":
    main()
