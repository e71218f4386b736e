"""Files that a release wrote, in tests/released/VERSION. They must open, whole, for good: never rewrite them."""

from pathlib import Path

import h5py
import numpy as np
import pytest

from disvae_cli import decode, encode, open_run, train
from disvae_cli.data.latents import read_latents
from disvae_cli.store.scores import read_scores

pytestmark = pytest.mark.parametrize(
    "folder", sorted(Path(__file__).with_name("released").iterdir()), ids=lambda p: p.name
)


def test_a_released_checkpoint_gives_the_stored_codes(folder):
    stored, fresh = read_latents(folder / "latents.h5"), encode(folder, limit=50, precision="fp32", device="cpu")
    assert list(fresh.ids) == list(stored.ids) and stored.factors.names == ("x", "y")
    assert stored.encoded.mean.std(0).max() > 0.1
    np.testing.assert_allclose(fresh.encoded.mean, stored.encoded.mean, atol=1e-4)
    np.testing.assert_allclose(fresh.encoded.logvar, stored.encoded.logvar, atol=1e-4)


def test_a_released_checkpoint_draws_the_stored_images(folder):
    images = decode(folder, folder / "latents.h5", precision="fp32", device="cpu").values
    with h5py.File(folder / "decoded.h5") as file:
        np.testing.assert_allclose(images * 255, file["images"], atol=0.6)


def test_a_released_checkpoint_resumes(folder, tmp_path):
    before = open_run(folder)
    after = train(resume=folder, steps=before.step + 2, out=tmp_path)
    assert np.array_equal(after.history["loss"][: before.step], before.history["loss"])
    assert after.facts.terms["loss"] < before.history["loss"][0]


def test_released_scores_open(folder):
    scores = read_scores(folder / "scores.h5")
    assert scores.weights_id == open_run(folder).weights_id
    assert scores.scores.keys() >= {"mig", "kl"} and scores.information.shape == (2, 10)
