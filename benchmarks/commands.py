"""Every job's time as a whole process and as a Python call, then training speed by input and by method."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import disvae_cli
from benchmarks.timing import DISVAE, describe_machine, disvae_json, heading, row, seconds, spread
from disvae_cli.config.methods import METHODS
from disvae_cli.data.drawn.built_in import load_built_in


def write_inputs() -> dict[str, tuple[str, int]]:
    """Each input's options, and how many steps make a fair sample of its speed."""
    scenes, rng = load_built_in("scenes"), np.random.default_rng(0)
    pictures = scenes.items[rng.choice(len(scenes), 2000, replace=False)]
    Path("folder").mkdir()
    for number, picture in enumerate(pictures[:500]):
        Image.fromarray(picture).resize((320, 240)).save(f"folder/{number}.jpg")
    np.save("grey.npy", pictures[..., 1])
    np.save("rgb.npy", pictures)
    table = rng.normal(size=(20_000, 5)) @ rng.normal(size=(5, 40))
    np.savetxt("table.csv", table, "%.5f", ",", header=",".join(f"c{k}" for k in range(40)), comments="")
    return {
        "28 x 28 grey": ("--data grey.npy --image-size 28", 300),
        "64 x 64 grey": ("--data grey.npy", 300),
        "64 x 64 RGB": ("--data rgb.npy", 200),
        "256 x 256 RGB": ("--data rgb.npy --image-size 256", 20),
        "500 JPEGs of 320 x 240": ("--data folder", 100),
        "a table of 40 columns": ("--data table.csv", 1000),
    }


def process_seconds(*words: str) -> float:
    return seconds(lambda: subprocess.run(words, capture_output=True))


def time_jobs(rounds: int) -> None:
    disvae_cli.train(steps=600, out="run")
    jobs = {
        "--help": None,
        "train --betta 4": None,
        "info run": lambda: disvae_cli.open_run("run").summary(),
        "traverse run": lambda: disvae_cli.traverse("run", output="grid.png", force=True),
        "decode run": lambda: disvae_cli.decode("run", output="prior.png", force=True),
        "encode run --limit 1000": lambda: disvae_cli.encode("run", limit=1000),
        "encode run --limit 100000": lambda: disvae_cli.encode("run", limit=100_000),
        "align run --force": lambda: disvae_cli.align("run", force=True),
        "evaluate run": lambda: disvae_cli.evaluate("run"),
        "report run": lambda: disvae_cli.report("run", output="report.html", force=True),
    }
    heading("Seconds", "Whole process", "Python call")
    row("`import torch`", spread([process_seconds(sys.executable, "-c", "import torch") for _ in range(rounds)]), "")
    for words, call in jobs.items():
        whole = [process_seconds(*DISVAE, *shlex.split(words)) for _ in range(1 if "evaluate" in words else rounds)]
        row(f"`{words}`", spread(whole), "" if call is None else spread([seconds(call)]))


def speed(words: str, steps: int) -> float:
    return disvae_json("train", *words.split(), "--steps", steps, "--out", "timed", "--force")["steps_per_second"]


def time_inputs() -> None:
    heading("Input", "Steps a second", "In fp32", "Items encoded a second")
    for name, (words, steps) in write_inputs().items():
        exact, default = speed(f"{words} --precision fp32", steps), speed(words, steps)
        rate = disvae_cli.open_run("timed").facts.items / seconds(lambda: disvae_cli.encode("timed"))
        row(name, f"{default:,.1f}", f"{exact:,.1f}", f"{rate:,.0f}")


def time_methods(rounds: int) -> None:
    """On the same networks and 64 images a step."""
    times: dict[str, list[float]] = {name: [] for name, entry in METHODS.items() if not entry.label}
    for _ in range(rounds):
        for method in times:
            options = {"data": "square", "arch": "broadcast"}
            run = disvae_cli.train(method=method, steps=200, out="timed", force=True, **options)
            times[method].append(run.facts.seconds)
    heading("Method", "Time for an image, against beta-vae")
    for method, own in times.items():
        row(method, spread([mine / base for mine, base in zip(own, times["beta-vae"], strict=True)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--parts", default="jobs,inputs,methods")
    given = parser.parse_args()
    describe_machine()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["DISVAE_CACHE_DIR"] = str(Path(scratch, "cache"))
        if "jobs" in given.parts:
            time_jobs(given.rounds)
        if "inputs" in given.parts:
            time_inputs()
        if "methods" in given.parts:
            time_methods(given.rounds)


if __name__ == "__main__":
    main()
