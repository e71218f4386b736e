"""The yardstick: a beta-VAE with the Burgess network, as a PyTorch tutorial would write it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from disvae_cli.core.model import Model

BETA, LATENTS, BATCH, LR = 4.0, 10, 64, 5e-4


class PlainVAE(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        encoder: list[nn.Module] = []
        for channels in (1, 32, 32, 32):
            encoder += [nn.Conv2d(channels, 32, 4, 2, 1), nn.ReLU()]
        encoder += [nn.Flatten(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()]
        self.encoder = nn.Sequential(*encoder, nn.Linear(256, 2 * LATENTS))
        decoder: list[nn.Module] = [nn.Linear(LATENTS, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()]
        decoder += [nn.Linear(256, 512), nn.Unflatten(1, (32, 4, 4))]
        for channels in (32, 32, 32, 1):
            decoder += [nn.ReLU(), nn.ConvTranspose2d(32, channels, 4, 2, 1)]
        self.decoder = nn.Sequential(*decoder)

    def forward(self, x: Tensor) -> Tensor:
        mean, logvar = self.encoder(x).chunk(2, 1)
        z = mean + (logvar / 2).exp() * torch.randn(mean.shape, device=mean.device)
        reconstruction = functional.binary_cross_entropy_with_logits(self.decoder(z), x, reduction="sum")
        return (reconstruction + BETA * 0.5 * (mean**2 + logvar.exp() - logvar - 1).sum()) / len(x)

    @torch.no_grad()
    def copy_from(self, model: Model) -> PlainVAE:
        """Take the weights of disvae's Burgess model, which orders the 512 features by cell and not by channel."""
        for mine, theirs in zip(
            self.parameters(), [*model.encoder.parameters(), *model.decoder.parameters()], strict=True
        ):
            mine.copy_(theirs)
        order = torch.arange(512).view(16, 32).T.flatten()
        into, out_of = self.encoder[9], self.decoder[4]
        into.weight.copy_(into.weight[:, order])
        out_of.weight.copy_(out_of.weight[order])
        out_of.bias.copy_(out_of.bias[order])
        return self


def as_floats(images: Tensor) -> Tensor:
    """N x 64 x 64 x 1 bytes to N x 1 x 64 x 64 floats."""
    return images.view(-1, 1, 64, 64).float() / 255


def plain_step(model: PlainVAE, optimiser: torch.optim.Optimizer, x: Tensor) -> Tensor:
    optimiser.zero_grad()
    loss = model(x)
    loss.backward()
    optimiser.step()
    return loss.detach()
