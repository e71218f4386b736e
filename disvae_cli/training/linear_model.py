"""The table recipe's start and its safety net: the residual networks, set to a linear model of the features."""

from typing import NamedTuple, cast

import torch
from torch import Tensor
from torch.nn import functional

from disvae_cli.core.batch import Batch
from disvae_cli.core.columns import LAST_NOISE, Table
from disvae_cli.core.model import Model
from disvae_cli.core.networks.residual import ResidualDecoder, Widened
from disvae_cli.core.spaces.gaussian import Gaussian
from disvae_cli.core.spaces.learnt_prior import LearntPrior

FACTOR_ROUNDS, LEAST_UNIQUENESS = 8, 0.1
CURVED_COMPONENTS = 10
EDGE_MARGIN = 1.1  # over the largest eigenvalue that independent noise would give
SPARE_DIRECTIONS = 54  # that the randomised decomposition also finds, which makes the leading ones all but exact
# The non-linear model must beat PCA by this many standard errors, on rows that it was not trained on.
CONFIDENCE = 2.0


class LinearModel(NamedTuple):
    centre: Tensor  # F
    encoding: Tensor  # K x F, to codes of unit variance
    decoding: Tensor  # F x K
    noise: Tensor  # K: each posterior's variance


class _Spectrum(NamedTuple):
    """The leading eigenvalues and eigenvectors of a covariance."""

    values: Tensor  # K
    vectors: Tensor  # F x K
    noise: Tensor  # K + 1: the mean of the eigenvalues that are left after the first 0, 1, ... K
    rows: int
    columns: int  # that vary

    def above_noise(self) -> int:
        """How many lie beyond the Marchenko-Pastur edge, the largest eigenvalue that independent noise gives."""
        for count in range(len(self.values), 0, -1):
            edge = self.noise[count] * (1 + ((self.columns - count) / self.rows) ** 0.5) ** 2
            if self.values[count - 1] >= EDGE_MARGIN * edge:
                return count
        return 0

    def model(self, centre: Tensor, count: int, deviations: Tensor) -> LinearModel:
        values, vectors = self.values[:count], self.vectors[:, :count]
        encoding = vectors / values.sqrt() / deviations[:, None]
        decoding = vectors * values.sqrt() * deviations[:, None]
        return LinearModel(centre, encoding.T, decoding, (self.noise[count] / values).clamp(1e-4, 0.7))


def _centred(features: Tensor) -> tuple[Tensor, Tensor]:
    centre = features.nanmean(0).nan_to_num()
    return centre, (features - centre).nan_to_num()


def _spectrum(centred: Tensor, most: int, total: Tensor | None = None) -> _Spectrum:
    variances = centred.square().mean(0)
    rows, columns = len(centred), int((variances > 0).sum())
    count = max(0, min(most, columns, rows - 1))
    _, singular, vectors = torch.svd_lowrank(centred, min(*centred.shape, max(1, count) + SPARE_DIRECTIONS), niter=4)
    values = singular[:count].square() / rows
    left = (variances.sum() if total is None else total) - torch.cat([values.new_zeros(1), values.cumsum(0)])
    noise = left / (columns - torch.arange(count + 1, device=left.device)).clamp(min=1)
    return _Spectrum(values, vectors[:, :count], noise.clamp(min=1e-6), rows, columns)


def pca(features: Tensor, most: int) -> LinearModel:
    """With `most` components, or as many as the features have."""
    centre, centred = _centred(features)
    spectrum = _spectrum(centred, most)
    count = int((spectrum.values >= 1e-6).sum())
    return spectrum.model(centre, count, torch.ones_like(centre))


def shared_components(features: Tensor, most: int) -> int:
    """How many principal components best predict each column from the others. One column's own noise predicts none."""
    linear = pca(features, most)
    _, centred = _centred(features)
    errors = []
    for count in range(len(linear.encoding) + 1):
        encoding, decoding = linear.encoding[:count], linear.decoding[:, :count]
        leverages = (decoding * encoding.T).sum(1)  # F: how far each column's fitted value follows that column itself
        residuals = centred - centred @ encoding.T @ decoding.T
        errors.append((residuals / (1 - leverages).clamp(min=1e-3)).square().sum())
    return int(torch.stack(errors).argmin())


def curvature(fitted: Tensor, unseen: Tensor, most: int) -> float:
    """The largest share of unseen rows' variance that the products of leading principal components add to those."""
    linear = pca(fitted, min(most, CURVED_COMPONENTS))
    centred = [(rows - linear.centre).nan_to_num() for rows in (fitted, unseen)]

    def products_and_rest(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
        codes = rows @ linear.encoding[:count].T
        terms = functional.pad(codes.clamp(-3, 3), (0, 1), value=1)  # far rows would rule the products
        first, second = torch.triu_indices(count + 1, count + 1)
        return terms[:, first] * terms[:, second], rows - codes @ linear.decoding[:, :count].T

    gains = [0.0]
    for count in range(1, len(linear.encoding) + 1):
        products, rest = products_and_rest(centred[0], count)
        ridge = 10 * torch.eye(products.shape[1], device=products.device)
        weights = torch.linalg.solve(products.T @ products + ridge, products.T @ rest)
        products, rest = products_and_rest(centred[1], count)
        gains.append(float(rest.square().sum() - (rest - products @ weights).square().sum()))
    return max(gains) / float(centred[1].square().sum().clamp(min=1e-12))


def factor_analysis(features: Tensor, most: int) -> LinearModel:
    """With as many factors, up to `most`, as stand out from the noise. Each round is a PCA of rescaled features."""
    centre, centred = _centred(features)
    variances = centred.square().mean(0)
    most = min(most, int((variances > 0).sum()) - 1)
    uniqueness = torch.ones_like(variances)  # each feature's own variance, which no factor explains
    for _ in range(FACTOR_ROUNDS):
        deviations = uniqueness.sqrt()
        spectrum = _spectrum(centred / deviations, most, total=(variances / uniqueness).sum())
        count = spectrum.above_noise()
        shared = spectrum.vectors[:, :count].square() @ (spectrum.values[:count] - spectrum.noise[count])
        uniqueness = (variances - uniqueness * shared).clamp(min=LEAST_UNIQUENESS)
    return spectrum.model(centre, count, deviations)


def guided_linear_model(features: Tensor, labels: Tensor, most: int) -> LinearModel:
    centre, count = features.nanmean(0).nan_to_num(), labels.shape[1]
    centred, labels = (features - centre).nan_to_num(), labels - labels.mean(0)
    effects = torch.linalg.solve(
        labels.T @ labels + torch.eye(count, device=labels.device), labels.T @ centred
    )  # K x F
    kernel = centred @ centred.T + 0.1 * len(centred) * torch.eye(len(centred), device=labels.device)
    guess = torch.linalg.solve(kernel, labels).T @ centred  # ridge regression, by the rows, which are few enough
    rest = factor_analysis(centred - centred @ guess.T @ effects, most - count)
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
    cast(Gaussian, model.latent).reset()
    if isinstance(model.latent, LearntPrior):
        model.latent.used[count:] = 0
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
