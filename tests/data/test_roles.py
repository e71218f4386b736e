"""Columns that are classes, positions or metadata, and patterns in the options that name columns."""

import numpy as np
import pandas as pd
import pytest

from disvae_cli import DisvaeError
from disvae_cli.config.data_options import IN_MEMORY, DataOptions
from disvae_cli.data.labels import choose_labels
from disvae_cli.data.load import load_dataset

RNG = np.random.default_rng(0)
SPECTRA = pd.DataFrame(RNG.normal(size=(60, 16)).round(3), columns=[f"{shift:.1f}" for shift in range(900, 1700, 50)])
FEATURES = SPECTRA.set_axis([f"Cells_Texture_{n}" for n in range(16)], axis=1)
CLASSES, X, Y = RNG.integers(3, size=60), np.arange(60) // 6 / 2, RNG.uniform(0, 500, 60).round(1)


@pytest.fixture
def load(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("disvae_cli.config.errors.notes.handlers", [caplog.handler])

    def loaded(text, trained=None, **options):
        (tmp_path / "a.txt").write_text(text)
        return load_dataset(DataOptions(data=str(tmp_path / "a.txt"), **options), trained)

    return loaded


def as_csv(*parts, **how):
    return pd.concat(map(pd.DataFrame, parts), axis=1).to_csv(index=False, **how)


def under_the_header(text, *lines):
    header, rest = text.split("\n", 1)
    return "\n".join([header, *lines, rest])


# Each has the same 60 x 16 inputs, and these labels.
FILES = {
    "class first": (as_csv({"k": CLASSES}, SPECTRA, header=False, sep="\t"), ("column_1",)),
    "class last": (as_csv(SPECTRA, {"k": CLASSES - 1.0}, header=False), ("column_17",)),
    "Raman map": ("\t\t" + as_csv({"x": X, "y": Y}, SPECTRA, sep="\t").removeprefix("x\ty\t"), ("index_1", "index_2")),
    "assay beside spectra": (as_csv(SPECTRA, {"fat": Y}), ("fat",)),
    "x and y": (as_csv({"x": X, "y": Y}, FEATURES), ("x", "y")),
    "centres": (as_csv(FEATURES, {"Centroid X µm": X, "centroid-1": Y}), ("Centroid X µm", "centroid-1")),
    "plate": (as_csv({"Plate": CLASSES}, FEATURES), ("Plate",)),
    "CellProfiler": (
        as_csv({"Metadata_Plate": 5100 + CLASSES, "Metadata_BoxXMin": Y, "Cells_Location_Center_Y": Y}, FEATURES),
        ("Metadata_Plate",),
    ),
    "Orange": (
        under_the_header(as_csv({"grade": CLASSES, "depth": Y}, FEATURES), "d" + ",c" * 17, "class,meta"),
        ("grade", "depth"),
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_a_class_a_position_or_metadata_is_no_input(load, name):
    text, labels = FILES[name]
    dataset = load(text)
    np.testing.assert_allclose(dataset.preprocessing.from_stored(dataset.items), SPECTRA, atol=1e-5)
    assert dataset.factors.names == labels
    assert load(text, dataset.preprocessing).fingerprint == dataset.fingerprint
    kept = load(text, keep_columns=labels)
    assert set(labels) < set(kept.preprocessing.columns)
    assert load(text, kept.preprocessing).fingerprint == kept.fingerprint


def test_a_guess_is_told(load, caplog):
    load(FILES["class first"][0])
    load(FILES["CellProfiler"][0])
    assert "'column_1'. Name labels with --factor-columns" in caplog.text
    assert "or metadata: 'Metadata_BoxXMin', 'Cells_Location_Center_Y'" in caplog.text


def test_a_line_scans_position_names_its_rows(load):
    dataset = load(SPECTRA.set_axis(np.arange(60) / 4 - 12).to_csv(sep="\t"))
    assert (dataset.preprocessing.columns, dataset.names[1]) == (tuple(SPECTRA), "-11.75")


@pytest.mark.parametrize(
    "text",
    [
        as_csv({"age": 30 + 7 * CLASSES}, SPECTRA, header=False),
        as_csv(RNG.poisson(1, (60, 17)), header=False),
        as_csv({"x": X, "y": Y, "z": X + Y}),
        as_csv(FEATURES.add_suffix("_pos_x"), {"speed": Y}),
        as_csv(FEATURES, {"spectral_centroid": Y, "Parent_Age": X}),
    ],
    ids=["age", "counts", "points", "motion", "words"],
)
def test_measurements_that_resemble_them_stay_inputs(load, text):
    assert len(load(text).preprocessing.columns) == text.split("\n")[0].count(",") + 1


def test_an_array_is_all_inputs():
    dataset = load_dataset(DataOptions(data=IN_MEMORY), array=np.column_stack([CLASSES, SPECTRA]))
    assert dataset.preprocessing.shape == (17,)


def test_a_row_of_units_is_not_called_missing(load):
    with pytest.raises(DisvaeError, match=r"line 2, .* units or types, not data: delete it\.$"):
        load(under_the_header(as_csv({"size": X, "weight": Y}), "cm,kg"))


def test_patterns_choose_columns_and_a_full_name_wins(load):
    inputs = {"size [mm]": X + Y, "size m": X - Y, "dose_a": CLASSES, "dose_b": CLASSES[::-1]}
    text = as_csv({"qc_1": X, "qc_2": Y, "qc_3": Y, "truth_a": X, "truth_b": Y}, inputs)
    options = {"ignore_columns": ("qc_*", "*_b"), "factor_columns": ("truth_?", "qc_2"), "categorical": ("dose*",)}
    dataset = load(text, keep_columns=("size [mm]", "dose_b"), **options)
    form = dataset.preprocessing
    assert (form.columns, dataset.factors.names) == (tuple(inputs), ("truth_a", "qc_2"))
    assert form.kinds == ("number", "number", "category", "number")
    assert np.array_equal(load(as_csv(inputs), form, ignore_columns=("qc_*",)).items, dataset.items)
    with pytest.raises(DisvaeError, match=r"no column 'QC\*'"):
        load(text, ignore_columns=("QC*",))
    assert choose_labels(["a1", "a2", "b"], "", DataOptions(ignore_columns=("a*",))) == ["b"]
