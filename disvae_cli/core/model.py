"""An encoder, a latent space, a decoder and a likelihood: all that `encode`, `decode` and `traverse` need."""

import math
from typing import Any, cast

import torch
from torch import Tensor, nn

from disvae_cli.config.errors import DisvaeError
from disvae_cli.config.methods import SPACES
from disvae_cli.core.adapters import likelihood_and_adapter
from disvae_cli.core.batch import Batch
from disvae_cli.core.classes import FoundClasses
from disvae_cli.core.networks.build import build_networks
from disvae_cli.core.networks.parts import Shapes
from disvae_cli.core.shards import in_shards
from disvae_cli.core.spaces.base import LatentSpace
from disvae_cli.core.spec import Spec
from disvae_cli.records.latents import PERIODS, LabelScale, Latent


class Model(nn.Module):
    """Users call `encode` and `decode`. The rest take items as a data set holds them, with any leading axes."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        config = spec.config
        self.shape = spec.form.shape
        self.dtype = torch.float32  # the networks' precision; results are float32 in any
        self.label_scales: tuple[LabelScale, ...] = ()
        self._poses = [Latent(name, name if name in PERIODS else "pixels") for name in config.pose_latents]
        size = config.latents - len(self._poses)
        self.latent: LatentSpace = SPACES[spec.space].call(size=size, spec=spec, **config.method_options)
        self.likelihood, self.adapter = likelihood_and_adapter(spec, self.latent.decoder_width)
        shapes = Shapes(self.likelihood.shape, self.latent.head_width, self.adapter.width, self.likelihood.shape)
        self.encoder, self.decoder = build_networks(config, shapes)
        self.classes = FoundClasses()
        self._parts = list(self.children())
        self._encoder_weights = list(self.encoder.parameters())
        drawing = (self.decoder, self.likelihood, self.adapter)
        self._decoder_weights = [weight for part in drawing for weight in part.parameters()]

    @property
    def is_plain(self) -> bool:
        """Whether its `Spec` alone builds it again."""
        return type(self) is Model and list(self.children()) == self._parts

    @property
    def head(self) -> nn.Linear:
        """The encoder's last layer."""
        return cast(nn.Linear, self.encoder[-1])

    @property
    def precision(self) -> torch.dtype:
        """A user's `model.double()` wins over the device's choice."""
        return self.dtype if self.head.weight.dtype == torch.float32 else self.head.weight.dtype

    def encode(self, x: Tensor, covariates: Tensor | None = None) -> Tensor:
        """N x H x W x C images, as uint8 or in [0, 1], or N x F rows in their own units, to N x D codes."""
        batch = Batch(x=self.likelihood.from_own_units(torch.as_tensor(x)))
        if covariates is not None:
            batch["covariates"] = covariates
        batch = self.prepared(batch)
        return self.whole_code(self.posterior(batch).code, batch)

    def decode(self, code: Tensor, covariates: Tensor | None = None) -> Tensor:
        """N x D codes to N x H x W x C pixels in [0, 1], or to N x F rows in their own units."""
        batch = Batch() if covariates is None else Batch(covariates=covariates)
        return self.likelihood.in_own_units(self.expected(torch.as_tensor(code), batch))

    def forward(self, x: Tensor) -> Tensor:
        return self.decode(self.encode(x))

    def describe(self) -> tuple[Latent, ...]:
        """The guided latents come first, and the measured ones last."""
        guided = [Latent(scale.name, "guided", scale) for scale in self.label_scales]
        return tuple(self.classes.described([*guided, *self.latent.describe()[len(guided) :], *self._poses]))

    def prepared(self, batch: Batch) -> Batch:
        """With whatever is measured of each item before the networks see it."""
        if batch.x.shape[-len(self.shape) :] != self.shape:
            raise DisvaeError(f"The model takes items of shape {self.shape}, and not {tuple(batch.x.shape)}.")
        return self.adapter.prepared(self, batch)

    def items(self, batch: Batch) -> Tensor:
        """With one leading axis, so that a pair is two items."""
        return batch.x.reshape(-1, *self.shape)

    def posterior(self, batch: Batch) -> Any:
        """A `Posterior`, of the kind that the latent space gives."""
        batch = self.prepared(batch)
        head = self.adapter.encoded(self, batch)
        return self.latent(head.view(*batch.x.shape[: -len(self.shape)], -1), batch)

    def whole_code(self, code: Tensor, batch: Batch) -> Tensor:
        """A posterior's code as users see it: with the measured latents, and with any classes."""
        return self.classes(self.adapter.whole_code(self, code, batch))

    def reconstruction(self, z: Tensor, batch: Batch) -> Tensor:
        """Each item's reconstruction loss, from a sample `z` of its latents."""
        batch = self.prepared(batch)
        inputs = self._decoder_inputs(z.reshape(-1, z.shape[-1]), batch)

        def loss(own_inputs: Tensor, part: slice) -> Tensor:
            output = self._run_decoder(own_inputs)
            targets = self.adapter.targets(self, output, batch, part)
            return self.likelihood.loss(output, targets, batch.get("anneal"))

        return in_shards(loss, inputs, self._decoder_weights, math.prod(self.shape)).view(z.shape[:-1])

    def expected(self, code: Tensor, batch: Batch) -> Tensor:
        """N x D codes to pixels in [0, 1], or to standardised rows. Counts add up to those of any items in `batch`."""
        return self.adapter.expected(self, self.classes.undone(code), batch)

    def predicted(self, code: Tensor, batch: Batch) -> Tensor:
        """N x D codes to the features that they stand for, flattened."""
        return self.adapter.predicted(self, self.classes.undone(code), batch)

    def run_encoder(self, features: Tensor) -> Tensor:
        return in_shards(lambda part, _: self.encoder(part), features, self._encoder_weights, math.prod(self.shape))

    def output(self, code: Tensor, batch: Batch) -> Tensor:
        """What the decoder gives the likelihood for the learnt latents of N codes."""
        return self._run_decoder(self._decoder_inputs(self.latent.embed(code), batch))

    def _decoder_inputs(self, z: Tensor, batch: Batch) -> Tensor:
        return self.adapter.decoder_inputs(self.latent.to_decoder(z), batch)

    def _run_decoder(self, inputs: Tensor) -> Tensor:
        output = self.decoder(inputs, self.precision).flatten(1).to(self.head.weight.dtype)
        return self.adapter.restored(output, inputs)
