"""disvae as a scikit-learn transformer."""

import tempfile
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from disvae_cli.api.train import train
from disvae_cli.config.errors import DisvaeError, quietly

BATCH = 1024
_ACCEPTED: dict[str, Any] = {"accept_sparse": "csr", "dtype": np.float64, "ensure_all_finite": "allow-nan"}


class DisentangledVAE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Stands where PCA does. It needs no scaler before it, and takes NaN and sparse matrices.

    With `n_components`, there are that many outputs, and any that the data does not need are 0. Without it, there is
    one for each active latent, up to 10. The most informative comes first. `options` are more of `disvae train`'s.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        beta: float | None = None,
        steps: int | None = None,
        random_state: Any = 0,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.n_components, self.beta, self.steps = n_components, beta, steps
        self.random_state, self.options = random_state, options

    def fit(self, X: Any, y: Any = None) -> Self:
        X, seed = validate_data(self, X, ensure_min_samples=2, **_ACCEPTED), self.random_state
        given: dict[str, Any] = {
            "latents": self.n_components,
            "beta": self.beta,
            "steps": self.steps,
            "missing": "none",
        }
        given["seed"] = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
        try:
            with tempfile.TemporaryDirectory() as folder, quietly():
                run = train(data=X, out=folder, **given | (self.options or {}))
        except DisvaeError as error:
            raise ValueError(str(error)) from None
        self.model_, self.middle_ = run.model.double(), np.median(run.sample.mean, 0).astype(np.float64)
        self.n_components_ = self._n_features_out = self.n_components or max(1, int(run.sample.active().sum()))
        self.latents_ = run.sample.order()[: self.n_components_]
        return self

    @torch.no_grad()
    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **_ACCEPTED)
        parts = (X[rows] if isinstance(X, np.ndarray) else X[rows].toarray() for rows in gen_batches(X.shape[0], BATCH))
        return np.concatenate([self.model_.encode(torch.from_numpy(part.copy())).numpy() for part in parts])[
            :, self.latents_
        ]

    @torch.no_grad()
    def inverse_transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = check_array(X, dtype=np.float64)
        if X.shape[1] != self.n_components_:
            raise ValueError(f"X has {X.shape[1]} components, but this model has {self.n_components_}.")
        codes = np.tile(self.middle_, (len(X), 1))
        codes[:, self.latents_] = X
        return self.model_.decode(torch.from_numpy(codes)).numpy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
