"""No signal is lost on the way to bytes."""

import h5py
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from disvae_cli import DisvaeError, decode, encode, train
from disvae_cli.config.data_options import IN_MEMORY, DataOptions
from disvae_cli.data.load import load_dataset

_PLACES = np.random.default_rng(0).uniform(4, 12, (60, 2, 1, 1))
SPOTS = np.exp(-np.square(np.mgrid[:16, :16] - _PLACES).sum(1) / 18)  # 60 x 16 x 16, from 0 to 1


def load(data, trained=None):
    if isinstance(data, np.ndarray):
        return load_dataset(DataOptions(data=IN_MEMORY), trained, data)
    return load_dataset(DataOptions(data=str(data)), trained)


def assert_kept(dataset, signal, where=...):
    signal = signal.reshape(dataset.items.shape)
    error = np.abs(dataset.preprocessing.in_file_units(dataset.items / 255) - signal)
    for channel in range(signal.shape[3]):
        assert len(np.unique(dataset.items[..., channel])) >= 100
        assert error[..., channel][where].max() <= np.ptp(signal[..., channel][where]) / 200


@pytest.mark.parametrize(
    ("kind", "low", "high", "stray"),
    [
        ("u2", 400, 700, 65535),
        ("u2", 400, 700, 41234),
        ("f4", 280, 290, -9999),
        ("f4", 0, 1, 3e38),
        ("i2", -100, 200, -32768),
    ],
)
@pytest.mark.parametrize("where", [np.s_[17, 5, 5], np.s_[:, 5, 5], np.s_[17, :4]], ids=["once", "stuck", "patch"])
def test_strays_take_no_levels(kind, low, high, stray, where):
    images, good = (low + (high - low) * SPOTS).astype(kind), np.ones(SPOTS.shape, bool)
    clean = load(images)
    images[where], good[where] = stray, False
    assert_kept(dataset := load(images), images, good)
    assert np.array_equal(dataset.items[good], clean.items[good])


def test_missing_data_may_cover_much_of_every_image():
    images = 280 + 10 * SPOTS
    images[:, :6] = -9999
    assert_kept(load(images), images, images > 0)


def test_lone_pixels_on_a_plain_ground_are_the_signal():
    images = np.zeros((200, 16, 16), np.float32)
    images[:, 3, 3] = np.linspace(0, 5000, 200)
    assert_kept(load(images), images)


def test_channels_in_different_units_each_keep_their_signal():
    images = np.stack([5e-9 * SPOTS, 0.2 * SPOTS[::-1], 180 * SPOTS - 90], -1)
    assert_kept(load(images), images)


@pytest.mark.parametrize("peak", [200, 900, 4095])
def test_the_type_does_not_change_the_scale(peak):
    values = np.rint(SPOTS * np.where(np.arange(60) < 30, 180, peak)[:, None, None])
    trained = load(values.astype("u2"))
    assert np.array_equal(load(values.astype("f4")).items, trained.items)
    assert np.array_equal(load(values[:30].astype("f4"), trained.preprocessing).items, trained.items[:30])


def test_decoded_arrays_return_to_their_units_and_other_units_are_refused(tmp_path):
    decibels = 70 * SPOTS - 80
    run = train(data=decibels, steps=60, beta=0.1, out=tmp_path / "run")
    decoded = decode(run, reconstruct=True, data=decibels, count=60, output=tmp_path / "decoded.h5")
    assert decoded.in_own_units.mean() == pytest.approx(decibels.mean(), abs=2)
    with h5py.File(tmp_path / "decoded.h5") as file:
        black, white = file["images"].attrs["black"], file["images"].attrs["white"]
        np.testing.assert_allclose(file["values"], black + file["images"][:] / 255 * (white - black), atol=0.2)
    with pytest.raises(DisvaeError, match="not in the units"):
        encode(run, data=10 ** (decibels / 10) + 100)


def test_signals_are_rows_of_a_table():
    phases = np.random.default_rng(0).uniform(0, 6, (50, 1, 6))
    series = np.sin(np.linspace(0, 12, 40)[:, None] + phases) * [500, 5, 2, 1, 0.1, 0.01] + [1e5, 290, 50, 0, 0, 0]
    for signals in (series, np.sin(np.arange(2000) * phases[..., :1])):
        dataset = load(signals)
        np.testing.assert_allclose(dataset.preprocessing.from_stored(dataset.items), signals.reshape(50, -1), atol=1e-3)
        assert np.array_equal(load(signals[:3], dataset.preprocessing).items, dataset.items[:3])
    assert load(SPOTS[:, :, 6:11]).preprocessing.shape == (16, 5, 1)


@pytest.mark.parametrize(
    ("bands", "kind", "low", "high", "how"),
    [
        (3, "u2", 0, 4095, {"photometric": "rgb", "compression": "lzw"}),
        (3, "u2", 0, 4095, None),
        (1, "i2", -500, 500, {}),
        (1, "i1", -100, 100, {}),
        (1, "f8", 280, 290, {}),
        (4, "u1", 0, 255, {"photometric": "rgb", "extrasamples": ["unspecified"]}),
        (4, "u2", 0, 4095, {}),  # tifffile marks the fourth band as opacity
        (4, "u1", 0, 255, {}),
        (4, "f4", 0, 900, {"photometric": "rgb"}),
        (4, "u2", 0, 65535, None),
        (2, "u2", 0, 4095, {"photometric": "minisblack", "extrasamples": ["unassalpha"]}),
        (2, "u2", 0, 4095, {"photometric": "minisblack", "planarconfig": "contig"}),
        (6, "f4", 0, 0.3, {"photometric": "minisblack", "planarconfig": "separate"}),
    ],
)
def test_scientific_files_keep_every_band_and_bit(bands, kind, low, high, how, tmp_path):
    images = np.stack([low + (high - low) * np.roll(SPOTS, band, 0) for band in range(bands)], -1).astype(kind)
    for number, image in enumerate(images):
        if how is None:
            (tmp_path / f"{number}.png").write_bytes(imagecodecs.png_encode(image))
        else:
            stored = np.moveaxis(image, 2, 0) if how.get("planarconfig") == "separate" else image.squeeze()
            tifffile.imwrite(tmp_path / f"{number}.tif", stored, **how)
    assert_kept(load(tmp_path), images.astype(float))


@pytest.mark.parametrize("kind", ["u1", "u2"])
def test_a_tiffs_real_opacity_is_laid_on_white(kind, tmp_path):
    pixels = np.zeros((8, 8, 4), kind)
    pixels[:4, :, 3] = np.iinfo(kind).max
    tifffile.imwrite(tmp_path / "a.tif", pixels)
    assert load(tmp_path).items[0, [0, 7], 0].tolist() == [[0, 0, 0], [255, 255, 255]]


def test_masks_and_white_drawings_are_visible_and_animations_are_refused(tmp_path):
    Image.fromarray(classes := (SPOTS[0] * 3.9).astype("u1")).save(tmp_path / "mask.png")
    assert np.array_equal(load(tmp_path / "mask.png").items[0, ..., 0], 85 * classes)
    opacity = (255 * SPOTS[0]).astype("u1")
    Image.fromarray(np.dstack([np.full((16, 16, 3), 255, "u1"), opacity])).save(tmp_path / "white.png")
    assert np.array_equal(load(tmp_path / "white.png").items[0, ..., 0], opacity)
    frames = [Image.fromarray((255 * spot).astype("u1")) for spot in SPOTS[:3]]
    for name in ("moving.webp", "moving.png", "stack.tif"):
        frames[0].save(tmp_path / name, save_all=True, append_images=frames[1:])
        with pytest.raises(DisvaeError, match="several pages or frames"):
            load(tmp_path / name)
