"""No value of a table is dropped or changed in silence."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse, stats

from disvae_cli import DisentangledVAE, DisvaeError, decode, encode, export, neighbours, train
from disvae_cli.config.data_options import IN_MEMORY, DataOptions
from disvae_cli.core.columns import Table
from disvae_cli.data.load import load_dataset
from tests.support import flat_table


def form_of(table):
    return load_dataset(DataOptions(data=IN_MEMORY), array=table).preprocessing


def gene_counts(rng, cells=300, genes=30):
    depth = rng.lognormal(0, 0.5, (cells, 1))
    return rng.poisson(depth * np.exp(rng.normal(size=(cells, 2)) @ rng.normal(0, 0.5, (2, genes)) + 0.5))


def test_large_whole_numbers_are_measurements_and_keep_their_total(tmp_path):
    rng = np.random.default_rng(0)
    size = rng.uniform(200, 5000, 400)
    sales = (size[:, None] * rng.normal(1, 0.03, (400, 12))).round()
    run = train(data=sales, steps=100, out=tmp_path)
    assert run.config.likelihood == "learnt"
    codes = encode(run, data=sales).encoded
    assert np.abs(np.corrcoef(size, codes.mean[:, codes.active()].T)[0, 1:]).max() > 0.98


def test_an_age_and_a_sex_beside_genes_are_no_counts_and_an_abundant_gene_is():
    rng = np.random.default_rng(0)
    genes = pd.DataFrame(gene_counts(rng)).add_prefix("gene")
    table = genes.assign(
        abundant=rng.poisson(20 + genes.sum(axis=1)), donor_age=rng.integers(18, 90, 300), sex=rng.integers(2, size=300)
    )
    assert form_of(table).for_likelihood("counts").kinds[-4:] == ("count", "count", "number", "binary")


@pytest.mark.parametrize("mean", [3, 500, 1e6, 1e11])
def test_the_count_loss_holds_at_any_size(mean):
    counts = np.random.default_rng(0).gamma(4, mean / 4, (6, 12)).round()
    dataset = load_dataset(DataOptions(data=IN_MEMORY), array=counts)
    form, cells = dataset.preprocessing.for_likelihood("counts"), torch.tensor(dataset.items)
    table, output = Table("counts", form, 6), torch.randn(6, 12, generator=torch.Generator().manual_seed(0))
    table.blocks[0].fit_scale(cells)
    with torch.no_grad():
        expected, size = form.from_stored(table.mean(output, cells).numpy()), np.exp(1.5)
        truth = -stats.nbinom.logpmf(counts, size, size / (size + expected)).sum(1)
        np.testing.assert_allclose(table.loss(output, cells), truth, rtol=1e-4)


def test_one_large_count_is_no_gap():
    counts = gene_counts(np.random.default_rng(0))
    counts[0, 0] = 5000
    assert not form_of(counts).has_gaps


def test_codes_keep_their_order_however_far_out(tmp_path):
    table = flat_table(300)
    run = train(data=table, steps=100, out=tmp_path)
    row = table[np.linalg.norm(table, axis=1).argmax()]
    further = np.stack([row * times for times in (1, 3, 10, 60, 1e3, 1e6)])
    lengths = np.linalg.norm(encode(run, data=further, allow_foreign=True).encoded.mean, axis=1)
    assert (np.diff(lengths) > 0).all()


def test_a_rare_group_stays_a_group(tmp_path):
    markers = np.random.default_rng(1).normal(1, 0.1, (2000, 3))
    markers[:8] += 5
    table = np.c_[flat_table(2000), markers]
    run = train(data=table, steps=400, out=tmp_path)
    assert set(neighbours(run, data=table, items="0", count=7).rows) == set(range(1, 8))
    assert decode(run, data=table, items="0").values[0, -3:] == pytest.approx([6, 6, 6], abs=1)


def test_a_few_junk_rows_neither_end_training_nor_bend_the_axes(disvae):
    clean = flat_table(500)
    junky = np.r_[clean, np.random.default_rng(2).normal(0, 3000, (3, 10))]
    np.save("junky.npy", junky)
    assert "lie far from all the others" in disvae("train", "--data", "junky.npy", "-o", "run").err
    codes = encode("run", data=clean).encoded
    assert codes.active().sum() == 2
    assert np.square(decode("run", codes).values - clean).mean() < 0.02 * clean.var()


def test_a_skewed_column_comes_back_in_its_own_units(tmp_path):
    table = np.exp(flat_table(600) * 1.3)
    run = train(data=table, steps=200, out=tmp_path)
    again = decode(run, encode(run, data=table)).values
    assert np.abs(np.log(again / table))[table > np.median(table)].mean() < 0.15
    assert np.abs(np.log(again.max(0) / table.max(0))).max() < 0.5


def test_a_run_that_diverges_names_the_likely_rows(tmp_path):
    table = flat_table(100)
    table[17] *= 1e4
    with pytest.raises(DisvaeError, match=r"diverged.*the rows '17'"):
        train(data=table, recipe="paper", lr=1e6, steps=20, out=tmp_path)


def test_every_way_to_encode_agrees_on_rows_with_gaps(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    table = np.exp(flat_table(200))
    gappy = np.where(np.random.default_rng(0).random((20, 10)) < 0.3, np.nan, table[:20])
    run = train(data=table, missing="-9999", steps=30, out=tmp_path / "run")
    codes = encode(run, data=gappy).encoded.mean
    assert np.abs(codes - encode(run, data=np.where(np.isnan(gappy), table.mean(0), gappy)).encoded.mean).max() > 0.1
    encoder = runtime.InferenceSession(export(run, output=tmp_path / "onnx") / "encoder.onnx")
    for rows in (gappy, np.nan_to_num(gappy, nan=-9999)):
        np.testing.assert_allclose(run.model.encode(torch.tensor(rows)).detach(), codes, atol=1e-4)
        np.testing.assert_allclose(encoder.run(None, {"x": rows.astype("f")})[0], codes, atol=1e-3)
    transformer = DisentangledVAE(10, steps=30).fit(table)
    np.testing.assert_allclose(transformer.transform(gappy), codes[:, transformer.latents_], atol=1e-4)


def test_a_sparse_matrix_is_described_by_all_its_rows(monkeypatch):
    monkeypatch.setattr("disvae_cli.data.tables.table.SPARSE_SAMPLE_VALUES", 200)
    matrix = sparse.random_array((500, 40), density=0.01, rng=0)
    described, dense = form_of(matrix), form_of(matrix.toarray())
    assert np.array_equal(described.most, matrix.max(0).toarray())
    np.testing.assert_allclose([described.centre, described.spread], [dense.centre, dense.spread])
    assert replace(described, centre=(), spread=()) == replace(dense, centre=(), spread=())


@pytest.mark.parametrize("name", ["fermentation.csv.gz", "heartbeats.npy"])
def test_real_tables_with_odd_rows_train(name, reference_dir, tmp_path):
    data = reference_dir / "tables" / name
    if name.endswith(".npy"):
        data = np.load(reference_dir / name).reshape(2270, -1)
    run = train(data=data, steps=800, out=tmp_path)
    assert np.isfinite(run.sample.mean).all() and run.sample.active().sum() >= 3
