"""Keeps known nuisances out of the latents."""

from typing import Any

import torch
from torch import Tensor, nn

STRENGTH = 30.0
# An estimate below this would reward large codes, by their fourth power, and no KL could hold them back.
LEAST_DEPENDENCE = 0.0


def dependence(codes: Tensor, known: Tensor) -> Tensor:
    """How far B x C known values predict the mean and the spread of B x D codes, beyond what chance gives a batch."""
    z = codes - codes.mean(0)
    moments, known = torch.cat([z, 0.5 * (z.square() - z.square().mean(0))], 1), known - known.mean(0)
    known = known / (known.std(0, correction=0) + 0.05)
    pairs = (moments @ moments.T) * (known @ known.T)
    estimate = (pairs.sum() - pairs.diagonal().sum()) / max(1, len(z) * (len(z) - 1))
    return estimate.clamp(min=LEAST_DEPENDENCE)


class Unrelated(nn.Module):
    """The decoder is given the covariates, so the latents need not hold them. This term sees that they do not."""

    def __init__(self, covariate_weight: float) -> None:
        super().__init__()
        self.weight = STRENGTH * covariate_weight

    def forward(self, forward: Any) -> dict[str, tuple[float, Tensor]]:
        codes, known = forward.posterior.code.flatten(0, -2), forward.batch.covariates.flatten(0, -2)
        return {"covariate_dependence": (self.weight, dependence(codes, known))}


class Adjustment(nn.Module):
    """A covariate's shift and stretch of each feature of a table, taken off before the encoder and put back after the
    decoder.
    """

    def __init__(self, covariates: int, features: int) -> None:
        super().__init__()
        self.shift, self.stretch = (nn.Parameter(torch.zeros(covariates, features)) for _ in range(2))

    def removed(self, features: Tensor, covariates: Tensor) -> Tensor:
        return (features - covariates @ self.shift) * (-covariates @ self.stretch).exp()

    def restored(self, output: Tensor, covariates: Tensor) -> Tensor:
        return output * (covariates @ self.stretch).exp() + covariates @ self.shift

    @torch.no_grad()
    def fit(self, features: Tensor, covariates: Tensor) -> None:
        """The shift, by least squares."""
        known = covariates - covariates.mean(0)
        ridge = torch.eye(known.shape[1], device=known.device)
        self.shift.copy_(
            torch.linalg.solve(known.T @ known + ridge, known.T @ (features - features.nanmean(0)).nan_to_num())
        )
