"""Methods, networks, terms and metrics from outside."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from disvae_cli import DisvaeError, encode, open_run, sweep, train
from disvae_cli.plugin import Loss, Method, Objective, Option, register
from tests.support import assert_same_run, blobs, finish, interrupted, start

EXAMPLE = Path(__file__).parents[2] / "sample_configs/plugin.py"


@pytest.fixture
def data(tmp_path):
    images, positions = blobs()
    np.savez(tmp_path / "data.npz", images=images, factors=positions)
    return tmp_path / "data.npz"


def apart(*words, **details):
    """In a process that has seen no plug-in."""
    return finish(start(*words, **details))


def test_the_example_works_in_every_command_and_resumes_exactly(data, disvae, monkeypatch):
    options = {"method": "sparse-vae", "sparsity": 0.5, "arch": "dropout-mlp", "width": 40, "terms": "shrink"}
    options |= {"data": data, "steps": 8, "alignments": 2, "holdout": 0.2}
    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    assert "--plugin" in disvae("train", "--plugin", EXAMPLE, *words, "--out", "whole").err
    interrupted("parts", monkeypatch, at_step=3, plugin=EXAMPLE, **options)
    whole = open_run("whole")
    assert_same_run(train(resume="parts"), whole)
    assert (whole.history["l1_weight"][-1], whole.history["shrink_weight"][-1]) == pytest.approx((0.5, 0.1))
    assert np.array_equal(encode(whole).encoded.mean, encode(whole).encoded.mean)  # no dropout
    for command in ("encode", "decode", "traverse", "align", "info", "report"):
        disvae(command, "whole", "--plugin", EXAMPLE)
    scores = [disvae("evaluate", "whole", "--power", power, "--json").json["scores"] for power in (1, 2)]
    assert 0 < scores[1]["best_correlation"] < scores[0]["best_correlation"] <= 1

    status, _, err = apart("encode", "whole")
    assert status == 2 and "the networks dropout-mlp" in err and "--plugin" in err
    assert apart("info", "whole")[0] == 0


def test_a_sweeps_workers_load_it_and_its_runs_serve_without_it(data, disvae):
    words = ["--method", "sparse-vae,vae", "--sparsity", "1,2", "--metrics", "best_correlation", "--power", 1]
    result = disvae(
        "sweep", "--plugin", EXAMPLE, *words, "--data", data, "--steps", 3, "--seeds", 1, "-o", "s", "--json"
    )
    runs = result.json["runs"]
    assert len(runs) == 3 and all(0 < run["scores"]["best_correlation"] <= 1 for run in runs)
    assert apart("decode", Path("s", runs[0]["folder"]), "--reconstruct")[0] == 0
    assert apart("report", "s")[0] == 0 and "best_correlation" in Path("s/report.html").read_text()


def test_an_installed_package_needs_no_flag(data, tmp_path):
    shutil.copy(EXAMPLE, tmp_path / "my_package.py")
    (info := tmp_path / "my_package-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my-package\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[disvae.plugins]\nmine = my_package\nbroken = absent_module\n")
    words = ["--method", "sparse-vae", "--data", data, "--steps", 2, "--json"]
    status, out, err = apart("train", *words, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert status == 0 and json.loads(out)["config"]["sparsity"] == 1 and "broken failed to load" in err


def test_a_notebook_passes_its_classes_and_frozen_weights_stay(data, tmp_path):
    class PlainAutoencoder(Objective):
        def __init__(self, spec, scale: float = 1):
            super().__init__(spec)
            self.scale, self.unused = scale, nn.Parameter(torch.ones(()))

        def loss(self, forward):
            return Loss({"reconstruction": (self.scale, forward.reconstruction)})

    def frozen_backbone(shapes):
        backbone = nn.Conv2d(1, 4, 4, 4).requires_grad_(False)
        nn.init.constant_(backbone.weight, 0.25)
        encoder = nn.Sequential(backbone, nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(64, shapes.head))
        return encoder, nn.Linear(shapes.code, 256)

    options = {"method": PlainAutoencoder, "arch": frozen_backbone, "scale": 0.5, "data": data, "steps": 5}
    run = train(out=tmp_path / "run", **options)
    weights = run.arrays["model"]
    assert (weights["encoder.0.inner.0.weight"] == 0.25).all() and weights["encoder.0.inner.1.num_batches_tracked"] == 5
    result = sweep(out=tmp_path / "sweep", seeds=1, metrics=[lambda codes: codes.shape[1]], **options)
    assert result.runs[0].scores["lambda"] == 10
    assert_same_run(open_run(result.path(result.runs[0])), run)


def test_a_bad_plugin_names_its_fault(disvae):
    Path("bad.py").write_text("import os\nos.nothing\n")
    assert "bad.py failed, line 2: AttributeError" in disvae("info", "--plugin", "bad.py", status=2).err
    assert "not a file" in disvae("--plugin=absent.py", "info", status=2).err
    with pytest.raises(DisvaeError, match="built in"):
        register(Method("vae", Objective))
    with pytest.raises(DisvaeError, match="--steps, which means something else"):
        register(Method("mine", Objective, options={"steps": Option(int, 1, "")}))
