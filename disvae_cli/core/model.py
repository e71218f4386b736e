"""An encoder, a latent space, a decoder and a likelihood: all that `encode`, `decode` and `traverse` need."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from disvae_cli.config.errors import DisvaeError
from disvae_cli.config.methods import NETWORKS
from disvae_cli.config.training import Config
from disvae_cli.core.batch import Batch
from disvae_cli.core.columns import Table
from disvae_cli.core.latents import Circular, Gaussian, Quantised, Space
from disvae_cli.core.layers import glorot, he
from disvae_cli.core.likelihoods import Likelihood, Pixels
from disvae_cli.core.networks.outside import adapted
from disvae_cli.core.networks.parts import Networks, Shapes
from disvae_cli.core.rings import Rings
from disvae_cli.core.shaped import Shaped
from disvae_cli.core.shards import in_shards
from disvae_cli.core.steering.bumps import BUMPS, label_bumps
from disvae_cli.core.steering.covariates import Adjustment
from disvae_cli.core.steering.pose import Pose
from disvae_cli.records.latents import ANGLE_GAIN, PERIODS, RING_ROLES, LabelScale, Latent, described
from disvae_cli.records.preprocessing import WILD, Preprocessing

TRAINING_FILLS, FILLS = 3, 12


@dataclass(frozen=True)
class Spec:
    config: Config  # resolved
    form: Preprocessing
    latent: str  # the prior's family
    items: int  # in the training set


class Model(nn.Module):
    """Users call `encode` and `decode`. The rest take items as a data set holds them, with any leading axes."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        config, size = spec.config, spec.config.latents - len(spec.config.pose_latents)
        self._config, self._covariate_width = config, spec.form.covariate_width
        self._is_sized = "scale" in config.pose
        self._bumped = len(config.guide) if config.recipe == "fast" and not spec.form.is_table else 0
        self.label_scales: tuple[LabelScale, ...] = ()
        self.shape, self.dtype = spec.form.shape, torch.float32  # the networks' precision; results are float32 in any
        self.latent: Space = (
            Quantised(size, config.method_options.get("levels", 10), is_bounded=config.method == "tripod")
            if spec.latent == "quantised"
            else (Circular if spec.latent == "circular" else Shaped if config.prior == "learnt" else Gaussian)(size)
        )
        self.likelihood: Likelihood = (
            Table(config.likelihood, spec.form, spec.items)
            if spec.form.is_table
            else Pixels(config.likelihood, spec.form)
        )
        shapes = Shapes(
            self.likelihood.shape,
            self.latent.in_width,
            self.latent.out_width + self._is_sized + self._covariate_width + self._bumped * BUMPS,
            self.likelihood.shape,
        )
        network = NETWORKS[config.arch]
        encoder, decoder = network.call(shapes=shapes, **config.method_options)
        built = Networks(encoder, decoder) if network.is_built_in else adapted(encoder, decoder, shapes)
        self.encoder, self.decoder = built.encoder, built.decoder
        self.rings = Rings(size) if config.rings == "cut" else None
        self.pose = Pose(config.pose, self.shape) if config.pose else None
        is_adjusted = spec.form.is_table and self._covariate_width
        self.adjustment = Adjustment(self._covariate_width, self.likelihood.shape[0]) if is_adjusted else None
        if network.is_built_in:
            self._initialise(published=config.recipe == "paper")
        self._encoder_weights = list(self.encoder.parameters())
        drawing = (self.decoder, self.likelihood, self.adjustment)
        self._decoder_weights = [weight for part in drawing if part is not None for weight in part.parameters()]
        self._parts, self._has_gaps = list(self.children()), spec.form.has_gaps

    @property
    def is_plain(self) -> bool:
        """Whether its `Spec` alone builds it again."""
        return type(self) is Model and list(self.children()) == self._parts

    @property
    def head(self) -> nn.Linear:
        head = self.encoder[-1]
        assert isinstance(head, nn.Linear)
        return head

    def _initialise(self, published: bool) -> None:
        self.apply(glorot if published else he)
        if not published:
            he(self.head, gain=0.3)
            he(self.decoder.entry, gain=0.5)
            he(self.decoder.exit, gain=0.3)
            nn.init.uniform_(self.decoder.entry.bias, -0.5, 0.5)

    def encode(self, x: Tensor, covariates: Tensor | None = None) -> Tensor:
        """N x H x W x C images, as uint8 or in [0, 1], or N x F rows in their own units, to N x D codes."""
        batch = Batch(x=self.likelihood.from_own_units(torch.as_tensor(x)))
        return self.codes(batch if covariates is None else Batch(batch, covariates=covariates))[0]

    def decode(self, code: Tensor, covariates: Tensor | None = None) -> Tensor:
        """N x D codes to N x H x W x C pixels in [0, 1], or to N x F rows in their own units."""
        batch = Batch() if covariates is None else Batch(covariates=covariates)
        return self.likelihood.in_own_units(self.expected(torch.as_tensor(code), batch))

    def forward(self, x: Tensor) -> Tensor:
        return self.decode(self.encode(x))

    def prepared(self, batch: Batch) -> Batch:
        """With what is measured of each item before the networks see it."""
        if self.pose is None or "frame" in batch:
            return batch
        pictures = self.likelihood.features(batch.x.reshape(-1, *self.shape), self.head.weight.dtype)
        return Batch(batch, pictures=pictures, frame=self.pose.frame(pictures))

    def codes(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """Whole codes, the pose included, and their log-variances."""
        posterior = self.posterior(batch := self.prepared(batch))
        if self.pose is None:
            return posterior.code, posterior.logvar
        drawn = self.likelihood.predicted(self._output(posterior.code, batch)).unflatten(1, self.shape)
        pose = self.pose.code(batch.frame, *self.pose.match(drawn, batch.pictures, batch.frame))
        return torch.cat([posterior.code, pose], 1), torch.cat([posterior.logvar, torch.zeros_like(pose)], 1)

    def posterior(self, batch: Batch) -> Any:
        leading = batch.x.shape[: -len(self.shape)]
        if batch.x.shape[len(leading) :] != self.shape:
            raise DisvaeError(f"The model takes items of shape {self.shape}, and not {tuple(batch.x.shape)}.")
        if self.pose is not None:
            views = self.pose.views((batch := self.prepared(batch)).pictures, batch.frame)
            head = torch.stack([self._encoded(view.to(self._precision())) for view in views]).mean(0)
        else:
            features = self.likelihood.features(batch.x.reshape(-1, *self.shape), self._precision())
            head = self._head(self._filled(features, batch) if len(self.shape) == 1 else features, batch)
        posterior = self._posterior(head.view(*leading, -1))
        if "sharpness" in batch:
            posterior.sharpness = batch.sharpness
        return posterior

    def _head(self, features: Tensor, batch: Batch) -> Tensor:
        return self._encoded(features if self.adjustment is None else self.adjusted(features, batch).to(features.dtype))

    def _encoded(self, features: Tensor) -> Tensor:
        return in_shards(lambda part, _: self.encoder(part), features, self._encoder_weights, math.prod(self.shape))

    def adjusted(self, features: Tensor, batch: Batch) -> Tensor:
        """A table's features, as if they had the usual covariates."""
        return (
            features
            if self.adjustment is None
            else self.adjustment.removed(features, self._covariates(batch, features))
        )

    def _posterior(self, head: Tensor) -> Any:
        posterior = self.latent(head)
        if self.rings is not None:
            posterior.code = self.rings.unwrap(posterior.code)
        return posterior

    def _filled(self, features: Tensor, batch: Batch) -> Tensor:
        """A missing cell starts at its column's mean, and then takes what the row's code says of it, over and over."""
        gaps, filled = features.isnan(), features.nan_to_num()
        if self._has_gaps or (not torch.is_grad_enabled() and not torch.compiler.is_compiling() and bool(gaps.any())):
            with torch.no_grad():
                for _ in range(TRAINING_FILLS if self.training else FILLS):
                    guess = self.predicted(self._posterior(self._head(filled, batch)).code, batch).clamp(-WILD, WILD)
                    filled = torch.where(gaps, guess.to(filled.dtype), filled)
        return torch.where(gaps, filled, features)

    def reconstruction(self, z: Tensor, batch: Batch) -> Tensor:
        """Each item's reconstruction loss from its embedded latents `z`; with a pose, in the object's own frame."""
        flat = self._decoder_input(z.reshape(-1, z.shape[-1]), batch := self.prepared(batch))

        def loss(inputs: Tensor, part: slice) -> Tensor:
            output, items = self._drawn(inputs), batch.x.reshape(-1, *self.shape)[part]
            if self.pose is not None:
                drawn = self.likelihood.predicted(output.detach()).unflatten(1, self.shape)
                seen = batch.pictures[part], batch.frame[part]
                items = self.pose.upright(*seen, *self.pose.match(drawn, *seen)).clamp(0, 1)
            return self.likelihood.loss(output, items, batch.get("sharpness"))

        return in_shards(loss, flat, self._decoder_weights, math.prod(self.shape)).view(z.shape[:-1])

    def expected(self, code: Tensor, batch: Batch) -> Tensor:
        """N x D codes to pixels in [0, 1], or to standardised rows. Counts add up to those of any items in `batch`."""
        if self.pose is not None:
            batch = Batch(batch, frame=self.pose.measured(code[:, self.latent.size :])[0])
        output = self._output(self.latent.embed(code[:, : self.latent.size]), batch)
        mean = self.likelihood.mean(output, batch.get("x")).unflatten(1, self.shape)
        return mean if self.pose is None else self.pose.placed(mean, code[:, self.latent.size :])

    def predicted(self, code: Tensor, batch: Batch) -> Tensor:
        """N x D codes to the features that they stand for, flattened."""
        if self.pose is not None:
            return self.expected(code, batch).flatten(1)
        return self.likelihood.predicted(self._output(self.latent.embed(code), batch))

    def _output(self, z: Tensor, batch: Batch) -> Tensor:
        return self._drawn(self._decoder_input(z, batch))

    def _decoder_input(self, z: Tensor, batch: Batch) -> Tensor:
        z = z if self.rings is None else self.rings.wrap(z)
        # A small object is enlarged, and so blurred. Told its size, the decoder needs no latent for that.
        more = [batch.frame[:, 2:].log()] if self._is_sized else []
        more += [self._covariates(batch, z)] if self._covariate_width else []
        more += [label_bumps(z[:, : self._bumped])] if self._bumped else []
        return torch.cat([z, *more], 1) if more else z

    def _drawn(self, inputs: Tensor) -> Tensor:
        output = self.decoder(inputs, self._precision()).flatten(1).to(self.head.weight.dtype)
        if self.adjustment is None:
            return output
        return self.adjustment.restored(output, inputs[:, -self._covariate_width :])

    def _covariates(self, batch: Batch, like: Tensor) -> Tensor:
        """Zeros stand for the usual ones."""
        given = (
            batch["covariates"].flatten(0, -2) if "covariates" in batch else like.new_zeros(1, self._covariate_width)
        )
        return given.to(self.head.weight.dtype).expand(like.shape[0], -1)

    def _precision(self) -> torch.dtype:
        return self.dtype if self.head.weight.dtype == torch.float32 else self.head.weight.dtype

    @torch.no_grad()
    def start_from_mean(self, items: Tensor) -> None:
        """Fit a table's blocks, or make the decoder draw the images' mean colour, which spares the first updates."""
        if isinstance(self.likelihood, Table):
            for block, cells in zip(self.likelihood.blocks, self.likelihood.cells(items), strict=True):
                block.fit_scale(cells)
        elif (bias := getattr(self.decoder.exit, "bias", None)) is not None:
            colour = self.likelihood.features(items, torch.float32).mean((0, 1, 2)).logit(1e-3)
            bias.view(-1, len(colour)).copy_(colour)

    def describe(self) -> tuple[Latent, ...]:
        roles = [] if self.rings is None else self.rings.roles.argmax(0).tolist()
        learnt = described([RING_ROLES[role] for role in roles] or [self.latent.kind] * self.latent.size)
        guided = [Latent(scale.name, "guided", scale) for scale in self.label_scales]
        poses = [Latent(name, name if name in PERIODS else "pixels") for name in self._config.pose_latents]
        return (*guided, *learnt[len(guided) :], *poses)

    @torch.no_grad()
    def rotate(self, rotation: Tensor) -> None:
        """Turn the latents by an orthogonal D x D matrix, in place: a mean m becomes `rotation @ m`.

        Decoded means stay as they were. A diagonal covariance cannot turn with them, so log-variances are blended.
        """
        mixing = torch.block_diag(rotation, rotation.square())[: self.latent.in_width, : self.latent.in_width]
        self.head.weight.copy_(mixing @ self.head.weight)
        self.head.bias.copy_(mixing @ self.head.bias)
        reading = self.decoder.entry.weight[:, : len(rotation)]
        reading.copy_(reading @ rotation.T)

    @torch.no_grad()
    def restart_latents(self) -> None:
        """Forget what each latent meant, and keep what the networks can see and draw."""
        he(self.head, gain=0.1)
        nn.init.normal_(self.decoder.entry.weight[:, : self.latent.size], std=0.5 / self.latent.size**0.5)
        if self._bumped:
            nn.init.normal_(self.decoder.entry.weight[:, -self._bumped * BUMPS :], std=0.3 / self._bumped**0.5)
        if self.rings is not None:
            self.rings.load_state_dict(Rings(self.latent.size).state_dict())

    @torch.no_grad()
    def drop(self, index: int) -> None:
        """Make a Gaussian latent the prior itself, with a code of exactly 0; or hold a quantised one at one level."""
        is_radius = self.describe()[index].kind == "radius"
        rows = [self.latent.size + index] if is_radius else [index, self.latent.size + index]
        rows = [index] if self.latent.kind == "quantised" else rows
        self.head.weight[rows], self.head.bias[rows] = 0, 0
        if self.rings is not None and is_radius:
            self.rings.radial[index] = 0

    @torch.no_grad()
    def cut_ring(
        self, latents: tuple[int, int], centre: Tensor, direction: float, radius: float, spread: float
    ) -> None:
        """Make two latents the angle and radius about `centre`, cut open at `direction`. Decoded means stay put."""
        assert self.rings is not None
        (first, second), size, entry = latents, self.latent.size, self.decoder.entry
        self.head.bias[[first, second]] -= centre
        entry.bias.add_(entry.weight[:, [first, second]] @ centre)
        rotation, cos, sin = torch.eye(size, device=centre.device), -math.cos(direction), -math.sin(direction)
        rotation[[first, first, second, second], [first, second, first, second]] = centre.new_tensor(
            [cos, sin, -sin, cos]
        )
        self.rotate(rotation)  # the cut is where the angle wraps, at pi
        self.rings.cut(first, second, radius, spread)
        self.head.bias[size + first] += 2 * math.log(ANGLE_GAIN / radius)
        self.head.bias[size + second] -= 2 * math.log(spread)
