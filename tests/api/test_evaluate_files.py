"""Latents files from any tool."""

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from disvae_cli import DisvaeError
from disvae_cli.config.data_options import DataOptions
from disvae_cli.store.latents_input import read_latents

FACTORS = np.random.default_rng(0).integers(3, size=(30, 2))
MEAN = np.random.default_rng(1).normal(size=(30, 11)).astype(np.float32)


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def save_csv(path, columns, separator=","):
    rows = [columns, *zip(*columns.values(), strict=True)]
    path.write_text("\n".join(separator.join(map(str, row)) for row in rows))
    return path


def test_every_format_gives_the_same_latents(tmp_path):
    np.savez(tmp_path / "a.npz", mu=MEAN.astype(">f8"), labels=FACTORS, names=["a", "b"], metadata=np.array({}))
    save_hdf5(tmp_path / "b.h5", mean=MEAN, factors=FACTORS.astype(float), factor_names=[b"a", b"b"])
    columns = dict(sorted((f"z{d}", column) for d, column in enumerate(MEAN.T)))  # z10 comes before z2
    save_csv(tmp_path / "c.csv", {"a": FACTORS[:, 0]} | columns | {"b": FACTORS[:, 1]}, ";")
    for name in ("a.npz", "b.h5", "c.csv"):
        latents = read_latents(tmp_path / name)
        np.testing.assert_array_equal(latents.encoded.mean, MEAN)
        np.testing.assert_array_equal(latents.factors.values, FACTORS)
        assert latents.factors.names == ("a", "b")
        assert list(latents.ids[:2]) == ["0", "1"]


def test_csv_with_ids_variances_and_text(tmp_path):
    columns = {"id": ["007", "b.png"], "z0": [1, 2], "logvar0": [-1, -2], "kind": ["cat", "dog"]}
    latents = read_latents(save_csv(tmp_path / "z.csv", columns))
    assert latents.ids == ["007", "b.png"]
    assert latents.encoded.logvar.tolist() == [[-1], [-2]]
    assert latents.factors.columns[0].levels == ("cat", "dog")


def test_options_name_the_codes_and_the_labels(tmp_path):
    table = save_csv(tmp_path / "pca.csv", {"PC1": MEAN[:, 0], "age": FACTORS[:, 0], "PC2": MEAN[:, 1]})
    latents = read_latents(table, DataOptions(factor_columns=("age",)))
    np.testing.assert_array_equal(latents.encoded.mean, MEAN[:, :2])
    assert latents.factors.names == ("age",)
    nested = save_hdf5(tmp_path / "a.h5", **{"model/pca": MEAN, "labels": [b"cat", b"dog"] * 15})
    latents = read_latents(nested, DataOptions(key="model/pca"))
    np.testing.assert_array_equal(latents.encoded.mean, MEAN)
    assert latents.factors.columns[0].levels == ("cat", "dog")


def test_a_label_file_is_joined_by_id(tmp_path):
    path = save_hdf5(tmp_path / "a.h5", mean=MEAN[:3], ids=["2.png", "10.png", "é.png"])
    labels = save_csv(tmp_path / "labels.csv", {"file": ["10.png", "é.png", "2.png"], "size": [1, 2, 0]})
    assert read_latents(path, DataOptions(factors=str(labels))).factors.values.ravel().tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": MEAN, "b": MEAN}, "--key"),
        ({"mean": MEAN.T, "factors": FACTORS}, "one row for each item"),
        ({"mean": np.where(np.arange(30)[:, None] == 7, np.nan, MEAN)}, "row 7"),
        ({"mean": MEAN, "logvar": MEAN[:, :2]}, "logvar"),
        ({"mean": np.zeros((3, 4, 4))}, "N x D"),
        ({"mean": np.zeros((0, 4))}, "N x D"),
        ({"mean": h5py.ExternalLink("other.h5", "mean")}, "link"),
    ],
)
def test_bad_arrays_are_named(tmp_path, arrays, message):
    save_hdf5(tmp_path / "other.h5", mean=MEAN)
    with pytest.raises(DisvaeError, match=message):
        read_latents(save_hdf5(tmp_path / "a.h5", **arrays))


def test_pickles_huge_arrays_and_bad_cells_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", mean=np.array([{}]))
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("mean", (10**10, 10), "f4", chunks=True)
    save_csv(tmp_path / "a.csv", {"z0": [1, 2, 3], "z1": [1, "oops", 3]})
    (tmp_path / "page.npz").write_text("<html>")
    for name, message in {"a.npz": "pickled", "huge.h5": "limit", "a.csv": "line 3.*z1", "page.npz": "not a"}.items():
        with pytest.raises(DisvaeError, match=message):
            read_latents(tmp_path / name)


@given(st.sampled_from(["a.npz", "a.npy", "a.csv"]), st.integers(0, 10**6), st.booleans())
def test_a_damaged_file_gives_data_or_a_clear_error(tmp_path_factory, name, seed, truncate):
    folder, rng = tmp_path_factory.mktemp("damaged"), np.random.default_rng(seed)
    np.savez_compressed(folder / "a.npz", mean=MEAN[:3], factors=FACTORS[:3])
    np.save(folder / "a.npy", MEAN[:3])
    save_csv(folder / "a.csv", {"id": "abc", "z0": MEAN[:3, 0], "size": [1, 2, 3]})
    content = bytearray((folder / name).read_bytes())
    content[rng.integers(len(content))] = rng.integers(256)
    (folder / name).write_bytes(content[: rng.integers(len(content))] if truncate else content)
    try:
        latents = read_latents(folder / name)
    except DisvaeError as error:
        assert name in str(error)
    else:
        assert np.isfinite(latents.encoded.mean).all()
        assert len(latents.ids) == len(latents.encoded.mean)
