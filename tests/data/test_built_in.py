import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest

from disvae_cli.config.data_options import DataOptions
from disvae_cli.data.load import load_dataset
from disvae_cli.records.factors import Factor, Factors
from disvae_cli.records.forms.pictures import PictureForm
from tests.support import grid_of

NAMES = ("sprites", "scenes", "square", "arrow")


def load(data, trained=None, **options):
    return load_dataset(DataOptions(data=str(data), **options), trained)


def draw(dataset, *indices):
    return dataset.items[np.array([np.ravel_multi_index(indices, grid_of(dataset))])][0]


def test_sprites_match_the_real_dsprites(reference_dir):
    real, sprites = load(reference_dir / "dsprites_subset.npz"), load("sprites")
    drawn = sprites.items[np.ravel_multi_index(real.factors.values.T, grid_of(sprites))]
    assert real.factors.columns == sprites.factors.columns
    assert (drawn != real.items).sum() / len(real) <= 0.15


def test_squares_and_ellipses_follow_their_equations():
    sprites = load("sprites")
    rows = np.random.default_rng(0).integers(len(sprites) * 2 // 3, size=300)
    shape, scale, turn, x, y = sprites.factors.values[rows].T[:, :, None, None]
    dx, dy = np.arange(64) + 0.5 - (16 + 32 * x / 31), np.arange(64)[:, None] + 0.5 - (16 + 32 * y / 31)
    cos, sin = (wave(2 * np.pi * turn / 39) / (0.5 + 0.1 * scale) for wave in (np.cos, np.sin))
    u, v = dx * cos - dy * sin, dx * sin + dy * cos
    inside = np.where(shape == 0, np.maximum(abs(u), abs(v)) <= 9.6, (u / 12.768) ** 2 + (v / 7.218) ** 2 <= 1)
    assert (sprites.items[rows][..., 0] != inside * 255).sum() / len(rows) < 0.05


@pytest.mark.parametrize("name", NAMES)
def test_every_step_of_every_factor_changes_the_picture(name):
    dataset = load(name)
    for at, size in enumerate(grid_of(dataset)):
        start = [min(2, other - 1) for other in grid_of(dataset)]
        images = np.stack([draw(dataset, *start[:at], value, *start[at + 1 :]) for value in range(size)]).astype(int)
        assert (abs(np.diff(images, axis=0)).sum(axis=3) > 16).sum(axis=(1, 2)).min() >= 8, dataset.factors.names[at]


@pytest.mark.parametrize("name", NAMES)
def test_an_image_does_not_depend_on_its_batch_or_thread(name):
    dataset = load(name)
    rows = np.random.default_rng(0).integers(len(dataset), size=70).repeat(2)
    with ThreadPoolExecutor(4) as pool:
        singly = np.concatenate(list(pool.map(dataset.items.__getitem__, rows[:, None])))
    assert np.array_equal(dataset.items[rows], singly)
    assert dataset.items[rows[:0]].shape == (0, *dataset.preprocessing.shape)
    assert np.array_equal(np.ravel_multi_index(dataset.factors.values[rows].T, grid_of(dataset)), rows)


def test_the_square_wraps_around():
    square = load("square")
    first = draw(square, 0, 0)
    assert first[:16, :16].min() == 255 and first.sum() == 255 * 256
    assert np.array_equal(draw(square, 60, 7), np.roll(first, (7, 60), axis=(0, 1)))
    assert [column.period for column in square.factors.columns] == [64, 64]


def test_the_arrow_turns_a_quarter_in_sixteen_steps():
    arrow = load("arrow")
    assert np.array_equal(draw(arrow, 19, 5), np.rot90(draw(arrow, 3, 5), -1))
    assert draw(arrow, 0, 0).max(axis=(0, 1)).tolist() == [255, 0, 0]


def test_built_ins_take_another_form():
    small = load("scenes", image_size="32x48")
    assert small.items[np.arange(2)].shape == (2, 32, 48, 3)
    assert small.fingerprint != load("scenes").fingerprint
    coloured = load("square", PictureForm((64, 64, 3))).items[np.array([5])]
    assert np.array_equal(coloured, load("square").items[np.array([5])].repeat(3, axis=3))


def test_a_factor_can_be_left_out():
    dataset = load("arrow", ignore_columns=("hue",))
    assert (dataset.factors.names, grid_of(dataset)) == (("rotation",), None)


def test_list_shows_built_ins_and_benchmarks(disvae):
    out = disvae("data", "list").out
    assert all(word in out for word in (*NAMES, "737,280", "shapes3d"))


def test_an_export_reads_back(disvae, tmp_path):
    disvae("data", "export", "sprites", "--limit", 300, "--seed", 1, "-o", "a.h5")
    sprites, back = load("sprites"), load(tmp_path / "a.h5")
    with h5py.File("a.h5") as file:
        assert (file["images"].shape, file["images"].dtype, file["factors"].dtype.kind) == ((300, 64, 64, 1), "u1", "i")
        assert tuple(file["factors"].attrs["names"]) == sprites.factors.names
    rows = np.ravel_multi_index(back.factors.values.T, grid_of(sprites))
    assert len(set(rows)) == 300 and np.array_equal(back.items, sprites.items[rows])
    assert back.factors.columns == sprites.factors.columns
    assert "--force" in disvae("data", "export", "sprites", "-o", "a.h5", status=2).err
    assert "input" in disvae("data", "export", "a.h5", "-o", "a.h5", "--force", status=2).err
    disvae("data", "export", "sprites", "--limit", 300, "--seed", 1, "-o", "b.h5")
    assert load(tmp_path / "b.h5").fingerprint == back.fingerprint


def test_a_whole_export_keeps_its_grid_and_periods(disvae, tmp_path):
    disvae("data", "export", "square", "-o", "a.h5")
    back = load(tmp_path / "a.h5")
    assert (grid_of(back), back.factors.columns[0].period) == ((64, 64), 64)


@pytest.mark.parametrize("room", [100, 300_000])
def test_an_export_to_a_full_disk_leaves_nothing(tmp_path, room):
    resource = pytest.importorskip("resource")
    done = subprocess.run(
        [sys.executable, "-B", "-m", "disvae_cli", "data", "export", "scenes", "--limit", "2000", "-o", "a.h5"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert (done.returncode, done.stderr.count("\n"), list(tmp_path.iterdir())) == (1, 1, [])
    assert "Could not write a.h5" in done.stderr


def test_a_misspelt_name_gets_a_suggestion(disvae):
    assert "Did you mean sprites?" in disvae("data", "export", "sprits", "-o", "a.h5", status=2).err
    assert "disvae data fetch mnist" in disvae("data", "export", "mnist", "-o", "a.h5", status=2).err


def test_other_tools_factors_are_inferred():
    steps = np.arange(40)
    found = Factors.from_stored(np.stack([steps % 4, steps % 2 * 2 - 1, steps % 5 / 10, steps / 7], 1), {})
    assert [column.continuous for column in found.columns] == [False, False, False, True]
    assert np.array_equal(found.values, np.stack([steps % 4, steps % 2, steps % 5, steps / 7], 1))
    assert found.columns[1] == Factor("factor_1", levels=("-1", "1"))
    assert Factors.from_stored(found.values, found.attributes()).columns == found.columns
