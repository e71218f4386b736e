"""UDR (Duan et al., 2020): models that disentangle agree with each other up to the order and sign of their latents."""

from itertools import permutations

import numpy as np

from disvae_cli.config.errors import DisvaeError
from disvae_cli.metrics.result import ratio
from disvae_cli.metrics.sample import as_columns, on_a_line, standardised
from disvae_cli.records.codes import Encoded

INFORMATIVE_KL = 0.01
LASSO_ALPHA = 0.1


def udr(models: list[Encoded]) -> np.ndarray:
    """Each model's median agreement with the others, all encoded on the same items. A collapsed model scores 0."""
    from sklearn.linear_model import Lasso

    from disvae_cli.metrics.linear import small_fits

    if len(models) < 2 or len({len(model.mean) for model in models}) > 1:
        raise DisvaeError("UDR needs at least two models, encoded on the same items.")
    codes = [_informative_codes(model) for model in models]
    agreement = np.zeros((len(models), len(models)))
    np.fill_diagonal(agreement, np.nan)
    with small_fits():
        for source, target in permutations(range(len(models)), 2):
            if codes[source].size and codes[target].size:
                weights = np.abs(np.atleast_2d(Lasso(LASSO_ALPHA).fit(codes[source], codes[target]).coef_))
                sides = [ratio(weights.max(axis) ** 2, weights.sum(axis)).mean() for axis in (0, 1)]
                agreement[source, target] = np.mean(sides)
    return np.nanmedian(agreement, 0)


def _informative_codes(model: Encoded) -> np.ndarray:
    """Only a Gaussian's KL says whether a latent is used. Other kinds are judged by their variance."""
    kl = model.kl() if model.kind == "gaussian" else None
    is_used = model.active() if kl is None else kl > INFORMATIVE_KL
    columns, owners = as_columns(on_a_line(model), model.class_latents)
    codes = columns[:, is_used[owners]]
    return standardised(codes, codes)
