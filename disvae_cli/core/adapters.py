"""What happens to an item before the encoder and after the decoder: covariates, filling gaps, and pose."""

from itertools import accumulate
from typing import Any, cast

import torch
from torch import Tensor, nn

from disvae_cli.core.batch import Batch
from disvae_cli.core.columns import Table
from disvae_cli.core.likelihoods import Likelihood, Pixels
from disvae_cli.core.spec import Spec
from disvae_cli.core.steering.covariates import Adjustment
from disvae_cli.core.steering.pose import Pose
from disvae_cli.records.forms.table import TableForm

# A guided latent is also given to a decoder of pictures as its nearness to these many values, within this reach.
RBF_CENTRES, RBF_REACH = 13, 2.4
TRAINING_FILLS, FILLS = 3, 12  # how often the guess at a missing cell is refined
LARGEST_GUESS = 25  # in standard deviations


class Adapter(nn.Module):
    """Gives the decoder the covariates, and otherwise changes nothing. Each `model` is the one that owns it."""

    def __init__(self, widths: dict[str, int]) -> None:
        super().__init__()
        ends = list(accumulate(widths.values()))
        self.width = ends[-1]
        # Where each named input lies in what the decoder is given.
        self.slices = {name: slice(end - widths[name], end) for name, end in zip(widths, ends, strict=True)}
        self._widths = widths

    def prepared(self, model: Any, batch: Batch) -> Batch:
        return batch

    def encoded(self, model: Any, batch: Batch) -> Tensor:
        """The encoder's output for each item."""
        return model.run_encoder(self.features(model, batch, model.precision))

    def features(self, model: Any, batch: Batch, dtype: torch.dtype = torch.float32) -> Tensor:
        """What the encoder is to explain, with NaN for what is missing."""
        return model.likelihood.features(model.items(batch), dtype)

    def whole_code(self, model: Any, code: Tensor, batch: Batch) -> Tensor:
        """The learnt latents, and after them any that are measured."""
        return code

    def decoder_inputs(self, z: Tensor, batch: Batch) -> Tensor:
        parts = [getattr(self, f"_{name}")(z, batch) for name, width in self._widths.items() if width]
        return torch.cat(parts, 1) if len(parts) > 1 else z

    def restored(self, output: Tensor, inputs: Tensor) -> Tensor:
        return output

    def targets(self, model: Any, output: Tensor, batch: Batch, part: slice) -> Tensor:
        """The items that the decoder's output for this part of the batch is compared with."""
        return model.items(batch)[part]

    def expected(self, model: Any, code: Tensor, batch: Batch) -> Tensor:
        return model.likelihood.mean(model.output(code, batch), batch.get("x")).unflatten(1, model.shape)

    def predicted(self, model: Any, code: Tensor, batch: Batch) -> Tensor:
        return model.likelihood.predicted(model.output(code, batch))

    def _latents(self, z: Tensor, batch: Batch) -> Tensor:
        return z

    def _covariates(self, like: Tensor, batch: Batch) -> Tensor:
        """Zeros stand for the usual ones."""
        usual = like.new_zeros(1, self._widths["covariates"])
        given = batch["covariates"].flatten(0, -2) if "covariates" in batch else usual
        return given.to(torch.promote_types(like.dtype, torch.float32)).expand(like.shape[0], -1)

    def _guide(self, z: Tensor, batch: Batch) -> Tensor:
        """A radial basis encoding of the guided latents, so that neighbouring classes need not look alike."""
        guided = z[:, : self._widths["guide"] // RBF_CENTRES]
        spacing = 2 * RBF_REACH / (RBF_CENTRES - 1)
        centres = torch.arange(RBF_CENTRES, device=z.device) * spacing - RBF_REACH
        offsets = (guided[..., None] - centres) / spacing
        return (-offsets * offsets).exp().flatten(1)


class TableAdapter(Adapter):
    """Fills a row's gaps, and takes off the covariates' effect before the encoder, to put it back after the decoder."""

    def __init__(self, widths: dict[str, int], features: int, has_gaps: bool) -> None:
        super().__init__(widths)
        self.trains_on_gaps = has_gaps
        self.readouts = nn.ModuleDict()  # by the number of the guided latent that each computes
        self.adjustment = Adjustment(widths["covariates"], features) if widths["covariates"] else None

    def encoded(self, model: Any, batch: Batch) -> Tensor:
        return self._head(model, self._filled(model, batch), batch)

    def features(self, model: Any, batch: Batch, dtype: torch.dtype = torch.float32) -> Tensor:
        return self._adjusted(super().features(model, batch, dtype), batch)

    def whole_code(self, model: Any, code: Tensor, batch: Batch) -> Tensor:
        if not self.readouts:
            return code
        features, latents = self.features(model, batch, code.dtype).nan_to_num(), list(code.unbind(-1))
        for index, readout in self.readouts.items():
            latents[int(index)] = readout(features)
        return torch.stack(latents, -1)

    def restored(self, output: Tensor, inputs: Tensor) -> Tensor:
        if self.adjustment is None:
            return output
        return self.adjustment.restored(output, inputs[:, self.slices["covariates"]])

    def _adjusted(self, features: Tensor, batch: Batch) -> Tensor:
        if self.adjustment is None:
            return features
        return self.adjustment.removed(features, self._covariates(features, batch))

    def _head(self, model: Any, features: Tensor, batch: Batch) -> Tensor:
        return model.run_encoder(self._adjusted(features, batch).to(features.dtype))

    def _filled(self, model: Any, batch: Batch) -> Tensor:
        """A missing cell starts at its column's mean, and then takes what the row's code says of it, over and over."""
        features = super().features(model, batch, model.precision)
        gaps, filled = features.isnan(), features.nan_to_num()
        if self._may_have(gaps):
            with torch.no_grad():
                for _ in range(TRAINING_FILLS if self.training else FILLS):
                    code = model.latent(self._head(model, filled, batch), batch).code
                    guess = self.predicted(model, code, batch).clamp(-LARGEST_GUESS, LARGEST_GUESS)
                    filled = torch.where(gaps, guess.to(filled.dtype), filled)
        return torch.where(gaps, filled, features)

    def _may_have(self, gaps: Tensor) -> bool:
        """A training step, an exported graph and torch.func cannot branch on a tensor's values."""
        if self.training:
            return self.trains_on_gaps
        return torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active() or bool(gaps.any())


class PoseAdapter(Adapter):
    """The networks see and draw the object in its own frame. Its pose is measured, and ends the code."""

    def __init__(self, widths: dict[str, int], pose: Pose) -> None:
        super().__init__(widths)
        self.pose = pose

    def prepared(self, model: Any, batch: Batch) -> Batch:
        if "frame" in batch:
            return batch
        pictures = self.features(model, batch, model.head.weight.dtype)
        return Batch(batch, pictures=pictures, frame=self.pose.frame(pictures))

    def encoded(self, model: Any, batch: Batch) -> Tensor:
        views = self.pose.views(batch.pictures, batch.frame)
        return torch.stack([model.run_encoder(view.to(model.precision)) for view in views]).mean(0)

    def whole_code(self, model: Any, code: Tensor, batch: Batch) -> Tensor:
        drawn = super().expected(model, code, batch)
        angle, mirrored = self.pose.match(drawn, batch.pictures, batch.frame)
        return torch.cat([code, self.pose.code(batch.frame, angle, mirrored)], 1)

    def targets(self, model: Any, output: Tensor, batch: Batch, part: slice) -> Tensor:
        drawn = model.likelihood.predicted(output.detach()).unflatten(1, model.shape)
        pictures, frame = batch.pictures[part], batch.frame[part]
        angle, mirrored = self.pose.match(drawn, pictures, frame)
        return self.pose.upright(pictures, frame, angle, mirrored).clamp(0, 1)

    def expected(self, model: Any, code: Tensor, batch: Batch) -> Tensor:
        learnt, pose = code[:, : model.latent.size], code[:, model.latent.size :]
        frame, _, _ = self.pose.measured(pose)
        return self.pose.placed(super().expected(model, learnt, Batch(batch, frame=frame)), pose)

    def predicted(self, model: Any, code: Tensor, batch: Batch) -> Tensor:
        return self.expected(model, code, batch).flatten(1)

    def _size(self, z: Tensor, batch: Batch) -> Tensor:
        """A small object is enlarged, and so blurred. Told its size, the decoder needs no latent for that."""
        return batch.frame[:, 2:].log()


def _for_pictures(spec: Spec, widths: dict[str, int]) -> tuple[Likelihood, Adapter]:
    config, is_published = spec.config, spec.config.recipe == "paper"
    widths = widths | {"guide": 0 if is_published else RBF_CENTRES * len(config.guide)}
    adapter = PoseAdapter(widths, Pose(config.pose, spec.form.shape)) if config.pose else Adapter(widths)
    return Pixels(config.likelihood, spec.form, starts_at_mean=not is_published), adapter


def _for_table(spec: Spec, widths: dict[str, int]) -> tuple[Likelihood, Adapter]:
    form = cast(TableForm, spec.form)
    likelihood = Table(spec.config.likelihood, form, spec.items)
    return likelihood, TableAdapter(widths, likelihood.shape[0], form.has_gaps)


def likelihood_and_adapter(spec: Spec, latent_width: int) -> tuple[Likelihood, Adapter]:
    size = int("scale" in spec.config.pose)
    widths = {"latents": latent_width, "size": size, "covariates": spec.form.covariate_width}
    return {"pictures": _for_pictures, "table": _for_table}[spec.form.kind](spec, widths)
