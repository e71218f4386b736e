"""Runs the metrics on a source of codes. Each item is encoded once, however many metrics and seeds use it."""

import hashlib
import json
import math
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from disvae_cli import __version__
from disvae_cli.config.catalog import Metric
from disvae_cli.config.errors import JobError, Progress, notes
from disvae_cli.config.scores import BINS, FIT, METRICS, TEST_ROWS, TRAIN_ROWS
from disvae_cli.data.cache import cache_folder, digest
from disvae_cli.data.load import is_built_in
from disvae_cli.data.rows import FEWEST_HELD_OUT
from disvae_cli.files.atomic import replacing
from disvae_cli.metrics import information, lsbd
from disvae_cli.metrics.fit import variance_shares
from disvae_cli.metrics.result import Result, Undefined
from disvae_cli.metrics.rows import Split, is_grid, split_rows, usable_labels
from disvae_cli.metrics.sample import Sample, make_sample, stand_ins
from disvae_cli.records.codes import COLLAPSE_ADVICE, Encoded
from disvae_cli.records.factors import Factors
from disvae_cli.records.label_statistics import LabelStatistics
from disvae_cli.records.scores import Evaluation
from disvae_cli.runs.scores.code_source import CodeSource
from disvae_cli.runs.scores.model_fit import ModelFit

FEWEST_ROWS, FEWEST_TRUSTED_ROWS = 9, 1500
NO_LABELS = "needs labels"
LABELS_ADVICE = (
    "There are no labels, so only the scores that need none are given. "
    "To get the rest, pass --factors labels.csv: a column of file names or ids, and a column for each factor."
)
SMALL_CODES_ADVICE = (
    "Every latent has collapsed, or the codes are on a very small scale. If they are, standardise them: "
    "Beta, Factor, SAP and the active units depend on scale. If not, train with a weaker penalty."
)


@dataclass(frozen=True)
class Request:
    scores: tuple[str, ...]
    exclude_factors: tuple[str, ...] = ()
    seed: int = 0
    repeats: int = 1
    shuffle: bool = True
    options: dict[str, Any] = field(default_factory=dict)  # of the metrics, as far as they were given
    all_cyclic: bool = False  # D_LSBD was asked for by name, so factors with no stated period are taken to be cyclic
    with_levels: bool = False
    with_statistics: bool = False  # the labels' plain statistics, and the latents' shares of the variance


class Scoring:
    def __init__(self, source: CodeSource, request: Request, progress: Progress) -> None:
        self.source, self.request, self.progress = source, request, progress
        self.metrics = {name: one for name, one in METRICS.items() if one.scores.keys() & request.scores}
        self.notes: list[str] = []
        self.stages_done = 0
        self.factors, labelled = self._usable_labels()
        self.seeds = range(request.seed, request.seed + request.repeats)
        self.splits = [split_rows(labelled, request.shuffle, seed) for seed in self.seeds]
        if not any(metric.held_out for metric in self.metrics.values()):
            self.splits = [replace(split, test=split.test[:0]) for split in self.splits]
        self.held, self.stray_count = self._held_out()
        self.label_rows = self._label_rows()

        needed = [self.held, *self.label_rows.values()]
        for split in self.splits:
            needed += [split.plain, split.train, split.test]
        try:
            self.grid: tuple[np.ndarray, list[int]] | Undefined = self._cyclic_grid()
            needed.append(self.grid[0].ravel())
        except Undefined as reason:
            self.grid = reason
        self.rows = np.unique(np.concatenate(needed))
        self.encoded = source.encode(self.rows, self._within_stage)
        self.stages_done += 1

    def _usable_labels(self) -> tuple[Factors | None, np.ndarray]:
        """The factors of the papers' scores, and a mask of the rows that may be scored against them."""
        source = self.source
        if source.factors is None:
            if any(metric.needs_labels for metric in self.metrics.values()):
                self.note(LABELS_ADVICE)
            return None, np.zeros(source.count, bool)
        factors, labelled = usable_labels(source.factors, self.request.exclude_factors, self.note)
        if source.label_seen is not None and source.label_seen.any():
            count = source.label_seen.sum()
            self.note(f"The {count:,} items whose labels guided this run are not scored against the factors.")
            labelled &= ~source.label_seen
        return factors, labelled

    def _held_out(self) -> tuple[np.ndarray, int]:
        """The rows that training never saw, if there are enough, and how many more were left out as strays."""
        model = self.source.model
        new = model.seen.new_rows(model.dataset, TRAIN_ROWS) if model and model.seen else np.arange(0)
        if model is None or len(new) < FEWEST_HELD_OUT:
            return np.arange(0), 0
        held = model.without_strays(new)
        return held, len(new) - len(held)

    def _label_rows(self) -> dict[int, np.ndarray]:
        """For each label's column, the rows of its plain statistics, in a random order."""
        factors = self.source.factors
        if factors is None or not self.request.with_statistics:
            return {}
        order = np.random.default_rng(self.request.seed).permutation(self.source.count)
        if self.source.label_seen is not None:
            order = order[~self.source.label_seen[order]]
        kept = [k for k, name in enumerate(factors.names) if name not in self.request.exclude_factors]
        return {k: order[~np.isnan(factors.values[order, k])][:TRAIN_ROWS] for k in kept}

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)
            notes.warning("%s", message)

    def codes(self, rows: np.ndarray) -> Encoded:
        return self.encoded.take(np.searchsorted(self.rows, rows))

    def fit_rows(self, split: Split) -> np.ndarray:
        """Items that training never saw, if there are any."""
        if len(self.held):
            return self.held
        return self.source.model.without_strays(split.plain) if self.source.model else split.plain

    def active(self) -> np.ndarray:
        """Which latents a run uses is settled by its training items, so that every command gives one answer."""
        return (self.source.model.run.sample if self.source.model else self.codes(self.splits[0].plain)).active()

    def evaluate(self) -> Evaluation:
        model, plain = self.source.model, self.codes(self.splits[0].plain)
        if not self.active().any():
            bare = SMALL_CODES_ADVICE if plain.logvar is None else COLLAPSE_ADVICE
            self.note(model.run.collapse_advice if model else bare)
        sample, fit = self._sample(self.splits[0]), self._fit(self.seeds[0], self.fit_rows(self.splits[0]))
        first = self._score(self.seeds[0], self.splits[0], sample, fit)
        results = [first]
        for seed, split in zip(self.seeds[1:], self.splits[1:], strict=True):
            results.append(self._score(seed, split, self._sample(split), self._fit(seed, self.fit_rows(split))))
        skipped = {name: reason for result in results for name, reason in result.skipped.items()}
        scored = [name for name in self.request.scores if name not in skipped]
        by_seed = {name: [result.scores[name] for result in results] for name in scored}
        self._note_kl_ceiling(first)
        labels = self._label_statistics(fit)
        return Evaluation(
            title=self.source.title,
            scores={name: found[0] if len(found) == 1 else float(np.mean(found)) for name, found in by_seed.items()},
            skipped={name: skipped[name] for name in self.request.scores if name in skipped},
            spreads={name: float(np.std(found, ddof=1)) for name, found in by_seed.items() if len(found) > 1},
            latent_names=tuple(latent.name for latent in plain.latents),
            factor_names=tuple(label.name for label in sample.labels) if isinstance(sample, Sample) else (),
            matrices=first.matrices,
            per_factor=first.per_factor,
            per_latent=self._per_latent(plain),
            levels=self._levels(sample) if self.request.with_levels and isinstance(sample, Sample) else {},
            labels=labels,
            settings=self._settings(sample),
            notes=tuple(self.notes),
            weights_id=model.run.weights_id if model else None,
        )

    def _note_kl_ceiling(self, result: Result) -> None:
        items = len(self.fit_rows(self.splits[0]))
        ceiling = math.log(items)
        if result.scores.get("kl_mutual_information", 0) > ceiling - 0.5:
            self.notes.append(  # not a warning: most readers never see that score
                f"The KL's mutual information is near {ceiling:.1f} nats, the most that {items:,} items "
                "can show. Any more of it is counted as total correlation."
            )

    def _per_latent(self, plain: Encoded) -> dict[str, np.ndarray]:
        found = {"variance": plain.variance(), "active": self.active().astype(np.int64)}
        if (kl := plain.kl()) is not None:
            found["kl"] = kl
        if self.request.with_statistics and (model := self.source.model):
            # The shares describe the decoder, and the held-out items alone may be too few to measure them.
            fit = self._fit(self.request.seed, model.without_strays(self.splits[0].plain))
            assert fit is not None
            found["variance_share"] = variance_shares(fit, self.active(), np.random.default_rng(self.request.seed))
        return found

    def _label_statistics(self, fit: ModelFit | None) -> dict[str, LabelStatistics]:
        if self.source.factors is None or not self.label_rows:
            return {}
        from disvae_cli.runs.scores.plain_statistics import label_statistics

        active = self.active()
        if not active.any() and fit is None and self.encoded.logvar is None:  # bare codes on a small scale
            active = self.encoded.variance() > 0
        if not active.any():
            return {}
        return label_statistics(self.source.factors, self.label_rows, self.codes, active, fit, self.note)

    def _levels(self, sample: Sample) -> dict[str, np.ndarray]:
        """What noise and a perfect code score. That takes seconds and depends on no model, so it is cached."""
        metrics = [metric for metric in self.metrics.values() if metric.needs_labels]
        noise, perfect = stand_ins(sample)
        labels = hashlib.sha256(perfect.codes.tobytes()).hexdigest()
        key = digest(__version__, labels, noise.codes.shape, self.seeds[0], [metric.name for metric in metrics])
        path = cache_folder() / "levels" / f"{key}.json"
        is_cached = all(metric.is_built_in for metric in metrics)  # a plug-in's code may have changed
        try:
            scored = json.loads(path.read_text() if is_cached else "")
        except OSError, ValueError:
            seed, split = self.seeds[0], self.splits[0]
            scored = [self._metrics(metrics, seed, split, codes, None).scores for codes in (noise, perfect)]
            with suppress(JobError, OSError), replacing(path) as scratch:
                scratch.write_text(json.dumps(scored))
        names = [name for name in self.request.scores if name in scored[0]]
        return {name: np.array([scores.get(name, np.nan) for scores in scored]) for name in names}

    def _within_stage(self, done: int, total: int) -> None:
        if self.progress:
            stages = 1 + len(self.metrics) * (self.request.repeats + self.request.with_levels)
            self.progress(min(100, int(100 * (self.stages_done + done / max(total, 1)) / stages)), 100)

    def _cyclic_grid(self) -> tuple[np.ndarray, list[int]]:
        """The rows of the whole grid, and its cyclic axes."""
        if not (factors := self.source.factors) or "d_lsbd" not in self.metrics:
            raise Undefined(NO_LABELS)
        assumed = self.request.all_cyclic and not any(column.period for column in factors.columns)
        included = [k for k, name in enumerate(factors.names) if name not in self.request.exclude_factors]
        if not (cyclic := [k for k in included if assumed or factors.columns[k].period]):
            raise Undefined("needs cyclic factors; if they are, ask with --metrics d_lsbd")
        rows = lsbd.grid_rows(factors)
        if not (cyclic := [k for k in cyclic if rows.shape[k] > 2]):
            raise Undefined("needs a cyclic factor with at least three values")
        if assumed:
            self.note(f"D_LSBD takes these factors to be cyclic: {', '.join(factors.names[k] for k in cyclic)}.")
        return rows, cyclic

    def _sample(self, split: Split) -> Sample | Undefined:
        if self.factors is None:
            return Undefined(NO_LABELS)
        if (size := len(split.train) * (TRAIN_ROWS + TEST_ROWS) / TRAIN_ROWS) < FEWEST_ROWS:
            return Undefined(f"needs at least {FEWEST_ROWS} labelled rows")
        if size < FEWEST_TRUSTED_ROWS:
            self.note(
                f"There are too few labelled rows to trust the papers' scores: {len(split.train):,} fit them, "
                f"against the standard {TRAIN_ROWS:,}. `disvae evaluate --repeats 10` shows the spread."
            )
        rows = np.concatenate([split.train, split.test])
        sample = make_sample(self.codes(rows), self.factors.take(rows), len(split.train), self.note)
        return sample if sample.labels else Undefined("no factor is left to score")

    def _fit(self, seed: int, rows: np.ndarray) -> ModelFit | None:
        if (model := self.source.model) is None:
            return None
        return ModelFit(model, rows, self.codes(rows), seed, self.request.exclude_factors, self._within_stage)

    def _score(self, seed: int, split: Split, sample: Sample | Undefined, fit: ModelFit | None) -> Result:
        merged = self._metrics(self.metrics.values(), seed, split, sample, fit)
        if isinstance(sample, Sample):
            merged.take_in(information.information(sample, np.random.default_rng(seed)))
        return merged

    def _metrics(
        self, metrics: Iterable[Metric], seed: int, split: Split, sample: Sample | Undefined, fit: ModelFit | None
    ) -> Result:
        merged = Result()
        for metric in metrics:
            try:
                with np.errstate(over="ignore", invalid="ignore"):
                    found = self._metric(metric, seed, split, sample, fit)
                result = found if isinstance(found, Result) else Result({metric.name: np.asarray(found).item()})
                if not all(map(math.isfinite, result.scores.values())):
                    raise Undefined("not finite for these codes")
            except Undefined as reason:
                result = Result(skipped=dict.fromkeys(metric.scores, str(reason)))
            merged.take_in(result)
            self.stages_done += 1
            self._within_stage(0, 1)
        return merged

    def _metric(self, metric: Metric, seed: int, split: Split, sample: Sample | Undefined, fit: ModelFit | None) -> Any:
        is_fit = any(score.group == FIT for score in metric.scores.values())
        encoded = self.codes(self.fit_rows(split) if is_fit else split.plain)
        given: dict[str, Any] = {"encoded": encoded, "codes": encoded.mean, "active": self.active(), "fit": fit}
        if metric.needs_labels:
            if isinstance(sample, Undefined):
                raise sample
            factors = np.stack([label.values for label in sample.labels], 1)
            given |= {"sample": sample, "codes": sample.codes, "factors": factors}
        options = {
            name: one.parse(name, self.request.options[name]) if name in self.request.options else one.default
            for name, one in metric.options.items()
        }
        # A metric's random numbers do not depend on which others were asked for.
        rng = np.random.default_rng([seed, zlib.crc32(metric.name.encode())])
        return metric.call(**given, **options, rng=rng, grid=self.grid, codes_of=self.codes)

    def _settings(self, sample: Sample | Undefined) -> dict[str, Any]:
        labels = sample.labels if isinstance(sample, Sample) else ()
        split, request, model = self.splits[0], self.request, self.source.model
        settings = {
            "data": self.source.origin,
            "items": self.source.count,
            "train_rows": len(split.train),
            "test_rows": len(split.test),
            "label_free_rows": len(split.plain),
            "fit_rows": len(self.fit_rows(split)),
            "held_out": bool(len(self.held)),
            "fit_is_of_training": bool(model and model.seen and not len(self.held)),
            "stray_rows": self.stray_count,
            "labels": self.source.factors.fingerprint if self.source.factors else "",
            "benchmark": is_built_in(self.source.origin) or bool(self.factors and is_grid(self.factors)),
            "statistics": request.with_statistics,
            "options": request.options,
            "seed": request.seed,
            "repeats": request.repeats,
            "shuffle": request.shuffle,
            "code": "posterior mean" if self.encoded.kind == "gaussian" else self.encoded.kind,
            "bins": BINS,
            "factor_classes": {label.name: label.class_count for label in labels},
            "excluded_factors": list(request.exclude_factors),
            "estimators": {
                name: one.summary
                for name, one in self.metrics.items()
                if one.summary and (labels or not one.needs_labels)
            },
        }
        if model:
            settings |= {"step": model.run.step, "fingerprint": model.dataset.fingerprint}
        return settings
