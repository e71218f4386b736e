import io
import os
import shutil
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from disvae_cli import DisvaeError, open_run, train
from disvae_cli.config.data_options import DataOptions
from disvae_cli.config.errors import JobError
from disvae_cli.data.images import folder
from disvae_cli.data.load import load_dataset

GREY = np.random.default_rng(0).integers(256, size=(20, 30), dtype=np.uint8)
COLOUR = np.random.default_rng(1).integers(256, size=(20, 30, 3), dtype=np.uint8)


def load(data, trained=None, **options):
    return load_dataset(DataOptions(data=str(data), **options), trained)


def save(path, pixels, **how):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **how)


def flat(value, shape=(8, 8)):
    return np.full(shape, value, np.uint8)


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("DISVAE_CACHE_DIR", str(place := tmp_path_factory.mktemp("own-cache")))
    return place


@pytest.mark.parametrize("size", [None, "12x16"])
def test_one_picture_saved_in_many_ways_is_one_item(tmp_path, size):
    grey = Image.fromarray(GREY)
    for mode in ("L", "LA", "P", "RGB", "RGBA"):
        save(tmp_path / f"{mode}.PNG", grey.convert(mode))
    for suffix in ("bmp", "TIF", "webp"):
        save(tmp_path / f"plain.{suffix}", grey, lossless=True)
    save(tmp_path / "cmyk.tiff", grey.convert("RGB").convert("CMYK"))
    save(tmp_path / "deep.png", GREY.astype(np.uint16) * 257)
    save(tmp_path / "big-endian.tif", (GREY.astype(np.uint16) * 257).astype(">u2"))
    save(tmp_path / "float.tif", GREY.astype(np.float32) / 255)
    exif = Image.Exif()
    exif[0x0112] = 6
    for suffix in ("png", "tif", "webp"):
        save(tmp_path / f"turned.{suffix}", np.rot90(GREY), exif=exif, lossless=True)
    dataset = load(tmp_path, image_size=size)
    assert len(dataset) == 15
    assert [
        name for name, item in zip(dataset.names, dataset.items, strict=True) if (item != dataset.items[0]).any()
    ] == []
    if size is None:
        assert np.array_equal(dataset.items[0], GREY[..., None].repeat(3, axis=2))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_the_default_size_is_the_upright_one(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 8
    save(tmp_path / f"a.{suffix}", COLOUR, exif=exif)
    assert load(tmp_path).preprocessing.shape == (30, 20, 3)


def test_transparency_lies_on_white(tmp_path):
    pixels = np.zeros((8, 8, 4), np.uint8)
    pixels[:4, :, 3] = 255
    save(tmp_path / "a.png", pixels)
    save(tmp_path / "b.png", flat(0), transparency=0)
    assert load(tmp_path).items[:, [0, 7], 0, 0].tolist() == [[0, 255], [255, 255]]


def test_large_mixed_sizes_shrink_in_proportion_and_small_ones_stay(tmp_path):
    for n, shape in enumerate([(300, 600), (200, 400), (500, 500)]):
        save(tmp_path / "large" / f"{n}.png", flat(n, shape))
    save(tmp_path / "small" / "0.png", flat(9, (64, 78)))
    assert load(tmp_path / "large").preprocessing.shape == (48, 80, 1)
    assert load(tmp_path / "small").preprocessing.shape == (64, 78, 1)


def test_the_resize_rule_is_stored_and_used_again(tmp_path):
    pixels = flat(255, (16, 64))
    pixels[:, 12:52] = 0
    save(tmp_path / "a.png", pixels)
    cropped = load(tmp_path, image_size="8", resize="crop")
    run = train(data=tmp_path, image_size="8", resize="crop", steps=1, out=tmp_path / "run")
    stored = open_run(run.path).preprocessing
    assert stored == cropped.preprocessing
    assert cropped.items.max() == load(tmp_path, stored).items.max() == 0
    assert load(tmp_path, image_size="8").items.max() > 200


@pytest.mark.parametrize(
    ("kind", "white", "dark"), [(np.uint16, 4095, 200), (np.float32, 1000, 0.9), (np.uint8, 255, 1)]
)
def test_a_dark_subset_keeps_the_training_scale(tmp_path, kind, white, dark):
    for n in range(40):  # the bright one comes last, after the scale was guessed
        save(tmp_path / "all" / f"{n}.tif", (GREY / 255 * (white if n == 39 else dark)).astype(kind))
    trained = load(tmp_path / "all")
    assert trained.items[39].max() > 245 and trained.items[0].max() < 20
    for n in (0, 39):
        assert np.array_equal(load(tmp_path / "all" / f"{n}.tif", trained.preprocessing).items[0], trained.items[n])


def test_masks_of_0_and_1_are_black_and_white(tmp_path):
    save(tmp_path / "a.png", (GREY > 128).astype(np.uint8))
    assert np.array_equal(load(tmp_path).items[0, ..., 0], (GREY > 128) * 255)


def test_order_ids_and_folder_labels(tmp_path):
    root = tmp_path / "my [photos] é"
    for value, name in enumerate(["a/2.png", "a/10.png", "a/x.png", "b/x.JPG"]):
        save(root / name, flat(value * 50))
    for name in (".DS_Store", "a/._x.png", "notes.txt", ".git/x.png", "__MACOSX/y.png"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("not a picture")
    (root / "b" / "loop").symlink_to(root)
    dataset = load(root)
    assert dataset.names == ["a/2.png", "a/10.png", "a/x.png", "b/x.JPG"]
    assert dataset.items[:, 0, 0, 0].tolist() == [0, 50, 100, 150]
    assert (dataset.factors.values[:, 0].tolist(), dataset.factors.columns[0].levels) == ([0, 0, 0, 1], ("a", "b"))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8_is_escaped(tmp_path):
    save(tmp_path / os.fsdecode(b"caf\xe9.png"), GREY)
    assert load(tmp_path).names == ["caf\\xe9.png"]


def test_a_corrupt_file_stops_the_work_or_is_left_out_without_shifting_labels(tmp_path):
    root = tmp_path / "photos"
    for n in range(4):
        save(root / f"{n}.png", flat(n * 10))
    save(root / "1b.jpg", COLOUR)
    (root / "1b.jpg").write_bytes((root / "1b.jpg").read_bytes()[:-200])
    (tmp_path / "labels.csv").write_text("file,value\n3.png,3\n1b.jpg,9\n0.png,0\n2.png,2\n1.png,1\n")
    for _ in ("cold", "warm"):
        with pytest.raises(DisvaeError, match=r"(?s)1b\.jpg.*--skip-corrupt"):
            load(root)
        dataset = load(root, skip_corrupt=True, factors=str(tmp_path / "labels.csv"))
        assert dataset.names == ["0.png", "1.png", "2.png", "3.png"]
        assert (dataset.items[:, 0, 0, 0] / 10).tolist() == dataset.factors.values[:, 0].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_an_image_past_the_pixel_limit_is_refused_from_its_header(tmp_path, side):
    save(tmp_path / "a.png", GREY)
    content = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">2I", side, side) + content[24:29]
    (tmp_path / "a.png").write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(DisvaeError, match="limit of 150,000,000"):
        load(tmp_path)


def test_wrong_calls_name_their_cause(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n")
    with pytest.raises(DisvaeError, match=r"1 \.csv"):
        load(tmp_path)
    save(tmp_path / "a.png", GREY)
    for options, cause in (({"image_size": "9999"}, "1024"), ({"image_size": "big"}, "SIDE"), ({"key": "x"}, "--key")):
        with pytest.raises(DisvaeError, match=cause):
            load(tmp_path, **options)
    with pytest.raises(DisvaeError, match="trained on rows of 2 columns"):
        load(tmp_path, load(tmp_path / "a.csv").preprocessing)


def test_the_cache_is_used_notices_changes_and_keeps_one_copy(tmp_path, cache, monkeypatch):
    save(tmp_path / "a.bmp", flat(10))
    first = load(tmp_path)
    with monkeypatch.context() as patched:
        patched.setattr(folder, "decode", None)
        assert load(tmp_path).fingerprint == load(tmp_path, first.preprocessing).fingerprint == first.fingerprint
    files, before = len(list(cache.rglob("*"))), (tmp_path / "a.bmp").stat()
    while (tmp_path / "a.bmp").stat().st_ctime_ns == before.st_ctime_ns:  # the clock may be coarse
        save(tmp_path / "a.bmp", flat(20))
        os.utime(tmp_path / "a.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    second = load(tmp_path)
    assert (first.items.max(), second.items.max()) == (10, 20) and second.fingerprint != first.fingerprint
    assert len(list(cache.rglob("*"))) == files


def test_moved_data_keeps_its_fingerprint_and_leaves_no_cache_behind(tmp_path, cache):
    save(tmp_path / "here" / "a.png", GREY)
    fingerprint = load(tmp_path / "here").fingerprint
    shutil.move(tmp_path / "here", tmp_path / "there")
    assert load(tmp_path / "there").fingerprint == fingerprint
    assert len(list(cache.glob("items/*/"))) == 1


def test_a_cut_off_cache_is_made_again(tmp_path, cache):
    save(tmp_path / "a.png", COLOUR)
    load(tmp_path)
    os.truncate(max(cache.glob("items/*/*"), key=os.path.getsize), 100)
    assert np.array_equal(load(tmp_path).items[0], COLOUR)


def test_an_unusable_cache_folder_is_named(tmp_path, monkeypatch):
    save(tmp_path / "a.png", GREY)
    monkeypatch.setenv("DISVAE_CACHE_DIR", str(tmp_path / "a.png" / "cache"))
    with pytest.raises(JobError, match="DISVAE_CACHE_DIR"):
        load(tmp_path)


def test_several_processes_fill_one_cache(tmp_path, cache):
    for n in range(200):
        save(tmp_path / "photos" / f"{n}.png", flat(n))
    commands = [[sys.executable, "-m", "disvae_cli", "data", "export", "photos", "-o", f"{n}.h5"] for n in range(3)]
    assert [job.wait() for job in [subprocess.Popen(command, cwd=tmp_path) for command in commands]] == [0, 0, 0]
    assert len(list(cache.glob("items/*/"))) == 1
    for n in range(3):
        back = load(tmp_path / f"{n}.h5")
        assert back.items[:, 0, 0, 0].tolist() == list(range(200)) and back.names[11] == "11.png"


@given(
    st.sampled_from(["PNG", "JPEG", "BMP", "TIFF", "WEBP"]), st.integers(0, 300), st.binary(max_size=4), st.booleans()
)
def test_a_damaged_image_gives_data_or_a_clear_error(tmp_path_factory, kind, at, junk, cut):
    Image.fromarray(COLOUR).save(stream := io.BytesIO(), kind)
    content, path = stream.getvalue(), tmp_path_factory.mktemp("fuzz") / "a.png"
    path.write_bytes(content[:at] + junk + (b"" if cut else content[at + len(junk) :]))
    try:
        assert load(path, image_size="8").items.shape[:3] == (1, 8, 8)
    except DisvaeError as error:
        assert "a.png" in str(error)
