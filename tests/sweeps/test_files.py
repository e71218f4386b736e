"""A sweep's grid, its file and its exports."""

import csv
from pathlib import Path

import h5py
import pytest
from hypothesis import given
from hypothesis import strategies as st

from disvae_cli import DisvaeError, open_sweep
from disvae_cli.config.sweep import Grid
from disvae_cli.config.training import gather
from disvae_cli.records.sweep import SweepResult, SweepRun
from disvae_cli.store.sweep import write_sweep
from disvae_cli.sweeps.exports import write_exports

NAME = "=a|<b>_\\input{é}%"


def example(folder):
    def run(seed, **rest):
        return SweepRun(f"vae data={NAME}", {"method": "vae", "data": NAME}, "paper", NAME, seed, f"run-{seed}", **rest)

    runs = (
        run(0, status="finished", scores={"mig": 0.1}, udr=0.5),
        run(1, status="finished", scores={"mig": 0.3}, udr=0.25),
        run(2, status="failed", error="-1\nlines"),
    )
    return SweepResult(folder, f"{NAME}, recipe paper", runs, {"sap": "why"}, ("a note",), ("mig", "sap"))


def test_yaml_lists_and_flags_span_one_grid(tmp_path):
    text = "method: [beta-vae, cc-vae]\nbeta: [1, 4, 4.0]\nlr: [1e-3]\nfactor-columns: [u, v]\nlatents: [2, 3]"
    (tmp_path / "grid.yaml").write_text(text)
    grid = Grid.from_dict(
        gather(tmp_path / "grid.yaml", {"latents": "5", "recipe": "fast,paper", "ignore_columns": "a,b"})
    )
    points = list(grid.points())
    assert [point.label for point in points] == [
        f"{method} recipe={recipe}"
        for method in ("beta-vae beta=1", "beta-vae beta=4", "cc-vae")
        for recipe in ("fast", "paper")
    ]
    config = points[-1].config
    assert (config.lr, config.latents, config.factor_columns, config.ignore_columns) == (
        1e-3,
        5,
        ("u", "v"),
        ("a", "b"),
    )
    assert Grid.from_dict(grid.to_dict()) == grid


@pytest.mark.parametrize(
    ("options", "seeds"), [({}, [0, 1, 2]), ({"seed": "4,9"}, [4, 9]), ({"seed": 5, "seeds": 2}, [5, 6])]
)
def test_seeds(options, seeds):
    assert list(Grid.from_dict(options).seeds) == seeds


def test_the_sample_sweeps_are_valid():
    paths = list((Path(__file__).parents[2] / "sample_configs").glob("sweep_*.yaml"))
    assert paths and all(len(list(Grid.from_dict(gather(path, {})).points())) > 1 for path in paths)


def test_the_file_holds_the_whole_result(tmp_path):
    write_sweep(example(tmp_path))
    assert open_sweep(tmp_path) == example(tmp_path)
    with h5py.File(tmp_path / "sweep.h5", "r+") as file:
        assert [file[f"settings/{part}/mig"][0] for part in ("median", "spread")] == pytest.approx([0.2, 0.1])
        assert file["chosen"][0] == b"run-0"
        file["runs/folder"][0] = b"../up"
    with pytest.raises(DisvaeError, match="not a readable sweep file"):
        open_sweep(tmp_path)
    with h5py.File(tmp_path / "sweep.h5", "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(DisvaeError, match="newer"):
        open_sweep(tmp_path)


@given(share=st.floats(0, 0.999))
def test_a_cut_file_gets_a_clear_error(tmp_path_factory, share):
    write_sweep(example(folder := tmp_path_factory.mktemp("cut")))
    content = (folder / "sweep.h5").read_bytes()
    (folder / "sweep.h5").write_bytes(content[: int(share * len(content))])
    with pytest.raises(DisvaeError, match="not a readable sweep file"):
        open_sweep(folder)


def test_names_stay_text_in_the_exports_and_each_names_the_recipe(tmp_path):
    write_exports(example(tmp_path))
    texts = {path.name: path.read_text(encoding="utf-8") for path in tmp_path.iterdir()}
    assert len(texts) == 4 and all("paper" in text for text in texts.values())
    rows = list(csv.DictReader(texts["runs.csv"].splitlines(keepends=True)))
    assert (rows[0]["data"], rows[2]["error"], rows[0]["chosen"]) == ("'" + NAME, "'-1\nlines", "1")
    assert r"| vae data==a\|\<b\>\_\\input{é}% | 2 | 0.200 (0.100) | 0.375 (0.125) |" in texts["summary.md"]
    escaped = r"=a\textbar{}\textless{}b\textgreater{}\_\textbackslash{}input\{é\}\%"
    assert rf"vae data={escaped} & 2 & 0.200 (0.100) & 0.375 (0.125) \\" in texts["summary.tex"]
