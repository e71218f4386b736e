"""What every latent space provides. Training, `decode`, `evaluate`, traversals and alignment use nothing else."""

from collections.abc import Sequence

from torch import Tensor, nn

from disvae_cli.core.batch import Batch
from disvae_cli.records.latents import Latent, described


class Posterior:
    """q(z | x) for a batch of items. Every tensor's last axis is the latents."""

    code: Tensor  # one number for each latent: a mean, a level, an angle, or a class's number
    logvar: Tensor | None = None

    def sample(self) -> Tensor:
        """One draw, in the form that the decoder takes."""
        raise NotImplementedError

    def kl(self) -> Tensor | None:
        """Each latent's KL from the prior, if there is a prior."""
        return None

    def weighted_sample(self) -> tuple[Tensor, Tensor] | None:
        """A draw z and log p(z) - log q(z | x), which the score `log_likelihood` needs."""
        return None


class LatentSpace(nn.Module):
    """Turns the encoder's output into a posterior, and a code into the decoder's input."""

    # Whether a latents file must hold each KL, because it does not follow from the code and its log-variance.
    stores_kl = True
    # How many of the first latents alignment may rotate. The encoder's output must begin with their means and then
    # their log-variances, the decoder's input must begin with their values, and their prior must be round.
    rotatable = 0

    def __init__(self, size: int, head_width: int, decoder_width: int) -> None:
        super().__init__()
        self.size, self.head_width, self.decoder_width = size, head_width, decoder_width

    def forward(self, head: Tensor, batch: Batch) -> Posterior:
        raise NotImplementedError

    def embed(self, code: Tensor) -> Tensor:
        """A code, in the form that `Posterior.sample` gives."""
        return code

    def sample_prior(self, count: int) -> Tensor:
        """count x D codes, on the CPU."""
        raise NotImplementedError

    def describe(self) -> Sequence[Latent]:
        return described(["continuous"] * self.size)

    def to_decoder(self, z: Tensor) -> Tensor:
        """A last change of coordinates, after any that a method makes to its sample."""
        return z
