"""h5ad files, Cell Ranger's output, and the most variable genes."""

import gzip

import h5py
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, read_h5ad
from scipy import io, sparse

from disvae_cli import DisvaeError, encode, train
from disvae_cli.config.data_options import IN_MEMORY, DataOptions
from disvae_cli.data.load import load_dataset
from disvae_cli.data.rows import hold_out
from disvae_cli.store.latents_input import read_latents

RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(RNG.lognormal(size=(60, 1)) * RNG.lognormal(size=20)).astype("i4")
CELLS, GENES = [f"cell{n}" for n in range(60)], [f"gene{n}" for n in range(20)]
KINDS = np.arange(60, dtype="i1") % 2


def load(data, trained=None, **options):
    return load_dataset(DataOptions(data=str(data), **options), trained)


def cells_of(dataset):
    return dataset.preprocessing.from_stored(dataset.items[np.arange(len(dataset))]).round()


def before_anndata_07(file):
    file["obs"] = np.array(list(zip(CELLS, KINDS, strict=True)), [("index", "S8"), ("kind", "i1")])
    file["var"] = np.array(GENES, [("index", "S8")])
    file["uns/kind_categories"] = np.array([b"B", b"T"])


def anndata_07(file):
    for name, index in {"obs": CELLS, "var": GENES}.items():
        file[f"{name}/_index"] = index
        file[name].attrs.update({"encoding-type": "dataframe", "encoding-version": "0.1.0", "_index": "_index"})
    file["obs"].attrs["column-order"], file["var"].attrs["column-order"] = ["kind"], []
    file["obs/kind"], file["obs/__categories/kind"] = KINDS, ["B", "T"]
    file["obs/kind"].attrs["categories"] = file["obs/__categories/kind"].ref


@pytest.mark.parametrize("layout", [before_anndata_07, anndata_07])
def test_an_old_h5ad_is_read_without_a_warning(layout, tmp_path, recwarn):
    with h5py.File(tmp_path / "a.h5ad", "w") as file:
        file["X"] = COUNTS
        layout(file)
    dataset = load(tmp_path / "a.h5ad")
    assert (dataset.names, list(dataset.preprocessing.columns)) == (CELLS, GENES)
    assert dataset.factors.columns[0].levels == ("B", "T") and np.array_equal(dataset.factors.values[:, 0], KINDS)
    assert np.array_equal(cells_of(dataset), COUNTS) and not recwarn.list


def test_wide_indices_stay_in_the_fingerprint_as_released_runs_have_them(tmp_path):
    matrix = sparse.csr_array(COUNTS)
    matrix.indices, matrix.indptr = matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    AnnData(matrix).write_h5ad(tmp_path / "a.h5ad")
    assert load(tmp_path / "a.h5ad").fingerprint == load_dataset(DataOptions(data=IN_MEMORY), array=matrix).fingerprint


def test_an_h5ad_that_cannot_be_read_gets_its_cause(tmp_path, monkeypatch):
    AnnData(sparse.csc_array(COUNTS), layers={"counts": COUNTS}).write_h5ad(path := tmp_path / "a.h5ad")
    with pytest.raises(DisvaeError, match=r"no matrix 'spliced'\. It has 'X', 'layers/counts'$"):
        load(path, key="spliced")
    with h5py.File(path, "r+") as file:
        file["X/indices"][0] = 1 << 30
    with pytest.raises(DisvaeError, match="damaged"):
        load(path)
    monkeypatch.setattr("disvae_cli.data.tables.single_cell.find_spec", lambda name: None)
    with pytest.raises(DisvaeError, match=r"needs the h5ad extra\. Install it with: pip install anndata"):
        load(path)


# The first gene's name returns, and the last two features are antibodies.
NAMES = [*GENES[:17], "gene0", "CD3", "CD4"]
FEATURE_KINDS = ["Gene Expression"] * 18 + ["Antibody Capture"] * 2


def write_folder(folder, prefix="", is_old=False):
    """Before version 3, nothing was gzipped, and all features were genes."""
    folder.mkdir(parents=True, exist_ok=True)
    packed, table = ("", "genes") if is_old else (".gz", "features")
    features = pd.DataFrame({"id": GENES, "name": NAMES, "kind": FEATURE_KINDS})
    features = features.iloc[:18, :2] if is_old else features
    for name, frame in {table: features, "barcodes": pd.DataFrame(CELLS)}.items():
        frame.to_csv(folder / f"{prefix}{name}.tsv{packed}", sep="\t", header=False, index=False)
    with (open if is_old else gzip.open)(folder / f"{prefix}matrix.mtx{packed}", "wb") as stream:
        io.mmwrite(stream, sparse.coo_array(COUNTS.T[: len(features)]))


def write_h5(path, groups, count, texts):
    matrix = sparse.csc_array(COUNTS.T[:count])
    with h5py.File(path, "w") as file:
        for group in map(file.create_group, groups):
            group.update({part: getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")})
            group.update({name: np.array(cells, "S") for name, cells in (texts | {"barcodes": CELLS}).items()})


@pytest.fixture(scope="module")
def cell_ranger(tmp_path_factory):
    root = tmp_path_factory.mktemp("cell_ranger")
    write_folder(root / "outs/filtered_feature_bc_matrix")
    write_folder(root / "hg19", is_old=True)
    write_folder(root / "geo", "GSM1_")
    write_folder(root / "geo", "GSM2_")
    write_h5(root / "new.h5", ["matrix"], 20, {"features/name": NAMES, "features/feature_type": FEATURE_KINDS})
    write_h5(root / "old.h5", ["hg19"], 18, {"gene_names": NAMES[:18]})
    write_h5(root / "two.h5", ["hg19", "mm10"], 18, {"gene_names": NAMES[:18]})
    return root


@pytest.mark.parametrize(
    "name", ["outs", "outs/filtered_feature_bc_matrix", "hg19", "geo/GSM1_matrix.mtx.gz", "new.h5", "old.h5"]
)
def test_cell_rangers_output_is_read_as_counts_of_cells_by_genes(cell_ranger, name):
    dataset = load(cell_ranger / name)
    assert (dataset.names, dataset.preprocessing.columns) == (CELLS, (*GENES[:17], "gene0-1"))
    assert dataset.preprocessing.has_counts and np.array_equal(cells_of(dataset), COUNTS[:, :18])


def test_a_part_of_cell_rangers_output_is_chosen_and_never_guessed(cell_ranger, tmp_path):
    for name in ("outs", "geo/GSM1_matrix.mtx.gz", "new.h5"):
        assert np.array_equal(cells_of(load(cell_ranger / name, key="Antibody Capture")), COUNTS[:, 18:])
    assert len(load(cell_ranger / "two.h5", key="mm10")) == 60
    for name, cause in {"geo": "several matrices.*GSM2", "two.h5": "several genomes.*mm10"}.items():
        with pytest.raises(DisvaeError, match=cause):
            load(cell_ranger / name)
    write_folder(tmp_path, is_old=True)
    (tmp_path / "barcodes.tsv").write_text("one\ntwo\n")
    with pytest.raises(DisvaeError, match="18 features and 2 barcodes"):
        load(tmp_path)
    (tmp_path / "barcodes.tsv").unlink()
    with pytest.raises(DisvaeError, match=r"needs barcodes\.tsv"):
        load(tmp_path)


MARKERS = np.arange(0, 200, 10)


def two_cell_types():
    """Markers are faint genes that differ between the types. The other genes follow each cell's total."""
    rng = np.random.default_rng(1)
    rates = np.tile(rng.lognormal(0.5, 1, 200), (300, 1))
    rates[:, MARKERS] = np.where((np.arange(300)[:, None] + MARKERS // 10) % 2, 3, 0.1)
    return rng.poisson(rng.lognormal(0, 0.4, (300, 1)) * rates)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_variable_genes_are_those_that_differ_and_not_the_abundant_ones(store):
    counts = two_cell_types()
    assert not set(np.argsort(counts.var(0))[-20:]) & set(MARKERS)
    dataset = load_dataset(DataOptions(data=IN_MEMORY, variable_genes=20), array=store(counts))
    assert np.array_equal(cells_of(dataset), counts[:, MARKERS])
    new = load_dataset(DataOptions(data=IN_MEMORY), dataset.preprocessing, store(counts[:9]))
    assert np.array_equal(cells_of(new), counts[:9, MARKERS])


def test_other_values_are_ranked_by_their_variance_in_the_training_rows():
    values = np.random.default_rng(0).normal(size=(200, 5)) * [1, 3, 1, 2, 1] + [50, 0, 0, 0, 0]
    values[hold_out(200, 0.1)[1], 2] *= 100
    values[::7, 0] = np.nan
    options = DataOptions(data=IN_MEMORY, variable_genes=2, keep_columns=("e",))
    dataset = load_dataset(options, array=pd.DataFrame(values, columns=list("abcde")), holdout=0.1)
    assert dataset.preprocessing.columns == ("b", "d", "e")


def test_a_run_keeps_its_variable_genes(tmp_path):
    cells = AnnData(sparse.csr_array(two_cell_types()))
    cells.write_h5ad(tmp_path / "a.h5ad")
    run = train(data=tmp_path / "a.h5ad", variable_genes=20, recipe="linear", out=tmp_path / "run")
    assert run.preprocessing.columns == tuple(map(str, MARKERS))
    new = encode(tmp_path / "run", data=cells[:9, ::-1])
    np.testing.assert_allclose(new.encoded.mean, encode(tmp_path / "run").encoded.mean[:9], atol=1e-5)


def test_codes_return_to_scanpy(disvae, monkeypatch):
    obs = pd.DataFrame({"kind": pd.Categorical(["B", "T", None] * 20), "mg/ml": [0.5, 2.5] * 30}, CELLS)
    AnnData(COUNTS, obs).write_h5ad("a.h5ad", compat="0.14")
    disvae("train", "--data", "a.h5ad", "--steps", 2, "--guide", "kind", "--out", "run")
    disvae("encode", "run", "-o", "codes.h5ad")
    cells, expected = read_h5ad("codes.h5ad"), encode("run").encoded
    assert list(cells.obs_names) == CELLS and cells.obsm["X_disvae"].dtype == np.float32
    np.testing.assert_array_equal(cells.obsm["X_disvae"], expected.mean)
    assert list(cells.uns["disvae"]["latents"]) == [latent.name for latent in expected.latents]
    assert cells.obs["mg_ml"].tolist() == obs["mg/ml"].tolist() and set(cells.obs["predicted_kind"]) <= {"B", "T"}
    assert cells.obs["factor_kind"].cat.codes.tolist() == [0, 1, -1] * 20
    assert read_latents("codes.h5ad").encoded.latents[0].name == "kind"
    assert "replace the input" in disvae("encode", "run", "-o", "a.h5ad", "--force", status=2).err
    monkeypatch.setattr("disvae_cli.data.tables.single_cell.find_spec", lambda name: None)
    with pytest.raises(DisvaeError, match="needs the h5ad extra"):
        encode("run", data=COUNTS, output="more.h5ad")
