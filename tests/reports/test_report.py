"""`disvae report`, and its pages in a browser."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from disvae_cli import DisvaeError, decode, encode, evaluate, report, train, traverse
from disvae_cli.records.sweep import SweepResult, SweepRun
from disvae_cli.reports.kinds import FRAME_BYTES, parts_for
from disvae_cli.runs.examples import take_extremes
from disvae_cli.runs.job import Job
from disvae_cli.runs.run import open_run
from disvae_cli.runs.scores.kept_scores import kept_evaluation
from disvae_cli.runs.tracing import decoder_steps
from disvae_cli.runs.weights import load_model
from disvae_cli.store.sweep import write_sweep
from tests.pages import assert_keys_move, opened
from tests.small_runs import COLUMNS, FACTOR, collapsed
from tests.support import blobs


def contents(page):
    return json.loads(page.text_content("#contents"))


def canvas_pixels(page, channels=1):
    script = "canvas => [...canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data]"
    return np.reshape(page.locator(".view canvas").last.evaluate(script), (-1, 4))[:, :channels].ravel()


def start_from(page, button):
    """Press an item's button by keyboard, and give its 1 x D code."""
    button.press("Enter")
    held = contents(page)
    return np.array([held["codes"][held["rows"].index(int(button.get_attribute("data-row")))]])


def go_to_end(page, at, code):
    """Move one slider to its right end, and the code with it."""
    page.locator(".card input").nth(at).press("End")
    slider = contents(page)["sliders"][at]
    code[0, slider["index"]] = max(slider["stops"][-1]["value"], code[0, slider["index"]])


def assert_shows_picture(page, run, code, channels=1):
    assert np.abs(canvas_pixels(page, channels) - 255 * decode(run, code, precision="fp32").values.ravel()).max() < 2


def assert_shows_row(page, run, code, *tolerances):
    shown = [float(text.replace(",", "")) for text in page.locator(".view .number").all_inner_texts()]
    columns = [index for slider in contents(page)["sliders"] for index in slider["view"]["indices"]]
    assert columns
    np.testing.assert_allclose(shown, decode(run, code).expected[0, columns], *tolerances)


def test_a_run_of_images(disvae, browser, sprites_run):
    shutil.copytree(sprites_run, "runs/one")
    mig = evaluate("runs/one", metrics="mig").scores["mig"]
    assert "runs/one/report.html" in disvae("report").out
    with opened(browser, "runs/one/report.html") as page:
        active = open_run(sprites_run).sample.active().sum()
        assert page.locator(".card input").count() == active
        assert page.locator(".groups img").count() == 10 * active
        assert page.locator("#reconstructions img").count() == 24
        assert f"MIG {mig:.3f}" in page.inner_text("#found")
        assert f"{mig:.3f}" in page.inner_text("#scores")
        assert "no upper limit" in page.inner_text("#scores")
        assert page.get_by_label("Heat map").count() == 1
        for picture in "Loss over", "KL of each latent":
            assert page.get_by_alt_text(picture).count() == 1
        assert_keys_move(page, "canvas")

        start = start_from(page, page.locator(".groups button").last)
        code = start.copy()
        go_to_end(page, 0, code)
        go_to_end(page, 1, code)
        assert_shows_picture(page, sprites_run, code)
        page.get_by_text("Reset").click()
        assert_shows_picture(page, sprites_run, start)
        page.locator(".scatter svg").click()
        assert page.inner_text(".scatter figcaption").startswith(page.input_value(".start input") + ":")


def test_a_table_is_evaluated_and_its_names_stay_text(disvae, browser, table):
    shutil.copytree(table / "run", "<b>run", ignore=shutil.ignore_patterns("scores.h5"))
    disvae("report", "<b>run", "--items", "@7,@9", "-o", "page.html")
    assert kept_evaluation(open_run("<b>run")).factor_names == (FACTOR,)
    assert "--force" in disvae("report", "<b>run", "-o", "page.html", status=2).err
    with opened(browser, "page.html") as page:
        assert page.inner_text("h1") == "<b>run"
        assert page.locator(".factor").all_inner_texts() == [FACTOR]
        assert FACTOR in page.inner_text("#found")
        assert "too few labelled rows" in page.inner_text("#trust")
        assert all(name in page.inner_text("#reconstructions") for name in (*COLUMNS, "constant"))
        assert "Variance explained, nats" not in page.inner_text("#scores")
        assert page.input_value(".start input") == "@7"
        assert_keys_move(page, "table")

        card = page.locator(".card", has=page.locator(".factor"))
        low, high = (group.locator(".tag").first.inner_text() for group in card.locator(".group").all())
        assert f"from low to high, {low} < {high}" in card.inner_text()
        lowest = card.locator(".groups button").first
        assert_shows_row(page, "<b>run", start_from(page, lowest), 1e-5, 2e-3)
        assert card.locator("output").inner_text() == lowest.inner_text()  # it lies beyond the slider's usual range
        name = page.input_value(".start input")
        card.locator(".name").last.dblclick()
        assert page.input_value(".start input") == name


@pytest.fixture(scope="module")
def clusters(tmp_path_factory):
    """A page and its run, with a class latent. The 1,200 rows cycle through three kinds, each high in one column."""
    folder, rng = tmp_path_factory.mktemp("clusters"), np.random.default_rng(0)
    kinds = np.arange(1200) % 3
    frame = pd.DataFrame(np.eye(3)[kinds] + rng.normal(0, 0.1, (1200, 3)), columns=["in_a", "in_b", "in_c"])
    frame.insert(0, "id", [f"cell_{row}" for row in range(1200)])
    frame.assign(kind=np.take(["A", "B", "C"], kinds)).to_csv(folder / "cells.csv", index=False)
    run = train(data=folder / "cells.csv", method="joint-vae", latents=3, steps=60, out=folder / "run")
    report(run, output=folder / "page.html")
    return folder / "page.html", run


def test_a_class_latent_has_items_and_markers_for_each_class(browser, clusters):
    path, run = clusters
    traversal, codes = traverse(run).averaged(), encode(run).encoded.mean
    row, latent = next((row, latent) for row, latent in enumerate(traversal.latents) if latent.classes)
    with opened(browser, path) as page:
        card = page.locator(f"#latent-{latent.index}")
        assert card.locator("input").get_attribute("max") == str(len(latent.classes) - 1)
        assert card.locator(".group").count() == len(np.unique(codes[:, latent.index]))
        for group in card.locator(".group").all():
            name = group.locator("h4").inner_text().removeprefix("Class ")
            rows = [int(text.removeprefix("cell_")) for text in group.locator(".name").all_inner_texts()]
            assert set(map(latent.text, codes[rows, latent.index])) == {name}
            markers = [run.preprocessing.columns[at] for at in traversal.markers(row, 6)[name]]
            assert ", ".join(markers) in group.locator(".markers").inner_text()

        for option in page.locator(".start option").all():
            page.select_option(".start select", start := option.get_attribute("value"))
            assert option.inner_text() == f"cell_{start}"
            assert card.locator("output").inner_text() == latent.text(codes[int(start), latent.index])


def test_the_scatter_plot_is_fair_and_works_by_keyboard(browser, clusters):
    with opened(browser, clusters[0]) as page:
        colours = page.locator(".point").evaluate_all("points => points.map(point => point.getAttribute('fill'))")
        assert np.unique(colours, return_counts=True)[1] == pytest.approx([133] * 3, abs=30)
        best = clusters[1].latents[kept_evaluation(clusters[1]).information[0].argmax()]
        assert page.locator(".scatter .title").first.text_content() == best.name
        assert page.locator(".scatter text").count() >= 6  # two titles, and ticks

        page.get_by_label("Find an item").fill("cell_700")
        page.keyboard.press("Enter")
        caption = page.inner_text(".scatter figcaption")
        assert caption.startswith("cell_700: ") and caption.endswith("kind B")
        page.get_by_label("Up").select_option(label=best.name)
        assert page.inner_text(".scatter figcaption").count(",") == 1
        before = float(page.get_attribute(".ring", "cy"))
        page.locator(".scatter svg").press("ArrowUp")
        assert float(page.get_attribute(".ring", "cy")) < before
        page.get_by_label("Find an item").fill("nobody")
        page.keyboard.press("Enter")
        assert "no item" in page.inner_text("#find-status")


def test_a_spectrum_is_drawn_as_a_curve(browser, tmp_path):
    places, peaks = np.arange(400, 440), np.random.default_rng(0).uniform(410, 430, (100, 1))
    pd.DataFrame(np.exp(-np.square(places - peaks) / 50), columns=places).add_suffix("nm").to_csv(
        tmp_path / "spectra.csv", index=False
    )
    report(train(data=tmp_path / "spectra.csv", recipe="linear", out=tmp_path / "run"), output=tmp_path / "page.html")
    with opened(browser, tmp_path / "page.html") as page:
        assert_keys_move(page, "svg")
        assert "439" in page.locator(".view svg").first.text_content()
        page.get_by_label("Start from", exact=True).fill("7")
        page.keyboard.press("Enter")
        assert page.input_value(".start input") == "7 (line 9)"


def test_the_moved_columns_are_those_of_traverse(table, tmp_path):
    page = report(shutil.copytree(table / "run", tmp_path / "run"), items=["@3"])
    held = json.loads(page.partition('id="contents">')[2].partition("</script>")[0])
    expected = traverse(table / "run").moved_columns(6)
    assert [slider["view"]["indices"] for slider in held["sliders"]] == expected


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
            assert page.locator(".card", has_text="measured rotation").locator("h4").all_inner_texts()[0] != "Lowest"
            assert_keys_move(page, "img")
            return
        code = start_from(page, page.locator(".pairs button").last)
        go_to_end(page, -1, code)
        assert_shows_picture(page, run, code, 3)


def test_a_page_decodes_counts(browser, tmp_path):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(2 + rng.normal(size=(200, 1)) * rng.normal(size=14)))
    run = train(data=counts, likelihood="counts", steps=20, out=tmp_path / "run")
    report(run, output=tmp_path / "page.html", data=counts)
    with opened(browser, tmp_path / "page.html") as page:
        assert_shows_row(page, run, start_from(page, page.locator(".groups button").first), 0.01, 0.5)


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
    large = replace(small, decoded=np.broadcast_to(noise, (4, 9, 17, 160, 160, 3)))
    frames = parts_for(small.preprocessing).frames(large)
    assert len(frames[0]) == 9
    assert sum(len(frame) for item in frames for sweep in item for frame in sweep) <= FRAME_BYTES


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
        assert "agreement with the other seeds" in page.inner_text("#settings")
        assert "ties with" not in page.inner_text("header >> nth=0")
        assert_keys_move(page, "img")
    assert "does not apply" in disvae("report", "sweep", "--data", "sprites", status=2).err


def test_a_sweep_explains_a_tie_a_poor_fit_and_each_data_sets_choice(browser, sweep):
    chosen = replace(sweep.runs[2], scores=sweep.runs[2].scores | {"explained": 0.8})
    runs = (
        chosen,
        replace(chosen, seed=1, folder="twin"),
        replace(chosen, setting="beta=64", folder="poor", udr=0.99, scores=chosen.scores | {"explained": 0.1}),
        replace(chosen, setting="data=" + "long_name_" * 9, data="other", folder="elsewhere"),
    )
    report(replace(sweep, runs=runs), output=sweep.folder / "page.html")
    with opened(browser, sweep.folder / "page.html") as page:
        assert "It ties with twin, which" in page.inner_text(".warning")
        assert "at least 90% as much variance" in page.inner_text("body")
        assert page.locator("#runs tr", has_text="poor fit").locator("th").all_inner_texts() == ["beta=64 poor fit"]
        assert "other: elsewhere" in page.inner_text("#best")


def test_a_sweep_of_single_seeds_or_of_nothing(sweep):
    page = report(replace(sweep, runs=(replace(sweep.runs[1], udr=None),)))
    assert "best MIG" in page
    assert "no traversals" in page
    with pytest.raises(DisvaeError, match="has been scored"):
        report(replace(sweep, runs=sweep.runs[-1:]))


def test_a_collapsed_run_says_so(browser, photos, tmp_path):
    report(collapsed(photos / "run", tmp_path / "run"), output=tmp_path / "page.html")
    with opened(browser, tmp_path / "page.html") as page:
        assert "Every latent has collapsed" in page.inner_text("#found")


def test_a_page_decodes_classes_and_cut_rings(browser, tmp_path):
    rows = np.random.default_rng(0).normal(size=(100, 6))
    for method, options in {"joint-vae": {"classes": 3}, "beta-vae": {"beta": 1, "alignments": 1}}.items():
        run = train(data=rows, method=method, steps=20, out=tmp_path / method, **options)
        assert decoder_steps(load_model(run).eval(), 10) is not None
        report(run, output=tmp_path / f"{method}.html", data=rows)
        with opened(browser, tmp_path / f"{method}.html") as page:
            assert_shows_row(page, run, start_from(page, page.locator(".groups button").first), 0.01, 0.5)
