"""What a model makes of its inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from disvae_cli.records.factors import Factors
from disvae_cli.records.latents import Latent, described

ACTIVE_VARIANCE = 0.01
# Below this KL a mean may still follow a factor, but the posterior's noise hides it from the decoder.
ACTIVE_KL = 0.1
OTHER_CLASS = np.float32(4)  # the squared distance between two classes, as between codes two deviations apart
COLLAPSE_ADVICE = (
    "Every latent has collapsed: the model ignores its input. "
    "Train for more --steps, or with a weaker penalty (such as a lower --beta)."
)
NO_STRUCTURE = (
    "Found no structure: the columns go together no more than independent noise would, so no latent is active."
)


@dataclass(frozen=True)
class Encoded:
    mean: np.ndarray  # N x D float32: a posterior mean, a quantised level, or an angle in [-pi, pi]
    logvar: np.ndarray | None = None  # N x D float32: Gaussian log-variance, or a circle's log diffusion time
    latents: tuple[Latent, ...] = ()  # Gaussian, unless given
    item_kl: np.ndarray | None = None  # N x D, where the KL does not follow from the mean and the log-variance

    def __post_init__(self) -> None:
        object.__setattr__(self, "latents", self.latents or described(["gaussian"] * self.mean.shape[1]))

    @property
    def kind(self) -> str:
        """That of the latents which are not classes."""
        return min(self.latents, key=lambda latent: latent.kind == "class").family

    @property
    def circles(self) -> np.ndarray:
        return np.array([latent.is_circle for latent in self.latents])

    @property
    def poses(self) -> np.ndarray:
        return np.array([latent.is_pose for latent in self.latents])

    @property
    def class_latents(self) -> np.ndarray:
        return np.array([latent.kind == "class" for latent in self.latents])

    def only(self, columns: np.ndarray) -> Encoded:
        latents = tuple(latent for latent, is_kept in zip(self.latents, columns, strict=True) if is_kept)
        return self._part(np.s_[:, columns], latents)

    def take(self, rows: np.ndarray) -> Encoded:
        return self._part(rows, self.latents)

    def _part(self, index: Any, latents: tuple[Latent, ...]) -> Encoded:
        parts = {name: array[index] for name, array in self.arrays().items()}
        return Encoded(parts["mean"], parts.get("logvar"), latents, parts.get("kl"))

    def arrays(self) -> dict[str, np.ndarray]:
        """Those that it has, by their names in a file."""
        named = {"mean": self.mean, "logvar": self.logvar, "kl": self.item_kl}
        return {name: array for name, array in named.items() if array is not None}

    def squared_offsets(self, code: np.ndarray) -> np.ndarray:
        """N x D, from one code. A latent that wraps is measured the short way round, and classes have no order."""
        offsets = np.abs(self.mean - code)
        periods = np.array([latent.period or np.inf for latent in self.latents], np.float32)
        squares = np.square(np.minimum(offsets, np.abs(periods - offsets)))
        return np.where(self.class_latents, OTHER_CLASS * (offsets >= 0.5), squares)

    def turnable(self) -> np.ndarray:
        return np.array([latent.turnable for latent in self.latents])

    def kl(self) -> np.ndarray | None:
        """Each latent's average KL from the prior in nats, where the posterior has one."""
        if self.item_kl is not None:
            return self.item_kl.mean(0, dtype=np.float64)
        if self.logvar is None or self.kind == "continuous" or self.class_latents.any():
            return None
        mean, logvar = self.mean.astype(np.float64), self.logvar.astype(np.float64)
        kl = 0.5 * (np.where(self.circles, np.log(2 * np.pi), mean**2 + np.exp(logvar)) - logvar - 1).mean(0)
        return np.where(self.poses, 0, kl)

    def variance(self) -> np.ndarray:
        """Each latent's variance over the items; for an angle, that of its point on the unit circle."""
        variance = self.mean.var(0, dtype=np.float64)
        variance[self.circles] = 1 - np.abs(np.exp(1j * self.mean[:, self.circles]).mean(0)) ** 2
        for index in np.flatnonzero(self.class_latents):  # classes have no order: the chance that two items differ
            shares = np.unique(self.mean[:, index], return_counts=True)[1] / len(self.mean)
            variance[index] = 1 - np.square(shares).sum()
        return variance

    def active(self) -> np.ndarray:
        """Which latents the model makes use of."""
        return is_active(self.variance(), self.kl()) | (self.poses & (self.variance() > 0))

    def order(self) -> np.ndarray:
        """Latent indices: those that the user asked for, and then the most informative first."""
        kl, asked = self.kl(), [latent.is_pose or latent.kind == "guided" for latent in self.latents]
        return np.argsort(np.where(asked, -np.inf, -(self.variance() if kl is None else kl)), kind="stable")


def is_active(variance: np.ndarray, kl: np.ndarray | None) -> np.ndarray:
    """The one meaning of "active" that users see."""
    return (variance > ACTIVE_VARIANCE) & (True if kl is None else kl >= ACTIVE_KL)


@dataclass(frozen=True)
class Latents:
    encoded: Encoded
    ids: Sequence[str]  # row numbers, where the file has none
    factors: Factors | None
    weights_id: str | None = None  # of the run that encoded them, where known
    label_seen: np.ndarray | None = None  # N booleans: whether that run was guided by the item's labels
