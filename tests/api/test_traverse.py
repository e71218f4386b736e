"""`disvae traverse`."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence

from disvae_cli import encode, evaluate, traverse
from disvae_cli.figures.pictures import picture
from disvae_cli.figures.traversal_grid import GRID_SIDE
from disvae_cli.records.codes import COLLAPSE_ADVICE
from disvae_cli.runs.inference import Inference
from disvae_cli.runs.run import open_run
from tests.small_runs import COLUMNS, FACTOR, collapsed, read_csv


def test_each_row_moves_one_latent_over_what_the_data_covers(sprites_run):
    run = open_run(sprites_run)
    result, sample = traverse(run, count=2, precision="fp32"), run.sample
    assert {latent.index for latent in result.latents} == set(np.flatnonzero(sample.active()))
    kl = [latent.kl for latent in result.latents]
    assert kl == sorted(kl, reverse=True)
    for row, latent in enumerate(result.latents):
        changed = (result.codes[:, row] != result.start_codes[:, None]).any((0, 1))
        assert np.flatnonzero(changed).tolist() == [latent.index]
        codes, values = sample.mean[:, latent.index], result.values[row]
        assert 0.97 < ((values[0] <= codes) & (codes <= values[-1])).mean() < 0.99
    expected = Inference(run, precision="fp32").decode(result.codes[1, 0])
    np.testing.assert_allclose(result.decoded[1, 0], expected, atol=1e-4)


def test_the_user_chooses_items_latents_range_and_steps(photos):
    result = traverse(photos / "run", items=["a/x.png", "0"], latents="z2,0", range="-1,3", steps=5, precision="fp32")
    codes = encode(photos / "run", precision="fp32")
    assert result.items == ("a/x.png", codes.ids[0])
    np.testing.assert_allclose(result.start_codes, codes.encoded.mean[[codes.ids.index("a/x.png"), 0]], atol=1e-5)
    assert [latent.index for latent in result.latents] == [2, 0]
    assert result.values.tolist() == [[-1, 0, 1, 2, 3]] * 2
    assert result.decoded.shape == (2, 2, 5, 12, 20, 3)


def test_the_grid_holds_the_decoded_pictures_in_order(photos, tmp_path):
    result = traverse(photos / "run", latents="all", range=3, steps=3, output=tmp_path / "grid.png")
    with Image.open(tmp_path / "grid.png") as grid:
        drawn = grid.tobytes()
    cell = picture(result.decoded[0, 0, 0], GRID_SIDE)
    place = 0
    for decoded in result.decoded[0].reshape(-1, 12, 20, 3):
        place = drawn.index(picture(decoded, GRID_SIDE).tobytes()[: 3 * cell.width], place + 1)
    assert place > len(drawn) / 2


@pytest.mark.parametrize("colour", [False, True])
def test_a_gif_loops_and_moves(disvae, sprites_run, photos, colour):
    disvae("traverse", photos / "run" if colour else sprites_run, "--steps", 6, "--count", 2, "-o", "moving.gif")
    with Image.open("moving.gif") as gif:
        frames = [(frame.info["duration"], frame.convert("RGB").tobytes()) for frame in ImageSequence.Iterator(gif)]
        assert gif.info["loop"] == 0
    assert sum(duration for duration, _ in frames) == 3000
    assert len({pixels for _, pixels in frames}) == 6


def test_circles_go_once_round_and_get_a_torus(disvae, circles):
    np.testing.assert_allclose(np.degrees(traverse(circles, steps=4).values[0]), [-180, -90, 0, 90], atol=1e-4)
    shutil.copytree(circles, "runs/one")
    assert "a full turn" in disvae("traverse").out
    assert {"traversal.png", "torus.png"} <= {path.name for path in Path("runs/one").iterdir()}
    assert "--range" in disvae("traverse", "--range", 2, status=2).err
    assert "already exists" in disvae("traverse", "--torus", "runs/one/torus.png", status=2).err


def test_quantised_latents_go_through_their_levels_from_a_lone_checkpoint(disvae, quantised):
    shutil.copy(quantised / "checkpoint.h5", "model.h5")
    assert "model-traversal.png" in disvae("traverse", "model.h5").out
    np.testing.assert_array_equal(
        traverse("model.h5", latents=range(3)).values, np.sort(open_run(quantised).arrays["model"]["latent.levels"])
    )


def test_a_table_shows_which_columns_move_in_their_own_units(disvae, usual_table):
    result = traverse(usual_table / "run")
    assert sorted(result.moved_columns(6)[0]) == [0, 1, 2]
    mass, length = result.shown().curves()[0, [0, -1], :2].T
    assert 3.8e6 < min(mass) < 4.6e6 < 5.4e6 < max(mass) < 6.2e6
    assert (mass[1] - mass[0]) * (length[1] - length[0]) < 0

    shown = disvae("traverse", usual_table / "run", "-o", "plot.svg").out
    assert all(text in shown for text in (COLUMNS[2], f"{mass[0]:,.0f}"))
    assert "mass" in Path("plot.svg").read_text(encoding="utf-8")
    disvae("traverse", usual_table / "run", "-o", "sweeps.csv")
    header, *rows = read_csv("sweeps.csv")
    assert header[:5] == ["item", "latent", "value", "mass", "'=length"]
    np.testing.assert_allclose([float(row[3]) for row in rows], result.decoded[..., 0].ravel(), atol=1)


def test_rows_are_named_once_the_run_has_been_evaluated(disvae, usual_table):
    shutil.copytree(usual_table / "run", "run", ignore=shutil.ignore_patterns("scores.h5"))
    assert traverse("run").latents[0].factor is None
    evaluate("run", metrics="mig")
    assert FACTOR in disvae("traverse", "run", "-o", "sweeps.csv").out


def test_a_collapsed_run_says_so_and_marks_every_row(disvae, photos):
    outcome = disvae("traverse", collapsed(photos / "run", Path("run")))
    assert COLLAPSE_ADVICE in outcome.err
    assert outcome.out.count("inactive") == 3


def test_images_need_no_slow_import(photos, tmp_path):
    script = (
        "import sys; from disvae_cli.cli.app import run\n"
        "for name, out in ('traverse', 'a.png'), ('traverse', 'a.gif'), ('decode', 'b.png'), ('encode', 'c.h5'):\n"
        "    assert run([name, sys.argv[1], '-o', out]) == 0\n"
        "assert not {'matplotlib', 'pandas', 'scipy', 'sklearn', 'torch._dynamo'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, photos / "run"], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--latents", "3"], "0 to 2"),
        (["--range", "2,1"], "--range"),
        (["--range", "1,2,3"], "--range"),
        (["--range", "nan"], "--range"),
        (["--steps", 1], "--steps"),
        (["--items", "7"], "no item '7'"),
        (["--items", "0", "--count", 2], "--count"),
        (["--latents", "all", "--steps", 256, "--count", 64], "limit"),
        (["--torus", "torus.png"], "circles"),
        (["-o", "grid.jpg"], ".png or .gif"),
    ],
)
def test_wrong_calls(disvae, photos, words, cause):
    assert cause in disvae("traverse", photos / "run", *words, status=2).err


def test_from_and_to_are_the_ends_of_a_sweep_that_turns_back(usual_table):
    result = traverse(usual_table / "run", latents=0, steps=5)
    result.decoded[..., 2] = [0.8, 0.1, -0.5, 0.1, 0.6]
    assert [float(text) for text in result.course(0, 2)] == [0.8, -0.5, 0.6]


def test_the_moved_columns_do_not_depend_on_the_options(disvae, table):
    usual, chosen = traverse(table / "run"), traverse(table / "run", items=["@1"], steps=2, range=0.1)
    np.testing.assert_array_equal(chosen.moves(), usual.moves())
    starts = open_run(table / "run").sample_rows
    every = traverse(table / "run", items=starts[:64].tolist(), latents=usual.latents[0].index)
    np.testing.assert_allclose(usual.moves()[0], np.ptp(every.curves()[0], 0) / every.preprocessing.spread, atol=0.1)
    assert "averaged over 128 training rows" in disvae("traverse", table / "run", "-o", "usual.svg").out
    assert "averaged over 128 training rows" in Path("usual.svg").read_text(encoding="utf-8")
    assert "from @1" in disvae("traverse", table / "run", "--items", "@1", "-o", "one.csv").out


def test_a_latent_is_marked_with_every_label_that_it_is_best_for(usual_table):
    run, codes = open_run(usual_table / "run"), np.random.default_rng(0).normal(size=(300, 3))
    codes[:, 1:] += codes[:, :1]
    index = traverse(run).latents[0].index
    labels = {"big": codes[:, 0] > 0, "heavy": codes[:, 0] > 0.1}
    scored = evaluate(np.roll(codes, index, axis=1), factors=labels, metrics="mig")
    assert [latent.factor for latent in traverse(run, evaluation=scored).latents if latent.labels] == ["big, heavy"]
