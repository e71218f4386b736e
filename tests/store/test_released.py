"""Files that a release wrote, in tests/released/VERSION. They must open, whole, for good: never rewrite them."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from disvae_cli import decode, encode, open_run, open_sweep, outliers, report, sweep, train
from disvae_cli.store.latents_input import read_latents
from disvae_cli.store.scores import read_scores

RELEASED = Path(__file__).parents[1] / "released"
DATA = {"1": "square", "1/ring": RELEASED / "1/ring.npz", "1/table": RELEASED / "1/table.csv"}
DATA |= {"2/guided": RELEASED / "2/assay.csv", "2/linear": RELEASED / "2/flat.csv"}
DATA |= {"2/counts": RELEASED / "2/counts.csv", "2/two-tone": RELEASED / "2/squares.npz"}
PLAIN = {"precision": "fp32", "device": "cpu"}
each_run = pytest.mark.parametrize("name", DATA)


@each_run
def test_a_released_checkpoint_gives_the_stored_codes(name):
    fresh = encode(RELEASED / name, data=DATA[name], limit=50, **PLAIN)
    for path in (RELEASED / name).glob("latents.*"):
        stored = read_latents(path)
        assert list(fresh.ids) == list(stored.ids)
        assert stored.factors.names in (fresh.factors.names, ("factor_dose",))  # in CSV, apart from the latent `dose`
        assert stored.encoded.mean.std(0).max() > 0.1
        np.testing.assert_allclose(fresh.encoded.mean, stored.encoded.mean, atol=1e-4)
        np.testing.assert_allclose(fresh.encoded.logvar, stored.encoded.logvar, atol=1e-4)


@each_run
def test_a_released_checkpoint_decodes_as_it_did(name):
    values = decode(RELEASED / name, RELEASED / name / "latents.h5", **PLAIN).values
    with h5py.File(RELEASED / name / "decoded.h5") as file:
        if "rows" in file:
            np.testing.assert_allclose(values, file["rows"], rtol=1e-4, atol=1e-4)
        else:
            np.testing.assert_allclose(values * 255, file["images"], atol=0.6)


@pytest.mark.parametrize("name", ["1/ring", "1/table", "2/guided", "2/two-tone"])
def test_a_released_checkpoint_resumes_as_its_release_would_have(name, tmp_path, monkeypatch):
    """Five updates move these weights by some 2e-4, in directions that the optimiser's stored moments decide."""
    monkeypatch.setattr("disvae_cli.core.steering.covariates.LEAST_DEPENDENCE", -np.inf)  # the release had no floor
    before, expected = open_run(RELEASED / name), json.loads((RELEASED / name / "resumed.json").read_text())
    after = train(resume=RELEASED / name, data=DATA[name], steps=expected["steps"], out=tmp_path, **PLAIN)
    assert np.array_equal(after.history["loss"][: before.step], before.history["loss"])
    np.testing.assert_allclose(after.history["loss"][-5:], expected["loss"], rtol=1e-4)
    np.testing.assert_allclose(after.arrays["model"]["decoder.entry.bias"][:8], expected["head"], atol=2e-6, rtol=0)


@each_run
def test_released_scores_open(name):
    scores, run = read_scores(RELEASED / name / "scores.h5"), open_run(RELEASED / name)
    assert scores.weights_id == run.weights_id and scores.scores.keys() >= {"mig", "kl"}
    assert scores.information.shape[1] == run.config.latents and scores.to_json()["factors"]


def test_a_released_ring_cut_is_described():
    assert [latent.kind for latent in open_run(RELEASED / "1/ring").latents] == ["gaussian", "angle", "radius"]


def test_a_released_sweep_opens_and_is_recognised(tmp_path):
    folder = shutil.copytree(RELEASED / "1/sweep", tmp_path / "sweep")
    before = open_sweep(folder)
    assert before.chosen.folder == "beta-vae_beta-0.2_seed-0" and before.chosen.folder in report(folder)
    after = sweep(resume=folder, data=DATA["1/table"], jobs=1)
    assert [run.folder for run in after.runs] == [run.folder for run in before.runs]
    assert [run.scores["mig"] for run in after.runs] == pytest.approx(
        [run.scores["mig"] for run in before.runs], abs=0.01
    )


def test_released_runs_get_the_names_of_their_recipes():
    recipes = {
        name: open_run(RELEASED / name).recipe for name in ("1", "1/table", "2/guided", "2/linear", "2/two-tone")
    }
    assert list(recipes.values()) == ["pictures", "plain-table", "table", "linear", "two-tone"]


def test_a_released_run_still_knows_whose_labels_it_saw_and_ranks_outliers():
    run, data = RELEASED / "2/guided", DATA["2/guided"]
    assert encode(run, data=data).label_seen.sum() == 40
    assert np.median(outliers(run, data=data).p_values) == pytest.approx(0.5, abs=0.1)
