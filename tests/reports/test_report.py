"""`disvae report`, and its pages in a browser."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from disvae_cli import DisvaeError, decode, encode, evaluate, report, train, traverse
from disvae_cli.records.sweep import SweepResult, SweepRun
from disvae_cli.reports.explorer import explorer
from disvae_cli.reports.kinds import FRAME_BYTES
from disvae_cli.runs.examples import take_extremes
from disvae_cli.runs.job import Job
from disvae_cli.runs.run import open_run
from disvae_cli.runs.scores.kept_scores import kept_evaluation
from disvae_cli.store.sweep import write_sweep
from tests.pages import assert_keys_move, opened
from tests.small_runs import COLUMNS, FACTOR, collapsed
from tests.support import blobs


def live_data(page):
    return json.loads(page.text_content(".live script"))


def canvas_pixels(page, channels=1):
    script = "canvas => [...canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data]"
    return np.reshape(page.locator(".live canvas").evaluate(script), (-1, 4))[:, :channels].ravel()


def test_a_run_of_images(disvae, browser, sprites_run):
    shutil.copytree(sprites_run, "runs/one")
    mig = evaluate("runs/one", metrics="mig").scores["mig"]
    assert "runs/one/report.html" in disvae("report").out
    with opened(browser, "runs/one/report.html") as page:
        active = open_run(sprites_run).sample.active().sum()
        assert page.locator(".live input").count() == active
        assert page.locator("#extremes img").count() == 10 * active
        assert page.locator("#reconstructions img").count() == 24
        assert f"{mig:.3f}" in page.inner_text("#scores")
        for picture in "Heat map", "Loss over", "KL of each latent":
            assert page.get_by_alt_text(picture).count() == 1
        assert_keys_move(page, "canvas")

        (item := page.locator("#extremes li").last).click()
        code = np.array([json.loads(item.get_attribute("data-code"))])
        for slider, stops in zip(page.locator(".live input").all()[:2], live_data(page)["sliders"], strict=False):
            slider.fill("0")
            slider.fill("30")
            code[0, stops["index"]] = stops["values"][30]
        assert np.abs(canvas_pixels(page) - 255 * decode(sprites_run, code, precision="fp32").values.ravel()).max() < 2
        page.get_by_text("Reset").click()
        start = decode(sprites_run, np.array([json.loads(item.get_attribute("data-code"))]), precision="fp32")
        assert np.abs(canvas_pixels(page) - 255 * start.values.ravel()).max() < 2
        page.locator(".scatter canvas").click()
        assert page.inner_text(".scatter figcaption").startswith(page.inner_text(".origin") + ":")


def test_a_table_is_evaluated_and_its_names_stay_text(disvae, browser, table):
    shutil.copytree(table / "run", "<b>run", ignore=shutil.ignore_patterns("scores.h5"))
    disvae("report", "<b>run", "--items", "@7,@9", "-o", "page.html")
    assert kept_evaluation(open_run("<b>run")).factor_names == (FACTOR,)
    assert "--force" in disvae("report", "<b>run", "-o", "page.html", status=2).err
    with opened(browser, "page.html") as page:
        assert page.inner_text("h1") == "<b>run"
        assert page.locator(".factor").first.inner_text() == FACTOR
        assert all(name in page.inner_text("#reconstructions") for name in (*COLUMNS, "constant"))
        assert page.inner_text(".origin") == "@7"
        assert_keys_move(page, "table")
        (item := page.locator("#extremes li").first).click()
        row = decode("<b>run", np.array([json.loads(item.get_attribute("data-code"))])).expected[0]
        np.testing.assert_allclose(list(map(float, page.locator(".live .number").all_inner_texts())), row, 1e-5, 2e-3)


KINDS = {
    "colour": {},
    "circular": {"method": "lsbd-vae"},
    "quantised": {"method": "qlae", "arch": "mosaic"},
    "guided": {"guide": "factor_0"},
    "forty latents": {"latents": 40, "method": "dip-vae-i"},
    "pose": {"pose": "rotation,shift"},
}


def small_run(folder, **options):
    images, positions = blobs(40)
    np.savez(folder / "blobs.npz", images=images * np.uint8([1, 0, 1]), factors=positions)
    return train(data=folder / "blobs.npz", steps=20, batch_size=8, out=folder / "run", **options)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_run_has_a_working_page(browser, tmp_path, kind):
    report(run := small_run(tmp_path, **KINDS[kind]), output=tmp_path / "page.html")
    with opened(browser, tmp_path / "page.html") as page:
        if kind == "pose":
            assert "real items that lie nearest" in page.inner_text("#latents")
            assert_keys_move(page, "img")
            return
        (item := page.locator(".pairs figure").last).click()
        code, stops = np.array([json.loads(item.get_attribute("data-code"))]), live_data(page)["sliders"][-1]
        for stop in (0, 1):
            page.locator(".live input").last.fill(str(stop))
        code[0, stops["index"]] = stops["values"][1]
        assert np.abs(canvas_pixels(page, 3) - 255 * decode(run, code, precision="fp32").values.ravel()).max() < 2


def test_a_page_decodes_counts(browser, tmp_path):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(2 + rng.normal(size=(200, 1)) * rng.normal(size=14)))
    run = train(data=counts, likelihood="counts", steps=20, out=tmp_path / "run")
    report(run, output=tmp_path / "page.html", data=counts)
    with opened(browser, tmp_path / "page.html") as page:
        row = decode(run, np.array([live_data(page)["starts"][0]["code"]])).expected[0]
        np.testing.assert_allclose(list(map(float, page.locator(".live .number").all_inner_texts())), row, 0.01, 0.5)


def test_extremes_are_those_of_all_the_items(table, monkeypatch):
    monkeypatch.setattr("disvae_cli.data.rows.MOST_BLOCK_ROWS", 40)
    run = open_run(table / "run")
    codes = encode(run).encoded.mean
    assert {*codes.argmin(0), *codes.argmax(0)} == set(take_extremes(Job(run, {}, {}), 1).rows)


def test_circles_get_a_torus(circles, tmp_path):
    evaluate(run := shutil.copytree(circles, tmp_path / "run"), metrics="d_lsbd")
    page = report(run)
    assert all(text in page for text in ("on a torus", "once round its circle", "D_LSBD"))


def test_a_lone_checkpoint_without_its_data(disvae, quantised):
    shutil.copy(quantised / "checkpoint.h5", "model.h5")
    assert "without the run's data" in disvae("report", "model.h5").err
    page = Path("model-report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("through its levels", 'type="range"', "no reconstructions", "need labels"))
    assert "nowhere" in disvae("report", "model.h5", "--data", "nowhere", status=2).err


def test_large_noisy_pictures_are_shrunk_to_fit(photos):
    small = traverse(photos / "run", latents="all", steps=17, count=4)
    noise = np.random.default_rng(0).random((1, 1, 1, 160, 160, 3), np.float32)
    made = explorer(
        replace(
            small,
            latents=small.latents * 3,
            values=np.tile(small.values, (3, 1)),
            decoded=np.broadcast_to(noise, (4, 9, 17, 160, 160, 3)),
            starts=noise[0, 0].repeat(4, 0),
        )
    )
    assert len(made.sliders) == 9
    assert sum(len(frame) for slider in made.sliders for item in slider.frames for frame in item) <= FRAME_BYTES


@pytest.fixture
def sweep(photos, tmp_path):
    def run(setting, seed, mig, udr):
        scores = {"mig": mig, "reconstruction": 100 + 50 * mig, "kl": 3.0}
        return SweepRun(setting, {}, "fast", "photos", seed, f"run-{udr}", "finished", None, scores, udr)

    runs = [run("beta=1", 0, 0.1, 0.2), run("beta=1", 1, 0.5, 0.3), run(FACTOR, 0, 0.2, 0.9), run(FACTOR, 1, 0.3, 0.4)]
    runs.append(SweepRun("beta=9", {}, "fast", "photos", 0, "broken", "failed", "The <loss> is NaN"))
    shutil.copytree(photos / "run", tmp_path / "sweep/run-0.9")
    return SweepResult(tmp_path / "sweep", "photos, recipe fast", tuple(runs))


def test_a_sweep(disvae, browser, sweep):
    write_sweep(sweep)
    disvae("report", "sweep")
    with opened(browser, "sweep/report.html") as page:
        assert "0.300 (0.200)" in page.inner_text("#settings")
        assert f"{FACTOR}, seed 0" in page.inner_text("#best")
        assert "The <loss> is NaN" in page.inner_text("#runs")
        assert page.locator("#seeds img").count() == 4
        assert page.get_by_alt_text("Reconstruction against MIG").count() == 1
        assert_keys_move(page, "img")
    assert "does not apply" in disvae("report", "sweep", "--data", "sprites", status=2).err


def test_a_sweep_of_single_seeds_or_of_nothing(sweep):
    page = report(replace(sweep, runs=(replace(sweep.runs[1], udr=None),)))
    assert "best MIG" in page
    assert "no traversals" in page
    with pytest.raises(DisvaeError, match="has been scored"):
        report(replace(sweep, runs=sweep.runs[-1:]))


@pytest.mark.on_request
def test_a_collapsed_run_says_so(photos, tmp_path):
    assert "Every latent has collapsed" in report(collapsed(photos / "run", tmp_path / "run"))
