"""A run's model in a researcher's hands."""

import shutil

import numpy as np
import pytest
import torch
from torch import nn

from disvae_cli import DisvaeError, decode, encode, evaluate, sweep, train
from disvae_cli.core.batch import Batch
from tests.models import IMAGE_NETWORKS
from tests.support import blobs

IMAGES, POSITIONS = blobs(40, side=8)


@pytest.mark.parametrize("arch", IMAGE_NETWORKS)
def test_the_model_is_a_module_with_second_derivatives(arch, tmp_path):
    run = train(data=IMAGES, arch=arch, latents=2, steps=2, batch_size=4, precision="fp32", out=tmp_path)
    model, x = run.model, torch.tensor(IMAGES[:3] / 255, dtype=torch.float32, requires_grad=True)
    assert isinstance(model, nn.Module) and not model.training
    codes = encode(run, data=IMAGES[:3], precision="fp32").encoded.mean
    np.testing.assert_allclose(model.encode(x).detach(), codes, atol=1e-5)
    np.testing.assert_allclose(model.decode(codes).detach(), decode(run, codes, precision="fp32").values, atol=1e-5)
    assert torch.autograd.grad(model(x).sum(), x)[0].abs().sum() > 0

    model, z = model.double(), torch.tensor([[0.3, -0.2]], dtype=torch.float64, requires_grad=True)

    def loss(z):
        return model.reconstruction(z, Batch(x=torch.tensor(IMAGES[:1]))).sum()

    expected = torch.func.hessian(loss)(z)
    assert expected.abs().sum() > 0
    model.train()
    torch.testing.assert_close(torch.autograd.functional.hessian(loss, z), expected, rtol=1e-3, atol=1e-6)


def test_a_tables_model_works_in_its_own_units(tmp_path):
    table = POSITIONS @ np.array([[1.0, 20, 300], [2, -10, 100]]) + 50
    run = train(data=table, steps=2, out=tmp_path)
    codes = encode(run, data=table)
    np.testing.assert_allclose(run.model.encode(torch.tensor(table)).detach(), codes.encoded.mean, atol=1e-5)
    np.testing.assert_allclose(run.model.decode(codes.encoded.mean).detach(), decode(run, codes).expected, rtol=1e-4)


def test_any_function_of_items_is_scored(tmp_path):
    def centroid(images):
        mass = images[..., 0] / images[..., 0].sum((1, 2), keepdims=True)
        return np.stack([mass.sum(2) @ np.arange(8), mass.sum(1) @ np.arange(8)], 1)

    result = evaluate(centroid, data=IMAGES, factors=POSITIONS, metrics="sap_continuous")
    assert result.best_latents() == {"factor_0": 0, "factor_1": 1} and result.scores["sap_continuous"] > 0.8
    run = train(data="square", image_size=8, steps=2, precision="fp32", out=tmp_path)
    own = evaluate(run.model.encode, data="square", image_size=8, metrics="mig").scores
    assert own == pytest.approx(evaluate(run, metrics="mig", precision="fp32").scores, abs=1e-3)
    with pytest.raises(DisvaeError, match="gave 1 codes for 40 items"):
        evaluate(lambda _: np.zeros((1, 3)), data=IMAGES)


def test_init_starts_from_a_runs_weights_on_new_data_or_settings(disvae):
    np.save("a.npy", IMAGES)
    np.save("b.npy", blobs(30, side=16, seed=1)[0])
    first = train(data="a.npy", latents=3, beta=0.5, steps=60, holdout=0, out="first")
    still = train(init="first", lr=0, steps=1, out="still")
    np.testing.assert_equal(still.arrays["model"], first.arrays["model"])
    assert (still.config.data, still.config.method_options) == (first.config.data, {"beta": 0.5})

    tuned = train(init="first", data="b.npy", method="cc-vae", steps=4, out="tuned")
    assert tuned.preprocessing == first.preprocessing and tuned.step == 4
    assert tuned.history["reconstruction"][0] < 0.8 * first.history["reconstruction"][0]
    assert "--latents must stay 3" in disvae("train", "--init", "first", "--latents", 4, status=2).err
    assert "replace the input" in disvae("train", "--init", "first", "--out", "first", "--force", status=2).err
    assert not sweep(init="first", beta=[1, 2], steps=2, seeds=1, metrics="kl", jobs=1).failed
    shutil.rmtree("first")
    assert train(resume="tuned", steps=5).step == 5
