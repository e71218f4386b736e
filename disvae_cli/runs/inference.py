"""A run's model, ready to encode and decode."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from disvae_cli.config.errors import Progress
from disvae_cli.config.option import parse_all
from disvae_cli.config.training import DEVICE_OPTIONS
from disvae_cli.core.batch import Batch
from disvae_cli.core.shards import spread
from disvae_cli.data.dataset import Items, extras_of
from disvae_cli.records.codes import Encoded
from disvae_cli.runs.run import Run
from disvae_cli.runs.weights import load_model
from disvae_cli.training.inference import batches, encode_rows
from disvae_cli.training.outliers import OutlierScale, fit_outlier_scale, outlier_scores
from disvae_cli.training.runtime import choose_runtime, exact_kernels


class Inference:
    def __init__(self, run: Run, device: str | None = "auto", precision: str | None = "auto") -> None:
        self.run = run
        runtime = choose_runtime(**parse_all(DEVICE_OPTIONS, {"device": device, "precision": precision}))
        self.runtime = runtime.suited_to(run.config, run.preprocessing, precision)
        self.model = load_model(run).eval().requires_grad_(False)
        self.runtime.place(self.model, self.model)

    def batch(self, items: Items, rows: np.ndarray) -> Batch:
        return self._on_device({name: part[rows] for name, part in {"x": items, **extras_of(items)}.items()})

    def _on_device(self, named: Mapping[str, np.ndarray], part: slice = slice(None)) -> Batch:
        return Batch({name: self.runtime.tensor(values[part]) for name, values in named.items()})

    def encode(self, items: Items, rows: np.ndarray | None = None, progress: Progress = None) -> Encoded:
        rows = np.arange(len(items)) if rows is None else rows
        with self._computing():
            return replace(
                encode_rows(self.model, partial(self.batch, items), rows, progress), latents=self.run.latents
            )

    @contextmanager
    def _computing(self) -> Iterator[None]:
        with torch.inference_mode(), exact_kernels(), self.runtime.cores(self.run.config):
            yield

    def context(self, items: Items, rows: np.ndarray) -> dict[str, np.ndarray]:
        """What decoding these items' codes takes from the items: their covariates, and the totals of their counts."""
        named = {name: part[rows] for name, part in extras_of(items).items()}
        return named | ({"x": items[rows]} if self.run.preprocessing.has_counts else {})

    def decode(self, codes: np.ndarray, context: Mapping[str, np.ndarray] | None = None) -> np.ndarray:
        """N x D codes to N x H x W x C pixels in [0, 1], or to N x F standardised values."""
        decoded = np.empty((len(codes), *self.model.shape), np.float32)

        @torch.inference_mode()
        def decode(part: slice) -> None:
            code = self.runtime.tensor(codes[part].astype(np.float32))
            decoded[part] = self.model.expected(code, self._on_device(context or {}, part)).cpu().numpy()

        with self._computing():
            spread(decode, list(batches(self.model, len(codes))))
        return decoded

    @torch.inference_mode()
    def features(self, items: Items, rows: np.ndarray) -> np.ndarray:
        """What the encoder sees of each item, flattened, with NaN for what is missing."""
        return self.model.likelihood.features(self.batch(items, rows).x, torch.float32).flatten(1).cpu().numpy()

    def predicted(self, codes: np.ndarray, items: Items, rows: np.ndarray) -> np.ndarray:
        context = self.context(items, rows)

        @torch.inference_mode()
        def predict(part: slice) -> np.ndarray:
            return self.model.predicted(self.runtime.tensor(codes[part]), self._on_device(context, part)).cpu().numpy()

        with self._computing():
            return np.concatenate(spread(predict, list(batches(self.model, len(codes)))))

    def losses(self, items: Items, rows: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Each item's reconstruction loss from one sampled code, and its KL, in nats. With no prior, the KL is NaN."""
        reconstruction, kl = np.empty(len(rows)), np.full(len(rows), np.nan)
        with self.runtime.repeatable(seed), self._computing():
            for part in batches(self.model, len(rows)):
                batch = self.model.prepared(self.batch(items, rows[part]))
                posterior = self.model.posterior(batch)
                reconstruction[part] = self.model.reconstruction(posterior.sample(), batch).cpu().numpy()
                if (own := posterior.kl()) is not None:
                    kl[part] = own.sum(1).cpu().numpy()
        return reconstruction, kl

    def log_likelihood(
        self, items: Items, rows: np.ndarray, samples: int, seed: int, progress: Progress = None
    ) -> np.ndarray | None:
        """Each item's importance-weighted log-likelihood in nats, if its latent space can weigh a sample."""
        model, estimates = self.model, np.empty(len(rows))
        with self.runtime.repeatable(seed), self._computing():
            for place in range(len(rows)):
                item = self.batch(items, rows[place : place + 1])
                copies = Batch({name: one.expand(samples, *one.shape[1:]) for name, one in item.items()})
                head = model.adapter.encoded(model, item).expand(samples, -1)
                if (drawn := model.latent(head, copies).weighted_sample()) is None:
                    return None
                z, log_weights = drawn
                for part in batches(model, samples):
                    log_weights[part] -= model.reconstruction(
                        z[part], Batch({name: one[part] for name, one in copies.items()})
                    )
                estimates[place] = log_weights.logsumexp(0).item() - math.log(samples)
                if progress is not None:
                    progress(place + 1, len(rows))
        return estimates - model.likelihood.constant

    def outlier_scale(self, items: Items, trained: np.ndarray, ordinary: np.ndarray) -> OutlierScale:
        with self._computing():
            return fit_outlier_scale(self.model, partial(self.batch, items), trained, ordinary)

    def outlier_scores(self, items: Items, rows: np.ndarray, scale: OutlierScale) -> np.ndarray:
        with self._computing():
            return outlier_scores(self.model, partial(self.batch, items), rows, scale.usual)

    def sample_prior(self, count: int, seed: int) -> np.ndarray:
        with self.runtime.repeatable(seed):
            drawn = self.model.latent.sample_prior(count).numpy()
        # Pose, guided latents and classes found after training have no prior, so they come from training items.
        sample = self.run.sample
        codes = sample.mean[np.random.default_rng(seed).integers(len(sample.mean), size=count)]
        from_items = {latent.place for latent in self.model.classes}
        for index, latent in enumerate(self.run.latents[: drawn.shape[1]]):
            if index not in from_items and latent.kind not in ("guided", "within"):
                codes[:, index] = drawn[:, index]
        return codes
