import zipfile

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from disvae_cli import DisvaeError
from disvae_cli.config.data_options import IN_MEMORY, DataOptions
from disvae_cli.data.arrays import containers
from disvae_cli.data.load import load_dataset

IMAGES = np.random.default_rng(0).integers(256, size=(7, 10, 12, 3), dtype=np.uint8)
MASKS = IMAGES[..., :1] > 128


def load(data, trained=None, **options):
    if isinstance(data, np.ndarray):
        return load_dataset(DataOptions(data=IN_MEMORY, **options), trained, data)
    return load_dataset(DataOptions(data=str(data), **options), trained)


def save(path, **named):
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(named)
    elif path.suffix == ".npz":
        np.savez_compressed(path, **named)
    else:
        np.save(path, *named.values())
    return path


SPELLINGS = {
    "bytes": IMAGES,
    "channels first": IMAGES.transpose(0, 3, 1, 2).copy(),
    "column-major": np.asfortranarray(IMAGES),
    "unit floats": IMAGES / 255,
    "half floats": (IMAGES / 255).astype(np.float16),
    "signed floats": IMAGES.astype(np.float32) / 127.5 - 1,
    "floats to 255": IMAGES.astype(np.float32),
    "int64": IMAGES.astype(np.int64),
    "big-endian 16-bit": (IMAGES.astype(np.uint16) * 257).astype(">u2"),
}


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".h5"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_items(tmp_path, monkeypatch, suffix, spelling):
    monkeypatch.setattr(containers, "BLOCK_BYTES", 1000)
    dataset, plain = load(save(tmp_path / f"a{suffix}", x=SPELLINGS[spelling])), load(IMAGES)
    assert np.array_equal(dataset.items, IMAGES) and dataset.fingerprint == plain.fingerprint


@pytest.mark.parametrize("trained", ["bytes", "unit floats", "big-endian 16-bit", "floats to 255"])
@pytest.mark.parametrize("new", ["bytes", "unit floats", "big-endian 16-bit", "floats to 255"])
def test_new_data_may_be_spelt_another_way(trained, new):
    if (trained, new) == ("big-endian 16-bit", "floats to 255"):  # these are dark 16-bit values, in another type
        assert load(SPELLINGS[new], load(SPELLINGS[trained]).preprocessing).items.max() == 1
        return
    assert np.array_equal(load(SPELLINGS[new], load(SPELLINGS[trained]).preprocessing).items, IMAGES)


def test_masks_agree_however_they_are_stored():
    copies = [MASKS, MASKS[..., 0].astype(np.uint8), MASKS * np.uint8(255), MASKS.astype(float)]
    for trained in (None, load("square", image_size="10x12").preprocessing, *(load(c).preprocessing for c in copies)):
        for copy in copies:
            assert np.array_equal(load(copy, trained).items, MASKS * 255)


@given(
    arrays.arrays(st.sampled_from(["u1", "u2", "i2", "f4"]), (4, 2, 5), elements=st.integers(0, 3)),
    st.lists(st.sampled_from([0, 1, 1, 20, 85, 1000]), min_size=4, max_size=4),
    st.sampled_from([1, 0.1, -1]),
)
@settings(max_examples=300)
def test_any_item_alone_gets_the_form_that_it_had_in_training(pixels, gains, factor):
    images = (pixels * np.array(gains)[:, None, None] * (factor if pixels.dtype == "f4" else 1)).astype(pixels.dtype)
    trained = load(images)
    for row in range(4):
        assert np.array_equal(load(images[row : row + 1], trained.preprocessing).items[0], trained.items[row])


def test_values_beyond_the_training_range_are_clipped_with_a_warning(caplog, monkeypatch):
    monkeypatch.setattr("disvae_cli.config.errors.notes.handlers", [caplog.handler])
    trained = load(np.linspace(0, 16, 50).reshape(2, 5, 5)).preprocessing
    assert load(np.full((1, 5, 5), 20.0), trained).items.min() == 255
    assert "clipped" in caplog.text


@pytest.mark.parametrize("channels", [2, 4, 6])
def test_other_channel_counts_are_kept_and_resized_plane_by_plane(channels):
    images = np.broadcast_to(np.arange(channels, dtype=np.uint8)[::-1] * 40, (3, 20, 20, channels))
    small = load(images, image_size="8")
    assert np.array_equal(small.items, images[:, :8, :8])
    with pytest.raises(DisvaeError, match=f"3 channels.*trained on {channels}"):
        load(IMAGES, small.preprocessing)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_nan_is_refused_with_its_row(tmp_path, bad):
    images = IMAGES / 255
    images[5, 2, 2, 0] = bad
    with pytest.raises(DisvaeError, match=r"Image 5 .*NaN"):
        load(save(tmp_path / "a.npy", x=images))


def test_an_ambiguous_layout_is_refused_until_it_is_named():
    images = IMAGES[:, :3]
    with pytest.raises(DisvaeError, match="--channels"):
        load(images)
    trained = load(images, channels="first")
    assert np.array_equal(trained.items, images.transpose(0, 2, 3, 1))
    assert np.array_equal(load(images, trained.preprocessing).items, trained.items)
    with pytest.raises(DisvaeError, match="one RGB image"):
        load(IMAGES[0])


@pytest.mark.parametrize("suffix", [".npz", ".h5"])
def test_candidates_are_listed_and_one_can_be_named(tmp_path, suffix):
    path = save(tmp_path / f"a{suffix}", x_train=IMAGES, x_test=IMAGES[:2], labels=np.arange(7) % 3)
    with pytest.raises(DisvaeError, match=r"(?s)--key.*x_test: 2 x 10 x 12 x 3"):
        load(path)
    assert load(path, key="x_train").factors.values[:, 0].tolist() == [0, 1, 2, 0, 1, 2, 0]
    assert (len(test := load(path, key="x_test")), test.factors) == (2, None)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_nothing_is_unpickled(tmp_path):
    trap = np.array([Trap(tmp_path / "sprung")] * 7)
    assert len(load(save(tmp_path / "a.npz", x=IMAGES, metadata=trap, labels=trap, ids=trap))) == 7
    for name in ("b.npy", "b.npz"):
        with pytest.raises(DisvaeError, match="pickled"):
            load(save(tmp_path / name, x=trap))
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("way", ["link", "soft link", "virtual", "external"])
@pytest.mark.parametrize("key", [None, "images"])
def test_hdf5_data_in_another_file_is_not_read(tmp_path, way, key):
    other = save(tmp_path / "other.h5", images=IMAGES)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        if way == "link":
            file["images"] = h5py.ExternalLink(other, "images")
        elif way == "soft link":
            file["far"], file["images"] = h5py.ExternalLink(other, "/"), h5py.SoftLink("/far/images")
        elif way == "virtual":
            layout = h5py.VirtualLayout(IMAGES.shape, "u1")
            layout[:] = h5py.VirtualSource(other, "images", IMAGES.shape)
            file.create_virtual_dataset("images", layout)
        else:
            file.create_dataset("images", IMAGES.shape, "u1", external=[(str(other), 0, IMAGES.size)])
    with pytest.raises(DisvaeError, match=r"links are not followed|another file"):
        load(tmp_path / "a.h5", key=key)


@pytest.mark.parametrize("chunks", [True, (256, 3, 4, 1), (7, 8, 8, 3)])
@pytest.mark.parametrize("largest", [10**9, 20_000])
def test_chunked_hdf5_is_read_in_order(tmp_path, monkeypatch, chunks, largest):
    monkeypatch.setattr(containers, "BLOCK_BYTES", 5000)
    monkeypatch.setattr(containers, "LARGEST_BLOCK_BYTES", largest)
    images = np.random.default_rng(0).integers(256, size=(700, 8, 8, 3), dtype=np.uint8)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("deep/down", data=images, chunks=chunks, compression="gzip")
    assert np.array_equal(load(tmp_path / "a.h5").items, images)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ((10**12, 8, 8), "limit"),
        ((1, 10**5, 10**5), "limit"),
        ((10**10, 10), "limit"),
        ((10**8, 512, 512, 64), "GB free"),
        ((0, 8, 8), "no images"),
    ],
)
def test_a_small_file_that_claims_to_be_huge_is_refused(tmp_path, shape, cause):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", shape, "u1", chunks=True if all(shape) else None)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("x.npy", "w") as stream:
        np.lib.format.write_array_header_1_0(stream, {"descr": "|u1", "fortran_order": False, "shape": shape})
    for name in ("a.h5", "a.npz"):
        with pytest.raises(DisvaeError, match=cause):
            load(tmp_path / name)


def test_a_web_page_is_recognised(tmp_path):
    (tmp_path / "a.npz").write_text("<!DOCTYPE html><title>Not found</title>")
    with pytest.raises(DisvaeError, match="web page"):
        load(tmp_path / "a.npz")


@given(st.sampled_from([".npy", ".npz", ".h5"]), st.floats(0, 1), st.binary(max_size=3), st.booleans())
@settings(max_examples=150)
def test_a_damaged_array_file_gives_data_or_a_clear_error(tmp_path_factory, suffix, where, junk, cut):
    path = tmp_path_factory.mktemp("fuzz") / f"a{suffix}"
    labels = {} if suffix == ".npy" else {"factors": np.eye(2)}
    content = save(path, images=IMAGES[:2, :5, :5], **labels).read_bytes()
    at = int(where * len(content))
    path.write_bytes(content[:at] + junk + (b"" if cut else content[at + len(junk) :]))
    try:
        assert load(path).items.dtype in (np.uint8, np.float32)
    except DisvaeError as error:
        assert path.name in str(error)


@given(arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=5)))
@settings(max_examples=300)
def test_any_array_gives_data_or_a_clear_error(array):
    try:
        dataset = load(array, channels="last" if array.ndim == 4 else None)
    except DisvaeError as error:
        assert "array" in str(error)
    else:
        assert dataset.items.shape == (len(array), *dataset.preprocessing.shape)
        is_missing = np.isnan(dataset.items)
        assert np.isfinite(dataset.items[~is_missing]).all()
        assert not is_missing.any() or (dataset.preprocessing.is_table and np.isnan(array.astype(float)).any())


def test_a_large_cache_gives_the_same_items_as_a_small_one(tmp_path, monkeypatch):
    from disvae_cli.data import cache

    images, rows = np.random.default_rng(0).integers(256, size=(9, 37, 41, 3), dtype=np.uint8), np.array([8, 0, 3, 3])
    images.tofile(tmp_path / "raw")
    monkeypatch.setattr(cache, "ANNOUNCE_FROM_BYTES", 0)
    items = cache.mapped_items(tmp_path / "raw", images.shape[1:])
    assert len(items) == 9 and np.array_equal(items[rows], images[rows])
