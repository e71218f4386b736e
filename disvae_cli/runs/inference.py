"""A run's model, ready to encode and decode arrays."""

import math
from functools import partial

import numpy as np
import torch

from disvae_cli.config.errors import Progress
from disvae_cli.config.option import parse_all
from disvae_cli.config.training import DEVICE_OPTIONS
from disvae_cli.core.batch import Batch
from disvae_cli.core.latents import log_normal
from disvae_cli.data.dataset import Items
from disvae_cli.records.codes import Encoded
from disvae_cli.runs.run import Run
from disvae_cli.runs.weights import load_model
from disvae_cli.training.inference import batches, encode_rows
from disvae_cli.training.runtime import choose_runtime, exact_kernels


class Inference:
    def __init__(self, run: Run, device: str | None = "auto", precision: str | None = "auto") -> None:
        self.run = run
        runtime = choose_runtime(**parse_all(DEVICE_OPTIONS, {"device": device, "precision": precision}))
        self.runtime = runtime.suited_to(run.config, run.preprocessing.is_table, precision)
        self.model = load_model(run).eval().requires_grad_(False)
        self.runtime.place(self.model, self.model)

    def batch(self, items: Items, rows: np.ndarray) -> Batch:
        return Batch(x=self.runtime.tensor(items[rows]))

    def encode(self, items: Items, rows: np.ndarray | None = None, progress: Progress = None) -> Encoded:
        rows = np.arange(len(items)) if rows is None else rows
        return encode_rows(self.model, partial(self.batch, items), rows, progress)

    @torch.inference_mode()
    @exact_kernels()
    def decode(self, codes: np.ndarray) -> np.ndarray:
        """N x D codes to N x H x W x C pixels in [0, 1], or to N x F standardised values."""
        decoded = np.empty((len(codes), *self.model.shape), np.float32)
        for part in batches(self.model, len(codes)):
            decoded[part] = self.model.expected(self.runtime.tensor(codes[part].astype(np.float32))).cpu().numpy()
        return decoded

    def explained(self, items: Items, rows: np.ndarray, codes: np.ndarray) -> float:
        """The share of the items' variance that their codes decode to."""
        error, sums, squares = 0.0, np.zeros(self.model.shape), np.zeros(self.model.shape)
        for part in batches(self.model, len(rows)):
            x = items[rows[part]] / (1.0 if self.run.preprocessing.is_table else 255.0)
            error += float(np.square(x - self.decode(codes[part])).sum())
            sums, squares = sums + x.sum(0, np.float64), squares + np.square(x).sum(0, np.float64)
        total = float((squares - sums**2 / len(rows)).sum())
        return 1 - error / total if total > 1e-9 else math.nan

    @torch.inference_mode()
    def reconstruction(self, items: Items, rows: np.ndarray, seed: int) -> np.ndarray:
        """Each item's reconstruction loss in nats, from one sampled code."""
        losses = np.empty(len(rows), np.float32)
        with self.runtime.repeatable(seed):
            for part in batches(self.model, len(rows)):
                x = self.batch(items, rows[part])
                losses[part] = self.model.reconstruction(self.model.posterior(x).sample(), x).cpu().numpy()
        return losses

    @torch.inference_mode()
    def log_likelihood(
        self, items: Items, rows: np.ndarray, samples: int, seed: int, progress: Progress = None
    ) -> np.ndarray:
        """Each item's importance-weighted log-likelihood in nats, with the likelihood's constant."""
        estimates = np.empty(len(rows))
        with self.runtime.repeatable(seed):
            for place in range(len(rows)):
                x = self.batch(items, rows[place : place + 1])
                q = self.model.posterior(x)
                z = q.code + (0.5 * q.logvar).exp() * torch.randn(samples, q.code.shape[1], device=self.runtime.device)
                weights = (log_normal(z) - log_normal(z, q.code, q.logvar)).sum(1)
                for part in batches(self.model, samples):
                    weights[part] -= self.model.reconstruction(
                        z[part], Batch({name: one.expand(len(z[part]), *one.shape[1:]) for name, one in x.items()})
                    )
                estimates[place] = weights.logsumexp(0).item() - math.log(samples)
                if progress is not None:
                    progress(place + 1, len(rows))
        return estimates - self.model.likelihood.constant

    def sample_prior(self, count: int, seed: int) -> np.ndarray:
        with self.runtime.repeatable(seed):
            return self.model.latent.sample_prior(count).numpy()
