"""The manual's commands and examples, and every sample config, run in short form."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from disvae_cli import encode, export_data, train
from disvae_cli.config.methods import METHODS
from disvae_cli.config.sweep import sweep_options
from disvae_cli.config.training import Config, gather, train_options
from tests.support import blobs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CONFIGS = sorted((ROOT / "sample_configs").glob("*.yaml"))
# Of the others, each differs from one of these only in a method or a setting that has tests of its own.
USUAL_CONFIGS = ("beta_vae", "sweep_withheld")
# A flag that is given again wins, so these shorten whatever stands before them.
SHORTER = {
    "train": "--steps 4 --batch-size 8 --holdout 0.00002",  # 15 of the sprites, or 2 items of a small set
    "sweep": "--steps 2 --batch-size 8 --seeds 1 --jobs 1 --metrics mig --data photos",
    "encode": "--limit 40",
    "evaluate": "--metrics mig,kl",
    "data export": "--limit 40",
}


@pytest.fixture(scope="module")
def users_folder(tmp_path_factory):
    """The files that the examples take for granted."""
    folder, (images, positions) = tmp_path_factory.mktemp("user"), blobs(40, side=8)
    names = [f"{'cats' if number < 5 else 'dogs'}/{number}.jpg" for number in range(40)]
    for name, image in zip(names, images, strict=True):
        (folder / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0]).save(folder / "photos" / name)
    shutil.copytree(folder / "photos", folder / "new_photos")
    shutil.copytree(ROOT / "sample_configs", folder / "sample_configs")
    rows = [f"{name},{row},{column}" for name, (row, column) in zip(names, positions, strict=True)]
    (folder / "labels.csv").write_text("\n".join(["file,row,column", *rows]))
    table = np.column_stack([np.random.default_rng(0).normal(size=(40, 3)), positions[:, 0]])
    np.savetxt(folder / "wine.csv", table, "%g", ",", header="alcohol,ash,hue,target", comments="")
    shutil.copy(folder / "wine.csv", folder / "tumours.csv")
    return folder


def blocks(page, languages):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    return [text for language, text in fenced if language in languages]


def usually(paths, is_usual):
    """The others are run on request."""
    return [pytest.param(path, id=path.name, marks=() if is_usual(path) else pytest.mark.on_request) for path in paths]


EXAMPLE_PAGES = [page for page in PAGES if blocks(page, ("", "sh", "python"))]


# The tutorial runs a sweep and its report too.
@pytest.mark.parametrize("page", usually(EXAMPLE_PAGES, lambda page: page.name != "sweeps.md"))
def test_a_pages_examples_run(page, users_folder, sprites_run, disvae, tmp_path):
    shutil.copytree(users_folder, tmp_path, dirs_exist_ok=True)
    text = page.read_text(encoding="utf-8")
    if "--out runs/photos" not in text:
        shutil.copytree(sprites_run, "runs/sprites")
        encode(
            train(data="photos", steps=4, batch_size=8, out="runs/photos"), factors="labels.csv", output="latents.h5"
        )
        if "report sweeps/beta" in text and "--out sweeps/beta" not in text:
            disvae("sweep", *SHORTER["sweep"].split(), "--out", "sweeps/beta")
    for line in "".join(blocks(page, ("", "sh"))).splitlines():
        if line.startswith("disvae "):
            words = shlex.split(line, comments=True)[1:]
            extra = SHORTER.get(" ".join(words[:2]), SHORTER.get(words[0], "")).split()
            disvae(*words, *extra, *(["--force"] if "-o" in words else []))
    names = {"codes": np.random.default_rng(0).normal(size=(90, 3)), "sizes": range(90), "colours": ["a", "b"] * 45}
    for source in blocks(page, ("python",)):
        exec(re.sub(r"steps=\d{3,}", "steps=4", source), names)


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.name)
def test_a_sample_config_holds_valid_options(config):
    given = gather(config, {})
    if config.name.startswith("sweep"):
        assert given.keys() <= sweep_options().keys() | train_options().keys()
    else:
        assert Config.from_dict(given).method == given["method"]


@pytest.mark.parametrize("config", usually(CONFIGS, lambda path: path.stem in USUAL_CONFIGS))
def test_a_sample_config_runs(config, users_folder, disvae):
    if config.name.startswith("sweep"):
        words = ["--steps", 2, "--batch-size", 8, "--seeds", 1, "--jobs", 1, "--metrics", "kl"]
        words += ["--data", users_folder / "photos"]
        if gather(config, {}).keys() & {"correlate", "withhold"}:  # their rules name the labels of sprites
            export_data("sprites", "few.h5", limit=200)
            words[-1] = "few.h5"
        assert disvae("sweep", "--config", config, *words, "--json").json["runs"]
    else:
        summary = disvae("train", "--config", config, *SHORTER["train"].split(), "--image-size", 8, "--json").json
        assert summary["method"] == gather(config, {})["method"]


def test_every_method_has_a_sample_config():
    assert {path.stem.replace("_", "-") for path in CONFIGS} >= METHODS.keys()


def test_the_command_reference_is_current():
    generator = runpy.run_path(str(ROOT / "docs/write_commands.py"))
    assert generator["PAGE"].read_text(encoding="utf-8") == generator["page"](), "Run `make docs`."


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
