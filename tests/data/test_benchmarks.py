"""Small files in the official layouts. Downloads come from a server on loopback only."""

import gzip
import hashlib
import struct
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.io import savemat

from disvae_cli import DisvaeError
from disvae_cli.config.data_options import DataOptions
from disvae_cli.data.benchmarks import official_arrays
from disvae_cli.data.benchmarks.downloads import CARS_ARCHIVE, DOWNLOADS
from disvae_cli.data.load import load_dataset
from tests.support import grid_of

DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")


def load(data, **options):
    return load_dataset(DataOptions(data=str(data), **options))


def numbered(count, *shape):
    """Image n is filled with 2 + n."""
    return np.broadcast_to(np.arange(2, count + 2, dtype=np.uint8).reshape(-1, *[1] * len(shape)), (count, *shape))


def write_mnist(folder):
    for split, count in (("train", 5), ("t10k", 2)):
        images = struct.pack(">4i", 2051, count, 28, 28) + numbered(count, 28, 28).tobytes()
        (folder / f"{split}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        labels = struct.pack(">2i", 2049, count) + bytes([9, 0, 3, 3, 1][:count])
        (folder / f"{split}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))


def write_norb(folder, stem, first, suffix=".gz"):
    pairs = np.stack([numbered(2, 96, 96) + first, np.zeros((2, 96, 96), np.uint8)], axis=1)
    parts = {"dat": pairs, "cat": np.array([4, first], "<i4"), "info": np.array([[9, 8, 34, 5], [4, 0, 2, 1]], "<i4")}
    for part, array in parts.items():
        sizes = (*array.shape, 1, 1)[: max(3, array.ndim)]
        content = struct.pack(f"<{2 + len(sizes)}i", 0x1E3D4C54 + (part == "dat"), array.ndim, *sizes) + array.tobytes()
        (folder / f"smallnorb-{stem}-{part}.mat{suffix}").write_bytes(gzip.compress(content) if suffix else content)


def write_cars(folder):
    (cars := folder / "data" / "cars").mkdir(parents=True)
    (cars / "list.txt").write_text("car_002_mesh\ncar_001_mesh\n")
    for car, name in enumerate(["car_002_mesh", "car_001_mesh"]):
        views = np.zeros((128, 128, 3, 24, 4), np.uint8)
        views[:, :, 0], views[:, :, 1], views[:, :, 2] = car, np.arange(4), np.arange(24)[:, None]
        savemat(cars / f"{name}.mat", {"im": views, "mask": views[:, :, 0]}, do_compression=True)


@pytest.mark.parametrize("suffix", ["npz", "hdf5"])
def test_dsprites(tmp_path, suffix):
    images, classes = (
        np.eye(64, dtype=np.uint8)[None].repeat(2, 0),
        np.array([[0, 2, 5, 39, 31, 0], [0, 1, 0, 3, 4, 5]]),
    )
    path = tmp_path / f"dsprites_ndarray_co1sh3sc6or40x32y32_64x64.{suffix}"
    if suffix == "npz":
        np.savez(path, imgs=images, latents_classes=classes, latents_values=classes / 2, metadata=np.array({"a": 1}))
    else:
        with h5py.File(path, "w") as file:
            file.update({"imgs": images, "latents/classes": classes, "latents/values": classes / 2})
    dataset = load(path)
    assert np.array_equal(dataset.items[..., 0], images * 255)
    assert dataset.factors.names[0] == "shape" and np.array_equal(dataset.factors.values, classes[:, 1:])


def test_shapes3d_labels_become_indices(tmp_path):
    grid = (2, 2, 2, 2, 2, 3)
    indices = np.indices(grid).reshape(6, -1).T
    with h5py.File(tmp_path / "3dshapes.h5", "w") as file:
        file.create_dataset("images", data=numbered(96, 64, 64, 3), compression="gzip")
        file["labels"] = indices * [0.1, 0.1, 0.1, 0.5, 1, 30] + [0, 0, 0, 0.75, 0, -30]
    dataset = load(tmp_path / "3dshapes.h5")
    assert np.array_equal(dataset.factors.values, indices) and grid_of(dataset) == grid
    assert dataset.factors.names[::5] == ("floor_hue", "orientation")


def test_mpi3d_labels_come_from_the_row_count_or_not_at_all(tmp_path, monkeypatch):
    assert set(official_arrays.MPI3D_GRIDS) == {1_036_800, 460_800}
    np.savez(path := tmp_path / "mpi3d_toy.npz", images=numbered(12, 64, 64, 3))
    with pytest.raises(DisvaeError, match="12 images, but MPI3D has 1,036,800 or 460,800"):
        load(path)
    assert load(path, key="images").factors is None
    monkeypatch.setitem(official_arrays.MPI3D_GRIDS, 12, (2, 1, 1, 1, 1, 2, 3))
    assert load(path).factors.values[10].tolist() == [1, 0, 0, 0, 0, 1, 1]


def test_cars3d(tmp_path):
    write_cars(tmp_path)
    dataset = load(tmp_path)
    assert (dataset.preprocessing.shape, grid_of(dataset)) == ((64, 64, 3), (2, 4, 24))
    assert np.array_equal(dataset.items[:, 9, 9], dataset.factors.values)


def test_smallnorb(tmp_path):
    write_norb(tmp_path, "5x46789x9x18x6x2x96x96-training", 0)
    write_norb(tmp_path, "5x01235x9x18x6x2x96x96-testing", 2, suffix="")
    dataset = load(tmp_path)
    assert dataset.preprocessing.shape == (64, 64, 1) and dataset.items[:, 0, 0, 0].tolist() == [2, 3, 4, 5]
    assert dataset.factors.values.tolist() == [[4, 8, 17, 5], [0, 0, 1, 1], [4, 8, 17, 5], [2, 0, 1, 1]]


def test_mnist(tmp_path):
    write_mnist(tmp_path)
    dataset = load(tmp_path)
    assert np.array_equal(dataset.items, numbered(5, 28, 28, 1))
    assert dataset.factors.values[:, 0].tolist() == [9, 0, 3, 3, 1]
    assert load(tmp_path / "t10k-images-idx3-ubyte.gz").factors.values[:, 0].tolist() == [9, 0]


def test_celeba(tmp_path):
    (pictures := tmp_path / "img_align_celeba").mkdir()
    for n in (1, 2):
        Image.new("RGB", (178, 218), (n * 100, 0, 0)).save(pictures / f"00000{n}.jpg")
    (tmp_path / "list_attr_celeba.txt").write_text("2\r\nBald Young \r\n000002.jpg  1 -1\r\n000001.jpg -1  1\r\n")
    for path in (tmp_path, pictures):
        dataset = load(path)
        assert (dataset.preprocessing.shape, dataset.names) == ((64, 64, 3), ["000001.jpg", "000002.jpg"])
        assert (dataset.factors.names, dataset.factors.values.tolist()) == (("Bald", "Young"), [[0, 1], [1, 0]])
    assert load(tmp_path, factor_columns=("young",)).factors.values.tolist() == [[1], [0]]


@given(st.booleans(), st.integers(0, 5), st.integers(0, 30), st.binary(max_size=4), st.booleans())
@settings(max_examples=120)
def test_damaged_idx_and_norb_files_give_data_or_a_clear_error(tmp_path_factory, is_norb, which, at, junk, cut):
    folder = tmp_path_factory.mktemp("fuzz")
    write_norb(folder, "training", 0) if is_norb else write_mnist(folder)
    files = sorted(folder.glob("*train*"))
    content = gzip.decompress((path := files[which % len(files)]).read_bytes())
    path.write_bytes(gzip.compress(content[:at] + junk + (b"" if cut else content[at + len(junk) :])))
    try:
        dataset = load(folder)
    except DisvaeError as error:
        assert folder.name in str(error)
    else:
        assert len(dataset) == len(dataset.factors.values)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves tmp_path/served, and points every download at it. Yields that folder and the requests so far."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *details):
            asked.append(self.path)

    (served := tmp_path / "served").mkdir()
    monkeypatch.setenv("DISVAE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=served)) as http:
        for name, entry in DOWNLOADS.items():
            monkeypatch.setitem(DOWNLOADS, name, replace(entry, address=f"http://127.0.0.1:{http.server_port}/"))
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield served, asked
        http.shutdown()


def publish(name, served):
    """Give a download the checksums of the served files. The `server` fixture puts the real entry back."""
    files = {file: f"md5:{hashlib.md5((served / file).read_bytes()).hexdigest()}" for file in DOWNLOADS[name].files}
    DOWNLOADS[name] = replace(DOWNLOADS[name], files=files)


def test_a_fetched_name_works_as_data(disvae, server):
    served, asked = server
    write_mnist(served)
    publish("mnist", served)
    assert Path(disvae("data", "fetch", "mnist").out.strip()).is_dir()
    assert len(load("mnist")) == 5 and "yes" in disvae("data", "list").out
    disvae("data", "fetch", "mnist")
    assert len(asked) == 4
    (served / "train-images-idx3-ubyte.gz").unlink()
    assert "404" in disvae("data", "fetch", "mnist", "--force", status=1).err
    assert len(load("mnist")) == 5


def test_a_wrong_checksum_keeps_nothing(disvae, server, tmp_path):
    write_mnist(server[0])
    assert "checksum" in disvae("data", "fetch", "mnist", status=1).err
    assert not list((tmp_path / "cache" / "downloads" / "mnist").iterdir())


def test_cars_are_fetched_from_a_mirror_and_unpacked(disvae, server, tmp_path):
    served, asked = server
    write_cars(tmp_path)
    (served / "mirror").mkdir()
    with tarfile.open(served / "mirror" / CARS_ARCHIVE, "w:gz") as archive:
        archive.add(tmp_path / "data", "data")
    publish("cars3d", served / "mirror")
    disvae("data", "fetch", "cars3d", "--mirror", DOWNLOADS["cars3d"].address + "mirror")
    assert asked == [f"/mirror/{CARS_ARCHIVE}"] and grid_of(load("cars3d")) == (2, 4, 24)


def test_names_that_cannot_be_fetched(disvae, server):
    for name, cause in (("sprites", "built in"), ("celeba", "no stable address"), ("shapes", "Did you mean shapes3d")):
        assert cause in disvae("data", "fetch", name, status=2).err
    assert server[1] == []


@pytest.mark.skipif(not DEBIAN_FASHION.exists(), reason="Debian's dataset-fashion-mnist is not installed")
def test_the_real_fashion_mnist_is_fetched_and_read(disvae, server):
    for file in DEBIAN_FASHION.iterdir():
        (server[0] / file.name).symlink_to(file)
    publish("fashion-mnist", server[0])  # Debian's gzip files are not byte for byte the published ones
    disvae("data", "fetch", "fashion-mnist")
    dataset = load("fashion-mnist")
    assert dataset.items.shape == (60_000, 28, 28, 1)
    assert np.bincount(dataset.factors.values[:, 0]).tolist() == [6000] * 10


def test_mnist_files_may_lie_in_folders_of_their_own_names(tmp_path):
    for name, content in (
        ("train-images-idx3-ubyte", b"\0\0\x08\x03" + struct.pack(">3I", 2, 28, 28) + bytes(range(196)) * 8),
        ("train-labels-idx1-ubyte", b"\0\0\x08\x01" + struct.pack(">I", 2) + bytes([7, 3])),
    ):
        (tmp_path / name).mkdir()
        (tmp_path / name / name).write_bytes(content)
    for path in (tmp_path, tmp_path / "train-images-idx3-ubyte"):
        assert load_dataset(DataOptions(data=str(path))).factors.values[:, 0].tolist() == [7, 3]
