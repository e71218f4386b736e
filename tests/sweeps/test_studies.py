"""A sweep over regions, its scores on other data, and what it writes for a paper."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import spearmanr

from disvae_cli import evaluate, open_sweep, sweep
from disvae_cli.figures.sweep_plots import rank_correlations
from disvae_cli.sweeps.exports import FIGURES
from tests.support import blobs


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    for seed, name in enumerate(("own.npz", "other.npz")):
        images, positions = blobs(100, 8, seed)
        np.savez(folder / name, images=images, factors=positions, factor_names=["row", "column"])
    options = {"steps": 30, "batch_size": 8, "seeds": 2, "jobs": 1, "metrics": "mig", "summary": "mean"}
    regions = ["none", "row=0 and column>50%"]
    return sweep(
        data=folder / "own.npz", score_data=folder / "other.npz", withhold=regions, out=folder / "s", **options
    )


def test_every_run_is_scored_on_the_other_data_and_the_region(study):
    for run in study.runs[::3]:
        again = evaluate(
            study.path(run), data=study.folder.parent / "other.npz", metrics="mig", region="row=0 and column>50%"
        )
        assert "withheld_r2" in again.scores and again.scores.items() <= run.scores.items()


def test_the_tables_give_means_and_the_plots_rank_correlations(study):
    values = [run.scores["mig"] for run in study.settings[0].runs]
    assert f"{np.mean(values):.3f} ({np.std(values, ddof=1):.3f})" in (study.folder / "summary.tex").read_text("utf-8")
    assert open_sweep(study.folder).caption.startswith("Mean")
    names, matrix = rank_correlations(study)
    np.testing.assert_allclose(
        matrix, spearmanr([[run.values[name] for name in names] for run in study.runs])[0], atol=1e-12
    )
    assert [(study.folder / name).read_bytes()[:4] for name in FIGURES] == [b"%PDF", b"<?xm"] * 2


def test_a_finished_sweep_computes_and_draws_nothing_again(study, monkeypatch):
    for slow in ("metrics.udr.udr", "sweeps.exports.write_figure", "sweeps.session.run_here"):
        monkeypatch.setattr(f"disvae_cli.{slow}", None)
    assert sweep(resume=study.folder).runs == study.runs


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_the_table_and_the_plots_compile(study, tmp_path):
    shutil.copytree(study.folder, tmp_path, dirs_exist_ok=True)
    body = r"\input{summary.tex}\includegraphics{violins.pdf}\includegraphics{correlations.pdf}"
    head = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    Path(tmp_path, "paper.tex").write_text(head + r"\begin{document}" + body + r"\end{document}")
    assert subprocess.run(["pdflatex", "-interaction=batchmode", "paper.tex"], cwd=tmp_path).returncode == 0
