"""The verdict, names, search, edits and export."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from disvae_cli import decode, encode, export, neighbours, open_run, outliers, train
from disvae_cli.alignment.rings import Ring
from disvae_cli.api.verdict import quick_evaluation, verdict
from disvae_cli.runs.weights import as_arrays
from disvae_cli.store.checkpoint import write_checkpoint
from disvae_cli.store.scores import read_scores
from disvae_cli.training.axes import cut_ring
from tests.small_runs import read_csv

RNG = np.random.default_rng(8)


def test_the_verdict_gives_the_fit_and_one_thing_to_try(table):
    run = open_run(table / "run")
    evaluation = quick_evaluation(run)
    assert (
        f"{evaluation.scores['explained']:.2%} of the variance of 30 held-out items; PCA" in verdict(run, evaluation)[0]
    )
    behind = replace(evaluation, scores={"explained": 0.5, "explained_pca": 0.9})
    rising = {"step": np.array([10, 20, 30]), "loss": np.array([50.0, 20, 30])}
    assert "--steps 20" in verdict(replace(run, arrays=run.arrays | {"holdout": rising}), evaluation)[-1]
    assert "lower --beta" in verdict(run, behind)[-1]
    full = run.arrays["sample"] | {"mean": RNG.normal(size=run.sample.mean.shape)}
    fair = replace(evaluation, scores={"explained": 0.9, "explained_pca": 0.9})
    assert "--latents 6" in verdict(replace(run, arrays=run.arrays | {"sample": full}), fair)[-1]


def test_a_name_is_used_everywhere_and_survives_more_training(disvae, table):
    before = open_run(shutil.copytree(table / "run", "run"))
    index = int(before.sample.order()[0])
    disvae("name", "run", f"z{index}=body size")
    assert open_run("run").weights_id == before.weights_id
    disvae("encode", "run", "-o", "codes.csv")
    assert read_csv("codes.csv")[0][1 + index] == "body size" and "body size" in disvae("evaluate", "run").out
    np.testing.assert_allclose(decode("run", "codes.csv").codes, encode("run").encoded.mean, atol=1e-5)
    assert decode("run", items="@3", set="body size=1.5").codes[0, index] == 1.5
    disvae("traverse", "run", "--latents", "body size")
    for bad in ("body size", "z9", "a,b", "=1+1", "logvar0", ""):
        disvae("name", "run", f"{(index + 1) % 3}={bad}", status=2)
    assert train(resume="run", steps=205).latents[index].name == "body size"


def test_neighbours_are_the_nearest_whatever_the_blocks(table, monkeypatch):
    monkeypatch.setattr("disvae_cli.data.rows.MOST_BLOCK_ROWS", 7)
    encoded = encode(table / "run").encoded
    distances = np.linalg.norm((encoded.mean - encoded.mean[5])[:, open_run(table / "run").sample.active()], axis=1)
    found = neighbours(table / "run", items="@5", count=4)
    assert found.ids == [f"@{row}" for row in distances.argsort()[1:5]]
    np.testing.assert_allclose(found.scores, np.sort(distances)[1:5], atol=1e-4)


def test_a_new_picture_finds_its_like_and_an_item_morphs_into_another(disvae, photos):
    Image.new("RGB", (40, 24), (250, 250, 255)).save("new.png")
    assert (
        "é [b]<i>.png" in disvae("neighbours", photos / "run", "--like", "new.png", "--count", 1, "-o", "like.png").out
    )
    disvae("neighbours", photos / "run", "--like", "new.png", "-o", "new.png", "--force", status=2)
    path = decode(photos / "run", items="2.png,b/x.png", between=3).codes
    np.testing.assert_allclose(path[1], decode(photos / "run", items="2.png,b/x.png").codes.mean(0), atol=1e-5)


def test_shuffled_rows_and_a_wild_cell_lead_the_outliers(disvae):
    rows = RNG.uniform(-1, 1, (1000, 2)) @ RNG.normal(size=(2, 14)) + RNG.normal(0, 0.05, (1000, 14))
    rows[:9], rows[9, 3] = RNG.permuted(rows, axis=0)[:9], 1e4
    pd.DataFrame(rows, [f"={row}" for row in range(1000)]).add_prefix("x").to_csv("t.csv", index_label="id")
    assert set(outliers(train(data="t.csv", steps=200, out="run"), count=10).rows) == set(range(10))
    disvae("outliers", "run", "-o", "odd.csv")
    assert read_csv("odd.csv")[0] == ["id", "score", "p_value"] and read_csv("odd.csv")[1][0] == "'=9"


def test_a_row_with_no_id_is_shown_with_its_line_in_the_file(disvae):
    lines = [f"{x:.2f},{2 * x:.2f}" for x in RNG.uniform(-1, 1, 60)]
    lines[30] = "500.5,0.5"
    Path("t.csv").write_text("\n".join(["a,b", *lines[:5], "", *lines[5:]]))
    disvae("train", "--data", "t.csv", "--steps", 20, "--out", "run")
    assert "30 (line 33)" in disvae("outliers", "run", "--count", 1).out


def mixed_table():
    cause = RNG.normal(size=(200, 1))
    numbers = np.where(RNG.random((200, 5)) < 0.1, np.nan, 40 + cause + RNG.normal(0, 0.2, (200, 5)))
    return np.c_[numbers, cause > 0].astype(np.float32)


EXPORTED = [{"arch": "broadcast"}, {"arch": "mosaic", "method": "joint-vae"}]
RARER = [{}, {"arch": "burgess", "method": "qlae"}, {"arch": "mosaic", "method": "tripod"}]
RARER += [{"arch": "locatello", "method": "lsbd-vae", "labelled": 0}, {"arch": "style"}, {"arch": "mlp"}]


@pytest.mark.parametrize("options", [*EXPORTED, *(pytest.param(one, marks=pytest.mark.on_request) for one in RARER)])
def test_exported_graphs_match_at_any_batch_size(tmp_path, options):
    from onnxruntime import InferenceSession

    x = RNG.integers(256, size=(20, 32, 32, 3), dtype=np.uint8) if options else mixed_table()
    options = options if "method" in options else options | {"alignments": 1}
    run = train(data=x, steps=5, batch_size=8, precision="fp32", out=tmp_path / "run", **options)
    if getattr(run.model.latent, "rings", None) is not None:  # as most whole runs have
        cut_ring(run.model, Ring((0, 1), np.zeros(2), emptiest=0.0, radius=1.0, spread=0.5, gain=1))
        write_checkpoint(run.path, replace(run, arrays=run.arrays | {"model": as_arrays(run.model.state_dict())}))
        run = open_run(run.path)
    folder = export(run, output=tmp_path / "model")
    encoder, decoder = (InferenceSession(folder / f"{half}.onnx") for half in ("encoder", "decoder"))
    assert json.loads((folder / "model.json").read_text())["x"]["shape"] == [None, *x.shape[1:]]
    codes = encode(run, data=x, precision="fp32").encoded.mean
    decoded = decode(run, codes, precision="fp32")
    for count in (1, 7):
        np.testing.assert_allclose(encoder.run(["mean"], {"x": x[:count]})[0], codes[:count], atol=1e-4)
        np.testing.assert_allclose(decoder.run(["x"], {"z": codes[:count]})[0], decoded.expected[:count], atol=1e-4)


@pytest.mark.on_request
def test_an_exported_table_model_takes_its_covariates(tmp_path):
    from onnxruntime import InferenceSession

    x, is_rare = np.nan_to_num(mixed_table()[:, :5], nan=40), np.arange(200) < 70
    frame = pd.DataFrame(x + is_rare[:, None]).add_prefix("x").assign(site=np.where(is_rare, "B", "A"))
    run = train(data=frame, covariates="site", steps=5, out=tmp_path / "run")
    encoder = InferenceSession(export(run, output=tmp_path / "model") / "encoder.onnx")
    given = {"x": frame.iloc[:, :5].to_numpy(np.float32), "covariates": np.float32(is_rare[:, None] * [0, 1])}
    np.testing.assert_allclose(encoder.run(["mean"], given)[0], encode(run, data=frame).encoded.mean, atol=1e-4)


def test_scores_come_with_their_levels_on_one_screen(disvae, sprites_run):
    out = disvae("evaluate", shutil.copytree(sprites_run, "run"), "--exclude-factors", "orientation,posX,posY").out
    assert len(out.splitlines()) <= 24 and "Perfect" in out and "a factor's best latent" in out
    levels = read_scores(Path("run/scores.h5")).levels
    np.testing.assert_allclose([levels["mig"], levels["dci_disentanglement"]], [[0, 1], [0, 1]], atol=0.05)
    np.testing.assert_allclose([levels["factor"], levels["explicitness"]], [[0.5, 1], [0.5, 1]], atol=0.25)
