"""Well-parted groups become a class latent, which every command obeys."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import adjusted_rand_score

from disvae_cli import decode, encode, name, train, traverse
from disvae_cli.alignment.clusters import find_clusters
from disvae_cli.config.errors import DisvaeError
from disvae_cli.runs.tracing import decoder_steps
from disvae_cli.runs.weights import load_model
from disvae_cli.store.latents_input import read_latents
from disvae_cli.training.stages import classes
from tests.support import assert_same_run

CORNERS = np.array([(0, 0, 0), (1, 1, 0), (1, 0, 1), (0, 1, 1)])


def test_clusters_are_found_in_the_latents_that_hold_them():
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    points = 2 * CORNERS[rng.integers(4, size=600)] @ turn + rng.normal(0, 0.15, (600, 3))
    best = find_clusters(np.column_stack([rng.normal(size=600), points, rng.integers(2, size=600)]))[0]
    assert (best.latents, len(best.centres)) == ([1, 2, 3], 4)


@pytest.mark.parametrize("shape", ["grid of two factors", "curve", "correlated"])
def test_other_shapes_are_left_alone(shape):
    rng = np.random.default_rng(0)
    along = rng.uniform(-1, 1, 600)
    points = {
        "grid of two factors": rng.integers(3, size=(600, 2)),
        "curve": np.column_stack([along, along**2]),
        "correlated": rng.normal(size=(600, 2)) @ [[1, 0.9], [0, 0.4]],
    }[shape]
    assert not find_clusters(points + rng.normal(0, 0.1, points.shape))


def _cells():
    """Three kinds, each with eight marker columns, and a size that moves eight others."""
    rng = np.random.default_rng(0)
    kind, size = rng.integers(3, size=500), rng.uniform(-1, 1, 500)
    values = np.repeat(np.column_stack([np.eye(3)[kind], size]), 8, axis=1) + rng.normal(0, 0.1, (500, 32))
    names = [f"{group}{number}" for group in "abcs" for number in range(8)]
    return pd.DataFrame(values, columns=names), kind


@pytest.fixture(scope="module")
def clustered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    _cells()[0].to_csv(folder / "cells.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("disvae_cli.training.stages.tables.beats", lambda *_: True)  # so short a run may not beat PCA
        run = train(data=folder / "cells.csv", steps=150, latents=5, out=folder / "run")
    (place,) = np.flatnonzero(run.sample.class_latents).tolist()
    return run, place


def test_each_item_gets_its_class_and_the_fit_is_unchanged(clustered, tmp_path):
    (run, place), (cells, kind) = clustered, _cells()
    assert not any(latent.period for latent in run.latents)
    encode(run, output=tmp_path / "codes.h5")
    codes = read_latents(tmp_path / "codes.h5").encoded
    assert adjusted_rand_score(kind, codes.mean[:, place]) == 1
    assert codes.kl()[place] == pytest.approx(np.log(3), abs=0.02)

    model, rows = load_model(run).eval(), torch.tensor(cells.to_numpy())
    np.testing.assert_allclose(model.encode(rows).detach(), codes.mean, atol=1e-4)
    assert decoder_steps(model, 5) is not None  # so that a report's sliders are live
    with_class = model(rows)
    model.classes.pop(0)
    torch.testing.assert_close(with_class, model(rows), atol=1e-4, rtol=0)


def test_classes_are_traversed_named_and_set(clustered, disvae):
    run, place = clustered
    markers = traverse(run, latents=[place]).markers(0, 6)
    groups = {known: {"abcs"[column // 8] for column in columns} for known, columns in markers.items()}
    assert sorted(groups.values(), key=min) == [{"a"}, {"b"}, {"c"}]
    assert "Columns that are highest in it" in disvae("traverse", run.folder, "-o", "sweep.png").out

    (high_in_b,) = (known for known, own in groups.items() if own == {"b"})
    named = name(run, {f"z{place}:{high_in_b}": "bee", f"z{place}": "kind"})
    assert (decode(named, set=["kind=bee"]).values[:, 8:16] > 0.7).all()
    with pytest.raises(DisvaeError, match="has no class '7'"):
        name(run, {"kind:7": "wasp"})

    again = train(resume=run.folder)
    assert_same_run(again, named)
    assert again.latents == named.latents


@pytest.mark.parametrize("limit", [{"LEAST_KEPT": 1.01}, {"MOST_ERROR": 0.9}])
def test_a_class_latent_that_fails_its_trial_is_undone(clustered, tmp_path, monkeypatch, limit):
    run, _ = clustered
    monkeypatch.setattr(classes, *limit.copy().popitem())
    monkeypatch.setattr("disvae_cli.training.stages.tables.beats", lambda *_: True)
    again = train(data=run.config.data, steps=150, latents=5, out=tmp_path / "run")
    assert {latent.kind for latent in again.latents} == {"gaussian"}
