"""Each tuned layer against the plain one, for outputs and gradients."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from disvae_cli.core.batch import Batch
from disvae_cli.core.layers import Conv, Linear, Upsample, tiles_to_pixels
from disvae_cli.core.likelihoods import Pixels
from disvae_cli.records.forms.pictures import PictureForm
from disvae_cli.training.axes import rotate
from disvae_cli.training.runtime import choose_runtime
from tests.models import IMAGE_NETWORKS, make

PAIRS = {
    "upsample to grey": (lambda: Upsample(32, 1), lambda: nn.ConvTranspose2d(32, 1, 4, 2, 1), (3, 32, 5, 7)),
    "upsample to RGB": (lambda: Upsample(32, 3), lambda: nn.ConvTranspose2d(32, 3, 4, 2, 1), (3, 32, 8, 8)),
    "upsample": (lambda: Upsample(16, 32), lambda: nn.ConvTranspose2d(16, 32, 4, 2, 1), (2, 16, 1, 4)),
    "conv": (lambda: Conv(1, 32, 4, 2, 1), lambda: nn.Conv2d(1, 32, 4, 2, 1), (3, 1, 8, 10)),
    "linear": (lambda: Linear(7, 5), lambda: nn.Linear(7, 5), (3, 7)),
}


def relative_error(ours, plain):
    return ((ours.double() - plain).norm() / plain.norm()).item()


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)])
@pytest.mark.parametrize("name", PAIRS)
def test_a_tuned_layer_equals_the_plain_one(name, dtype, tolerance):
    torch.manual_seed(0)
    make_ours, make_plain, shape = PAIRS[name]
    ours, plain, x = make_ours().to(memory_format=torch.channels_last), make_plain().double(), torch.randn(shape)
    plain.load_state_dict(ours.state_dict())
    upstream = torch.rand_like(plain(x.double()))
    results = []
    for layer, kind in ((ours, dtype), (plain, torch.float64)):
        given = x.to(kind).requires_grad_()
        output = layer(given)
        results.append([output, *torch.autograd.grad(output, [given, layer.weight, layer.bias], upstream.to(kind))])
    assert all(relative_error(*pair) < tolerance for pair in zip(*results, strict=True))


def test_tiles_become_pixels_as_in_a_pixel_shuffle():
    tiles = torch.randn(2, 4 * 4 * 3, 3, 5)
    channels_outermost = tiles.unflatten(1, (16, 3)).transpose(1, 2).flatten(1, 2)
    assert torch.equal(tiles_to_pixels(tiles, 4), functional.pixel_shuffle(channels_outermost, 4).permute(0, 2, 3, 1))


def test_the_bernoulli_loss_equals_torchs():
    torch.manual_seed(0)
    logits, target, upstream = (30 * torch.randn(4, 50)).requires_grad_(), torch.rand(4, 50), torch.randn(4)
    ours = Pixels("bernoulli", PictureForm((50, 1, 1))).loss(logits, target)
    plain = functional.binary_cross_entropy_with_logits(logits, target, reduction="none").sum(1)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits, upstream)[0] for loss in (ours, plain)))


def model_of(arch, shape):
    return make("beta-vae", shape, arch=arch, batch_size=2, rings="keep").model


@pytest.mark.parametrize("shape", [(28, 28, 1), (64, 78, 3)])
@pytest.mark.parametrize("arch", ["burgess", "broadcast"])
def test_encoding_without_gradients_gives_the_training_codes(arch, shape):
    model, items = model_of(arch, shape), torch.randint(256, (5, *shape), dtype=torch.uint8)
    choose_runtime("cpu").place(model, model)
    with torch.inference_mode():
        fused = model.encode(items)
    torch.testing.assert_close(fused, model.encode(items))


def test_the_burgess_network_has_the_published_size():
    assert sum(weight.numel() for weight in model_of("burgess", (64, 64, 1)).parameters()) == 502_005


SHAPES = [(1, 1, 1), (5, 3, 2), (28, 28, 1), (65, 65, 3), (64, 78, 4), (128, 128, 1), (224, 512, 3), (2, 300, 1)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("arch", IMAGE_NETWORKS)
def test_every_network_returns_its_inputs_shape(arch, shape):
    if arch in ("mlp", "style"):
        shape = (min(shape[0], 28), min(shape[1], 45), shape[2])
    model, items = model_of(arch, shape), torch.randint(256, (2, *shape), dtype=torch.uint8)
    posterior = model.posterior(Batch(x=items))
    assert model.decode(posterior.code).shape == items.shape
    model.reconstruction(posterior.sample(), Batch(x=items)).sum().backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


@pytest.mark.parametrize("arch", IMAGE_NETWORKS)
def test_rotating_the_latents_turns_the_codes_and_keeps_the_pictures(arch):
    model, items = model_of(arch, (16, 16, 1)), torch.randint(256, (4, 16, 16, 1), dtype=torch.uint8)
    rotation = torch.linalg.qr(torch.randn(10, 10)).Q
    before = model.encode(items)
    pictures = model.decode(before)
    rotate(model, rotation)
    after = model.encode(items)
    torch.testing.assert_close(after, before @ rotation.T)
    torch.testing.assert_close(model.decode(after), pictures, atol=1e-4, rtol=0)
