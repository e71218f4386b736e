"""The rows being scored, and the work that metrics share: classes, bins and the information matrix."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from disvae_cli.config.process import usable_cores
from disvae_cli.config.scores import BINS
from disvae_cli.records.codes import OTHER_CLASS, Encoded
from disvae_cli.records.factors import Factors
from disvae_cli.records.latents import Latent

MOST_CLASSES = 200
FEWEST_ROWS_PER_CLASS = 5
STAND_IN_ROWS, STAND_IN_LATENTS = 1500, 16
T = TypeVar("T")


@dataclass(frozen=True)
class Label:
    name: str
    values: np.ndarray  # N: the numbers themselves, or an index for text
    classes: np.ndarray  # N, from 0
    is_text: bool

    @property
    def class_count(self) -> int:
        return int(self.classes.max()) + 1


@dataclass(frozen=True)
class Sample:
    """N rows, of which the first `train_rows` fit the estimators and the others test them."""

    codes: np.ndarray  # N x D float64; a class latent's numbers have no order
    latents: tuple[Latent, ...]
    labels: tuple[Label, ...]
    train_rows: int
    active: np.ndarray  # D: which latents are in use

    @property
    def train(self) -> slice:
        return slice(self.train_rows)

    @property
    def test(self) -> slice:
        return slice(self.train_rows, None)

    @cached_property
    def class_latents(self) -> np.ndarray:
        return np.array([latent.kind == "class" for latent in self.latents])

    @cached_property
    def points(self) -> np.ndarray:
        return as_points(self.codes, self.latents)

    @cached_property
    def features(self) -> np.ndarray:
        """The whole code, standardised by the training rows, for linear classifiers."""
        flat = self.points.reshape(len(self.points), -1)
        return standardised(flat, flat[self.train])

    @cached_property
    def entropies(self) -> np.ndarray:
        return np.array([entropy(np.bincount(label.classes[self.train])) for label in self.labels])

    @cached_property
    def binned(self) -> list[np.ndarray]:
        columns = zip(self.codes[self.train].T, self.class_latents, strict=True)
        return [column.astype(int) if is_class else equal_bins(column) for column, is_class in columns]

    @cached_property
    def information(self) -> np.ndarray:
        """K x D: the plug-in mutual information between each factor and each binned latent, in nats."""
        return np.array(
            [[shared_information(label.classes[self.train], z) for z in self.binned] for label in self.labels]
        )

    @cached_property
    def correlation(self) -> np.ndarray:
        """K x D: Pearson's, between each factor and each latent. That of a constant latent is 0.

        For a class latent it is the correlation ratio: the factor's correlation with its mean in each class.
        """
        codes = self.codes[self.train]
        values = np.stack([label.values[self.train] for label in self.labels], 1)
        values = standardised(values, values)
        correlation = values.T @ standardised(codes, codes) / len(codes)
        for d in np.flatnonzero(self.class_latents):
            members = one_hot(codes[:, d])
            correlation[:, d] = np.sqrt((np.square(values.T @ members) / members.sum(0)).sum(1) / len(codes))
        return correlation

    def each_label(self, work: Callable[[Label, np.random.Generator], T], rng: np.random.Generator) -> list[T]:
        """Do the work for every factor, on threads. The number of threads does not change the result."""
        generators = rng.spawn(len(self.labels))
        slowest_first = sorted(range(len(self.labels)), key=lambda k: -self.labels[k].class_count)
        pool = ThreadPoolExecutor(usable_cores())
        try:
            jobs = {k: pool.submit(work, self.labels[k], generators[k]) for k in slowest_first}
            return [jobs[k].result() for k in sorted(jobs)]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def make_sample(encoded: Encoded, factors: Factors | None, train_rows: int, note: Callable[[str], None]) -> Sample:
    """`factors` has no missing label. Those that cannot be scored are dropped, with a note."""
    labels = [_label(factors, k, train_rows, note) for k in range(len(factors.columns))] if factors else []
    usable = tuple(label for label in labels if label)
    return Sample(on_a_line(encoded), encoded.latents, usable, train_rows, encoded.active())


def stand_ins(sample: Sample) -> tuple[Sample, Sample]:
    """The first rows with noise for their codes, and with a latent for each label. Few rows keep this quick."""
    train = min(sample.train_rows, STAND_IN_ROWS)
    rows = np.r_[:train, sample.train_rows : min(len(sample.codes), sample.train_rows + train // 2)]
    labels = tuple(
        replace(one, values=one.values[rows], classes=np.unique(one.classes[rows], return_inverse=True)[1])
        for one in sample.labels
    )
    size, values = min(sample.codes.shape[1], STAND_IN_LATENTS), np.stack([one.values for one in labels], 1)
    noise = np.random.default_rng(0).normal(size=(len(rows), max(2, size)))
    perfect = np.c_[standardised(values, values), np.zeros((len(rows), int(len(labels) < 2)))]

    def with_codes(codes: np.ndarray) -> Sample:
        encoded = Encoded(codes)
        return Sample(codes, encoded.latents, labels, train, encoded.active())

    return with_codes(noise), with_codes(perfect)


def _label(factors: Factors, k: int, train_rows: int, note: Callable[[str], None]) -> Label | None:
    column, numbers = factors.columns[k], factors.numbers(k)
    is_text, values = numbers is None, factors.values[:, k] if numbers is None else np.nan_to_num(numbers)
    distinct, classes = np.unique(values, return_inverse=True)
    rows, name = len(values), f"The factor '{column.name}'"
    if len(distinct) > max(BINS, min(MOST_CLASSES, rows // FEWEST_ROWS_PER_CLASS)):
        if is_text or (len(distinct) == rows and np.array_equal(distinct, distinct.round())):
            note(f"{name} was left out: with {len(distinct):,} values in {rows:,} rows, it looks like an id.")
            return None
        classes = np.unique(equal_bins(values), return_inverse=True)[1]
        if not column.continuous:
            note(f"{name} has {len(distinct):,} values, so it was cut into {BINS} bins.")
    if np.ptp(classes[:train_rows]) == 0:
        note(f"{name} was left out: it is constant in the {train_rows:,} training rows.")
        return None
    return Label(column.name, values.astype(np.float64), classes, is_text)


def on_a_line(encoded: Encoded) -> np.ndarray:
    """The codes as numbers that can be ordered. A circle is cut open at the widest gap between its angles.

    Classes cannot be ordered. They are numbered as they first appear, so that no score depends on their names.
    """
    codes = encoded.mean.astype(np.float64)
    angles = codes[:, encoded.circles] % (2 * np.pi)
    ordered = np.sort(angles, 0)
    after_gap = np.diff(ordered, axis=0, prepend=ordered[-1:] - 2 * np.pi).argmax(0)
    line = (angles - np.take_along_axis(ordered, after_gap[None], 0)) % (2 * np.pi)
    codes[:, encoded.circles] = line - line.mean(0)
    for d in np.flatnonzero(encoded.class_latents):
        codes[:, d] = one_hot(codes[:, d]).argmax(1)
    return codes


def one_hot(classes: np.ndarray) -> np.ndarray:
    """N x C, with the classes in the order in which they first appear."""
    classes = classes.round()
    first_rows = np.sort(np.unique(classes, return_index=True)[1])
    return (classes[:, None] == classes[first_rows]).astype(np.float64)


def as_columns(codes: np.ndarray, class_latents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The codes with a column for each class of a class latent, and the latent that each column comes from."""
    blocks = [one_hot(codes[:, d]) if is_class else codes[:, [d]] for d, is_class in enumerate(class_latents)]
    return np.hstack(blocks), np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])


def as_points(codes: np.ndarray, latents: Sequence[Latent]) -> np.ndarray:
    """N x D x W, in which distances are Euclidean. An angle lies on a circle, and classes lie equally far apart."""
    wide = {}
    for d, latent in enumerate(latents):
        if latent.is_circle:
            wide[d] = np.c_[np.cos(codes[:, d]), np.sin(codes[:, d])]
        elif latent.kind == "class":
            wide[d] = one_hot(codes[:, d]) * np.sqrt(OTHER_CLASS / 2)
    points = np.zeros((*codes.shape, max((block.shape[1] for block in wide.values()), default=1)))
    points[..., 0] = codes
    for d, block in wide.items():
        points[:, d, : block.shape[1]] = block
    return points


def standardised(codes: np.ndarray, reference: np.ndarray) -> np.ndarray:
    return (codes - reference.mean(0)) / np.where(np.ptp(reference, axis=0) > 0, reference.std(0), np.inf)


def equal_bins(column: np.ndarray) -> np.ndarray:
    """Bins of equal width from the least value to the greatest, which joins the last bin."""
    return np.digitize(column, np.linspace(column.min(), column.max(), BINS + 1)[1:-1])


def entropy(weights: np.ndarray) -> float:
    shares = weights[weights > 0] / weights.sum()
    return float(-(shares * np.log(shares)).sum())


def shared_information(first: np.ndarray, second: np.ndarray) -> float:
    """The plug-in mutual information of two columns of class numbers."""
    joint = np.bincount(first * (second.max() + 1) + second)
    information = entropy(np.bincount(first)) + entropy(np.bincount(second)) - entropy(joint)
    return information if information > 1e-12 else 0.0
