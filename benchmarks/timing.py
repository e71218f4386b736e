"""What the benchmarks share: running disvae, and printing rounds of measurements."""

import json
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

DISVAE = (sys.executable, "-m", "disvae_cli")


def output_of(*words: object) -> str:
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, words))} failed:\n{done.stderr}")
    return done.stdout


def disvae_json(*words: object) -> dict[str, Any]:
    return json.loads(output_of(*DISVAE, *words, "--json"))


def seconds(job: Callable[[], object]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def spread(values: Sequence[float], digits: int = 2) -> str:
    """The median, with the range if there is one."""
    middle = f"{statistics.median(values):,.{digits}f}"
    return middle if len(values) == 1 else f"{middle} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def describe_machine() -> None:
    print(f"{platform.machine()}, Python {platform.python_version()}, torch {version('torch')}")


def compare(title: str, contenders: dict[str, Callable[[], float]], baseline: str, rounds: int) -> None:
    """Measure each contender's rate in turn, `rounds` times over, and print its ratio to the baseline in each round."""
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            rates[name].append(measure())
    heading(title, "Rate", f"Against {baseline}")
    for name, own in rates.items():
        row(name, spread(own, 0), spread([mine / base for mine, base in zip(own, rates[baseline], strict=True)]))
