"""Each run has a named recipe, and a title that says what its model really is."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import PCA

from disvae_cli import DisvaeError, encode, open_run, sweep, train
from disvae_cli.config.recipes.built_in import RECIPES
from disvae_cli.config.training import RECIPE_NAMES
from tests.support import assert_same_run, blobs, flat_table

COPY = """
from disvae_cli.plugin import Loss, Method, Objective, register

class Copy(Objective):
    def __init__(self, spec, beta: float = 4.0):
        super().__init__(spec)
        self.beta = beta

    def loss(self, forward):
        beta = forward.warmed(self.beta, 1)
        return Loss({"reconstruction": (1, forward.reconstruction), "kl": (beta, forward.kl.sum())})

register(Method("copy", Copy))
"""


def test_every_recipe_can_be_named():
    assert {"fast", *RECIPES} == set(RECIPE_NAMES)


def test_different_models_have_different_titles_and_train_says_why(disvae):
    np.save("t.npy", flat_table(100))
    words = [
        [],
        ["--beta", 1],
        ["--beta", 1, "--likelihood", "laplace"],
        ["--beta", 1, "--latents", 3],
        ["--recipe", "linear"],
    ]
    outcomes = [disvae("train", "--data", "t.npy", "--holdout", 0, "--steps", 1, "--json", *more) for more in words]
    assert len({outcome.json["title"] for outcome in outcomes[1:]}) == 4 and "recipe table" in outcomes[0].json["title"]
    assert [outcome.json["config"]["recipe"] for outcome in outcomes[:2]] == ["table", "plain-table"]
    assert "Because of --beta" in outcomes[1].err and "Because" not in outcomes[0].err


def test_the_two_tone_recipe_can_be_chosen_and_declined(tmp_path):
    two_tone, grey = blobs()[0], blobs()[0] // 2
    asked = [
        (two_tone, {}),
        (grey, {}),
        (two_tone, {"pose": "shift"}),
        (two_tone, {"recipe": "pictures"}),
        (grey, {"recipe": "two-tone"}),
    ]
    configs = [train(data=data, steps=1, out=tmp_path, force=True, **options).config for data, options in asked]
    assert [config.recipe for config in configs] == ["two-tone", "pictures", "pictures", "pictures", "two-tone"]
    assert [config.arch for config in configs] == ["mosaic", "broadcast", "broadcast", "broadcast", "mosaic"]
    with pytest.raises(DisvaeError, match="--recipe table is for a table"):
        train(data=grey, recipe="table", out=tmp_path, force=True)


def test_a_run_that_became_pca_says_so_wherever_it_is_named(disvae):
    np.save("t.npy", flat_table(200))
    trained = disvae("train", "--data", "t.npy", "--steps", 60, "-o", "run")
    assert "ring" not in trained.err
    for out in (trained.out, *(disvae(verb, "run").out for verb in ("info", "traverse", "evaluate"))):
        assert "PCA with aligned axes" in out.splitlines()[0] and "beta-vae" not in out.splitlines()[0]
    assert json.loads(disvae("info", "run", "--json").out)["recipe"] == "linear"
    train(config="run/config.yaml", out="again")
    assert_same_run(open_run("again"), open_run("run"))


@pytest.mark.parametrize("method", ["beta-tcvae", "qlae"])
@pytest.mark.parametrize("addition", [{"arch": "residual"}, {"likelihood": "learnt"}])
def test_a_papers_name_is_on_nothing_else(method, addition, tmp_path):
    with pytest.raises(DisvaeError, match="no part of the published protocol"):
        train(data=flat_table(50), method=method, recipe="paper", steps=1, out=tmp_path, **addition)


def test_the_linear_recipe_is_pca_with_aligned_axes(tmp_path):
    rng = np.random.default_rng(0)
    causes = rng.uniform(-1, 1, (1000, 3))
    table = causes @ rng.normal(size=(3, 12)) + rng.normal(0, 0.05, (1000, 12))
    codes = encode(train(data=table, recipe="linear", out=tmp_path), data=table).encoded
    found = codes.mean[:, codes.active()]
    assert found.shape[1] == 3 and np.abs(np.corrcoef(causes.T, found.T)[:3, 3:]).max(1).min() > 0.98
    components = PCA(3).fit_transform((table - table.mean(0)) / table.std(0))
    assert np.linalg.lstsq(found - found.mean(0), components)[1].sum() < 1e-3 * np.square(components).sum()
    assert train(data=table, recipe="linear", latents=5, out=tmp_path, force=True).sample.active().sum() == 5


def test_a_plugin_gets_the_defaults_of_a_built_in_and_its_source_is_part_of_a_run(disvae):
    np.save("two_tone.npy", blobs()[0])
    Path("copy_vae.py").write_text(COPY)
    options = {"data": "two_tone.npy", "plugin": "copy_vae.py", "beta": 1, "steps": 3}
    own, built_in = (train(method=method, out=method, **options) for method in ("copy", "beta-vae"))
    assert own.recipe == "two-tone"
    np.testing.assert_allclose(own.history["loss"], built_in.history["loss"], rtol=1e-2)

    swept = {"method": "copy", "seeds": 1, "metrics": "kl", "jobs": 1, "out": "sweep", **options}
    before = sweep(**swept).runs[0].folder
    Path("copy_vae.py").write_text(COPY.replace("(1, forward", "(2, forward"))
    assert sweep(**swept).runs[0].folder != before
    with pytest.raises(DisvaeError, match="code has changed"):
        train(resume="copy", steps=5, plugin="copy_vae.py")


def test_a_sweeps_table_shows_every_setting_in_which_its_rows_differ(disvae):
    np.save("t.npy", flat_table(60))
    disvae(
        "sweep",
        "--data",
        "t.npy",
        "--method",
        "vae,beta-tcvae",
        "--steps",
        2,
        "--seeds",
        1,
        "--metrics",
        "kl",
        "--jobs",
        1,
        "-o",
        "s",
    )
    rows = Path("s/summary.md").read_text().splitlines()[-2:]
    assert "arch=residual" in rows[0] and "arch=mlp" in rows[1] and "recipe=plain-table" in rows[1]
    assert not any("seed=" in row or "lr\\_schedule" in row for row in rows)
