"""Runs that train in a moment, for the tests of the commands that look inside a run."""

import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from disvae_cli import train
from disvae_cli.runs.run import open_run
from disvae_cli.store.checkpoint import write_checkpoint

PHOTOS = ["2.png", "10.png", "a/x.png", "b/x.png", "b/x.bmp", "=1+1.png", "é [b]<i>.png"]
COLUMNS = ["mass", "=length", "</script><b>$\\oops$", "still"]
FACTOR = "<img src=x>$\\é$"


def read_csv(path):
    with open(path, encoding="utf-8", newline="") as stream:
        return list(csv.reader(stream))


def collapsed(folder, copy):
    """A copy of a run in which every item had the same code."""
    run = open_run(shutil.copytree(folder, copy))
    sample = run.arrays["sample"] | {"mean": np.zeros_like(run.sample.mean)}
    write_checkpoint(run.path, replace(run, arrays=run.arrays | {"sample": sample}))
    return copy


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """A folder with `photos`, seven flat 12 x 20 pictures from black to white, and `run`."""

    folder = tmp_path_factory.mktemp("photos")
    for place, name in enumerate(PHOTOS):
        (folder / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        level = round(255 * place / (len(PHOTOS) - 1))
        Image.new("RGB", (20, 12), (level, level, 255 * (place > 2))).save(folder / "photos" / name)
    options = {"arch": "mlp", "optimiser": "adam", "lr": 0.002, "batch_size": 7, "precision": "fp32"}
    train(data=folder / "photos", image_size="12x20", steps=300, beta=0.05, latents=3, out=folder / "run", **options)
    return folder


def table_and_run(folder, recipe, **options):
    """A folder with `table.csv` and `run`. Its first three columns follow one cause, and the last is constant."""
    cause = np.random.default_rng(0).uniform(-1, 1, 300)
    with open(folder / "table.csv", "w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["id", *COLUMNS, FACTOR])
        for row, x in enumerate(cause):
            writer.writerow(
                [f"@{row}", round(5e6 + 1e6 * x), f"{2 - x:.3f}", f"{x:.3f}", 7, "+big" if x > 0 else "small"]
            )
    run = train(data=folder / "table.csv", steps=200, latents=3, holdout=0.1, out=folder / "run", **options)
    assert run.config.recipe == recipe
    return folder


@pytest.fixture(scope="session")
def usual_table(tmp_path_factory):
    return table_and_run(tmp_path_factory.mktemp("usual"), "table")


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """With a beta of its own, so that no latent is dropped and PCA never takes the network's place."""
    return table_and_run(tmp_path_factory.mktemp("table"), "plain-table", beta=0.2)


@pytest.fixture(scope="session")
def circles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("circles")
    train(data="arrow", image_size=8, method="lsbd-vae", arch="mlp", steps=30, batch_size=16, holdout=0, out=folder)
    return folder


@pytest.fixture(scope="session")
def quantised(tmp_path_factory):
    """Trained on an array of two-channel images, which it does not hold."""

    folder = tmp_path_factory.mktemp("quantised")
    images = np.random.default_rng(0).integers(256, size=(40, 1, 1, 2), dtype=np.uint8) * np.ones((8, 8, 1), np.uint8)
    train(data=images, image_size=8, method="qlae", arch="mlp", levels=5, latents=3, steps=30, out=folder)
    return folder
