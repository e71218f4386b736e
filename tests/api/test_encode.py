"""`disvae encode`."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from disvae_cli import DisvaeError, encode
from disvae_cli.api import encode as encoding
from disvae_cli.runs.inference import Inference
from disvae_cli.runs.run import open_run
from disvae_cli.store.latents_input import read_latents
from tests.small_runs import FACTOR, PHOTOS, read_csv


def test_the_hdf5_layout(disvae, sprites_run):
    disvae("encode", sprites_run, "--limit", 300, "-o", "codes.h5")
    run = open_run(sprites_run)
    with h5py.File("codes.h5") as file:
        rows = np.array(file["ids"].asstr()[:], int)
        assert len(rows) == 300
        assert (np.diff(rows) > 0).all()
        expected = Inference(run).encode(run.dataset().items, rows)
        assert file["mean"].dtype == file["logvar"].dtype == np.float32
        np.testing.assert_array_equal(file["mean"], expected.mean)
        np.testing.assert_array_equal(file["logvar"], expected.logvar)
        np.testing.assert_array_equal(file["factors"], np.stack(np.unravel_index(rows, (3, 6, 40, 32, 32)), 1))
        assert list(file["factors"].attrs["names"]) == ["shape", "scale", "orientation", "posX", "posY"]
        assert file["mean"].attrs["kind"] == "gaussian"
        assert (file.attrs["format_version"], file.attrs["weights_id"]) == (1, run.weights_id)


@pytest.mark.parametrize("name", ["codes.h5", "codes.csv", "codes.h5ad"])
def test_blocks_join_up_and_read_back(disvae, usual_table, monkeypatch, name):
    whole = encode(usual_table / "run", precision="fp32")
    monkeypatch.setattr(encoding, "BLOCK_ROWS", 47)
    disvae("encode", usual_table / "run", "--precision", "fp32", "-o", name)
    read = read_latents(name)
    np.testing.assert_allclose(read.encoded.mean, whole.encoded.mean, atol=1e-5)
    np.testing.assert_allclose(read.encoded.logvar, whole.encoded.logvar, atol=1e-5)
    assert list(read.ids) == [f"@{row}" for row in range(300)]
    assert read.factors.columns == whole.factors.columns
    np.testing.assert_array_equal(read.factors.values, whole.factors.values)


def test_csv_is_exact_repeatable_and_runs_no_formula(usual_table, tmp_path):
    first, _ = (encode(usual_table / "run", output=tmp_path / name) for name in ("a.csv", "b.csv"))
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()
    header, *rows = read_csv(tmp_path / "a.csv")
    assert header == ["id", "z0", "z1", "z2", "logvar0", "logvar1", "logvar2", FACTOR]
    assert rows[0][0] == "'@0"
    assert {row[-1] for row in rows} == {"'+big", "small"}
    np.testing.assert_array_equal(np.array([row[1:4] for row in rows], np.float32), first.encoded.mean)


def test_csv_labels_keep_their_values_and_never_pass_for_codes(disvae, photos):
    Path("labels.csv").write_text("file,z7,tilt\n2.png,1,-3\n10.png,0,5\n")
    disvae("encode", photos / "run", "--factors", "labels.csv", "-o", "codes.csv")
    header, *rows = read_csv("codes.csv")
    labels = {row[0]: row[-2:] for row in rows}
    assert header[-2:] == ["factor_z7", "tilt"]
    assert (labels["2.png"], labels["10.png"], labels["a/x.png"]) == (["1", "-3"], ["0", "5"], ["", ""])
    assert read_latents("codes.csv").encoded.mean.shape == (7, 3)


def test_ids_stay_with_their_items_when_one_is_corrupt(photos, tmp_path):
    clean = encode(photos / "run", precision="fp32")
    assert sorted(clean.ids) == sorted(PHOTOS)
    (shutil.copytree(photos / "photos", tmp_path / "new") / "10.png").write_bytes(b"broken")
    rest = encode(photos / "run", data=tmp_path / "new", skip_corrupt=True, precision="fp32")
    assert sorted(rest.ids) == sorted(set(PHOTOS) - {"10.png"})
    np.testing.assert_allclose(rest.encoded.mean, clean.encoded.mean[list(map(clean.ids.index, rest.ids))], atol=1e-5)


def test_other_kinds_of_latent(circles, quantised, tmp_path):
    encode(circles, limit=50, output=tmp_path / "angles.h5")
    angles = read_latents(tmp_path / "angles.h5")
    assert (angles.encoded.kind, angles.factors.columns[0].period) == ("circular", 64)
    encode(quantised, data=np.full((4, 8, 8, 2), 90, np.uint8), output=tmp_path / "levels.h5")
    levels = read_latents(tmp_path / "levels.h5").encoded
    assert (levels.kind, levels.logvar) == ("quantised", None)
    assert np.isin(levels.mean, np.sort(open_run(quantised).arrays["model"]["latent.levels"])).all()


def test_default_outputs_are_replaced_and_named_ones_are_not(disvae, usual_table):
    shutil.copytree(usual_table / "run", "runs/one")
    for _ in range(2):
        assert "runs/one/latents.h5" in disvae("encode").out
    Path("latents.h5").write_text("mine")
    shutil.copy(usual_table / "run/checkpoint.h5", ".")
    assert "checkpoint-latents.h5" in disvae("encode", "checkpoint.h5").out
    assert "--force" in disvae("encode", "-o", "latents.h5", status=2).err
    assert Path("latents.h5").read_text() == "mine"
    disvae("encode", "-o", "latents.h5", "--force")
    assert h5py.is_hdf5("latents.h5")
    for source in "runs/one/checkpoint.h5", usual_table / "table.csv":
        assert "would replace the input" in disvae("encode", "-o", source, "--force", status=2).err


def test_a_failure_half_way_leaves_nothing(disvae, usual_table, monkeypatch, tmp_path):
    encoded = encoding._encoded

    def fail_later(job, rows, part):
        if part.start:
            raise DisvaeError("stop")
        return encoded(job, rows, part)

    monkeypatch.setattr(encoding, "BLOCK_ROWS", 100)
    monkeypatch.setattr(encoding, "_encoded", fail_later)
    disvae("encode", usual_table / "run", "-o", "codes.h5", status=2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["-o", "codes.npz"], ".h5"), (["--limit", 0], "--limit"), (["--data", "sprites"], "trained on rows of")],
)
def test_wrong_calls(disvae, usual_table, words, cause):
    assert cause in disvae("encode", usual_table / "run", *words, status=2).err
