"""The table recipe's start and its safety net: the residual networks, set to a linear model of the features."""

from typing import NamedTuple

import torch
from torch import Tensor

from disvae_cli.core.batch import Batch
from disvae_cli.core.columns import LAST_NOISE, Table
from disvae_cli.core.model import Model
from disvae_cli.core.networks.residual import ResidualDecoder, Widened
from disvae_cli.core.rings import Rings
from disvae_cli.core.shaped import Shaped

FACTOR_ROUNDS, LEAST_UNIQUENESS = 8, 0.1
EDGE_MARGIN = 1.1  # over the largest eigenvalue that independent noise would give
SPARE_DIRECTIONS = 54  # that the randomised decomposition also finds, which makes the leading ones all but exact
# The bent model must beat PCA by this many standard errors, on rows that it was not trained on.
CONFIDENCE = 2.0


class LinearModel(NamedTuple):
    centre: Tensor  # F
    encoding: Tensor  # K x F, to codes of unit variance
    decoding: Tensor  # F x K
    noise: Tensor  # K: each posterior's variance


def _components(centred: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The leading eigenvalues and F x count eigenvectors of the covariance."""
    _, singular, vectors = torch.svd_lowrank(centred, min(*centred.shape, count + SPARE_DIRECTIONS), niter=4)
    return singular[:count].square() / len(centred), vectors[:, :count]


def linear_model(features: Tensor, most: int, like_pca: bool) -> LinearModel:
    """PCA with `most` components; or factor analysis with as many, up to that, as stand out from the noise."""
    centre = features.nanmean(0).nan_to_num()
    centred = (features - centre).nan_to_num()
    variances = centred.square().mean(0)
    rows, columns, own = len(centred), int((variances > 0).sum()), torch.ones_like(variances)
    most = max(0, min(most, columns - (not like_pca), rows - 1))
    for last in [True] if like_pca else [False] * (FACTOR_ROUNDS - 1) + [True]:
        deviations = own.sqrt()
        values, vectors = _components(centred / deviations, max(1, most))
        left = (variances / own).sum() - torch.cat([values.new_zeros(1), values.cumsum(0)])
        rest = (left / (columns - torch.arange(len(left), device=left.device)).clamp(min=1)).clamp(min=1e-6)
        count = most
        while count and values[count - 1] < (
            1e-6 if like_pca else EDGE_MARGIN * rest[count] * (1 + ((columns - count) / rows) ** 0.5) ** 2
        ):
            count -= 1
        values, vectors = values[:count], vectors[:, :count]
        if not last:
            own = (variances - own * (vectors.square() @ (values - rest[count]))).clamp(min=LEAST_UNIQUENESS)
    encoding, decoding = vectors / values.sqrt() / deviations[:, None], vectors * values.sqrt() * deviations[:, None]
    return LinearModel(centre, encoding.T, decoding, (rest[count] / values).clamp(1e-4, 0.7))


def guided_linear_model(features: Tensor, labels: Tensor, most: int) -> LinearModel:
    centre, count = features.nanmean(0).nan_to_num(), labels.shape[1]
    centred, labels = (features - centre).nan_to_num(), labels - labels.mean(0)
    effects = torch.linalg.solve(
        labels.T @ labels + torch.eye(count, device=labels.device), labels.T @ centred
    )  # K x F
    kernel = centred @ centred.T + 0.1 * len(centred) * torch.eye(len(centred), device=labels.device)
    guess = torch.linalg.solve(kernel, labels).T @ centred  # ridge regression, by the rows, which are few enough
    rest = linear_model(centred - centred @ guess.T @ effects, most - count, like_pca=False)
    encoding = torch.cat([guess, rest.encoding - rest.encoding @ effects.T @ guess])
    return LinearModel(
        centre,
        encoding,
        torch.cat([effects.T, rest.decoding], 1),
        torch.cat([labels.new_full([count], 0.01), rest.noise]),
    )


@torch.no_grad()
def make_linear(model: Model, linear: LinearModel, features: Tensor, bend: float) -> None:
    """`bend` scales what the branches add."""
    (count, width), size = linear.encoding.shape, model.latent.size
    code = model.decoder.entry.in_features  # with the covariates
    head, decoder, widened, likelihood = model.head, model.decoder, model.encoder[0], model.likelihood
    assert isinstance(decoder, ResidualDecoder) and isinstance(widened, Widened) and isinstance(likelihood, Table)
    for tensor in (head.weight[:, :width], head.bias, decoder.exit.weight[:, :code], decoder.entry.bias[:code]):
        tensor.zero_()
    head.weight[:, width:] *= bend
    head.weight[:count, :width], head.bias[:count] = linear.encoding / widened.gain, -linear.encoding @ linear.centre
    head.bias[size : size + count] = linear.noise.log()
    decoder.entry.weight[:code] = torch.eye(code)
    decoder.exit.weight[:, code:] *= bend
    decoder.exit.weight[:, :count], decoder.exit.bias[:] = linear.decoding, linear.centre
    if isinstance(model.latent, Shaped):
        fresh = Shaped(size)
        fresh.used[count:] = 0
        model.latent.load_state_dict(fresh.state_dict())
    if model.rings is not None:
        model.rings.load_state_dict(Rings(size).state_dict())
    for block, unexplained in likelihood.split(_errors(linear, features).nanmean(0).nan_to_num(1)):
        block.fit_noise(unexplained)


def _errors(linear: LinearModel, features: Tensor) -> Tensor:
    """Squared, and NaN where a cell is missing."""
    centred = features - linear.centre
    return (centred - centred.nan_to_num() @ linear.encoding.T @ linear.decoding.T).square()


@torch.no_grad()
def beats(model: Model, linear: LinearModel, unseen: Batch) -> bool:
    features = model.likelihood.features(unseen.x, torch.float32)
    own = (model.predicted(model.posterior(unseen).code, unseen) - features).square()
    gains = (_errors(linear, features) - own).nansum(1)
    return len(gains) > 1 and bool(gains.mean() > CONFIDENCE * gains.std() / len(gains) ** 0.5)


@torch.no_grad()
def latent_gains(model: Model, unseen: Batch, counts: bool) -> Tensor:
    """What each latent saves in reconstruction, less what it costs in KL, in nats a row.

    Each feature's noise is fitted afresh without the latent, so one that merely copies a column gains nothing.
    The noise of counts is no free choice, so they are judged by their own loss.
    """
    posterior, features = model.posterior(unseen), model.likelihood.features(unseen.x, torch.float32)
    z, middle = posterior.sample(), posterior.code.mean(0)

    def cost(z: Tensor) -> Tensor:
        if counts:
            return model.reconstruction(z, unseen).mean()
        return 0.5 * ((model.predicted(z, unseen) - features).square().nanmean(0) + LAST_NOISE).log().nansum()

    without = [cost(torch.where(one, middle, z)) for one in torch.eye(len(middle), device=z.device) > 0]
    return torch.stack(without) - cost(z) - posterior.kl().mean(0)
