"""What the training tests share."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from disvae_cli import train
from disvae_cli.runs.run import Interrupted

DISVAE = [sys.executable, "-m", "disvae_cli"]


def assert_same_run(run, expected):
    """Weights, optimiser state, curves and codes, bit for bit."""
    assert run.step == expected.step
    np.testing.assert_equal(*({name: group for name, group in one.arrays.items() if group} for one in (run, expected)))


def interrupted(folder, monkeypatch, at_step, **options):
    """Train until Ctrl-C arrives at the given step."""

    def press(status):
        if status.step == at_step:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr("disvae_cli.runs.sessions.session.STATUS_SECONDS", -1)
    with pytest.raises(Interrupted) as stop:
        train(out=folder, progress=press, **options)
    return stop.value.run


def start(*words, program=DISVAE, **details):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*program, *map(str, words)], **pipes | details)


def finish(process):
    out, err = process.communicate(timeout=240)
    return process.returncode, out, err


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.0005)


def blobs(count=60, side=16, seed=0):
    """Small images of a square, and its position."""
    positions = np.random.default_rng(seed).integers(4, size=(count, 2))
    images = np.zeros((count, side, side, 1), np.uint8)
    for image, (row, column) in zip(images, positions * side // 4, strict=True):
        image[row : row + side // 4, column : column + side // 4] = 255
    return images, positions


def grid_of(dataset):
    """The factors' sizes, if the rows are every combination of them in row-major order."""
    values = dataset.factors.values
    sizes = tuple((values.max(0) + 1).tolist())
    return sizes if np.array_equal(np.ravel_multi_index(values.T, sizes), np.arange(len(values))) else None


def flat_table(rows, columns=10, seed=0):
    """Two causes, mixed linearly, with a little noise."""
    rng = np.random.default_rng(seed)
    mixing = np.random.default_rng(0).normal(size=(2, columns))
    return rng.uniform(-1.7, 1.7, (rows, 2)) @ mixing + rng.normal(0, 0.1, (rows, columns))
