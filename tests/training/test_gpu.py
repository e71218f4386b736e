"""The captured step on a CUDA device. `make test-gpu` runs these; without a GPU they skip."""

import numpy as np
import pytest
import torch

from disvae_cli import train
from disvae_cli.config.methods import METHODS
from disvae_cli.runs.inference import Inference
from disvae_cli.runs.run import open_run
from tests.models import needs
from tests.support import assert_same_run, interrupted

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

SHORT = {"data": "square", "steps": 150, "batch_size": 16, "device": "cuda", "cuda_graph": True}


def options_for(method):
    return (
        SHORT
        | {"method": method, **needs(method, "x")}
        | ({"alignments": 3} if METHODS[method].latent == "gaussian" else {})
    )


@pytest.mark.parametrize("method", METHODS)
def test_graph_eager_and_resumed_runs_are_the_same(method, tmp_path, monkeypatch):
    graphed = train(out=tmp_path / "graphed", **options_for(method))
    interrupted(tmp_path / "resumed", monkeypatch, at_step=50, **options_for(method))
    assert_same_run(train(resume=tmp_path / "resumed"), graphed)
    assert_same_run(train(out=tmp_path / "eager", **options_for(method) | {"cuda_graph": False}), graphed)


def test_schedules_advance_and_noise_differs_between_replays(tmp_path):
    same_image = np.full((4, 16, 16), 100, np.uint8)
    history = train(data=same_image, steps=50, lr=0, device="cuda", cuda_graph=True, out=tmp_path).history
    assert (history["kl_weight"][0], history["kl_weight"][-1]) == (1, 4)
    assert len(set(history["reconstruction"])) > 45


@pytest.mark.parametrize("arch", ["burgess", "broadcast", "style", "mlp"])
def test_streamed_data_trains_like_resident_data(arch, tmp_path, monkeypatch):
    resident = train(out=tmp_path / "resident", arch=arch, **SHORT)
    monkeypatch.setattr("disvae_cli.training.feed.RESIDENT_SHARE", 0)
    assert_same_run(train(out=tmp_path / "streamed", arch=arch, **SHORT), resident)


def test_a_gpu_run_encodes_and_continues_on_the_cpu(tmp_path):
    run = train(out=tmp_path, holdout=0.1, **SHORT)
    items = run.dataset().items
    on_gpu, on_cpu = (Inference(run, device, "fp32").encode(items, np.arange(200)).mean for device in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-2)
    assert Inference(run).decode(on_cpu).shape == (200, 64, 64, 1)
    train(resume=tmp_path, steps=160, device="cpu")
    assert open_run(tmp_path).history["loss"][-1] < run.history["loss"][0]
