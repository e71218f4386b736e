"""A saved run, opened without torch; and what a caller learns of one while it trains."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from disvae_cli.config.data_options import DATA_OPTIONS, IN_MEMORY, RUN_DATA_OPTIONS, DataOptions
from disvae_cli.config.errors import DisvaeError, Progress, notes, quietly
from disvae_cli.config.option import parse_all
from disvae_cli.config.recipes.choice import title
from disvae_cli.config.recipes.recipe import TABLE_LIKELIHOODS
from disvae_cli.files.names import CHECKPOINT, as_text
from disvae_cli.records.checkpoint import TRACKED, Arrays, Checkpoint, weights_id
from disvae_cli.records.codes import COLLAPSE_ADVICE, NO_STRUCTURE, Encoded
from disvae_cli.records.stability import Stability
from disvae_cli.store.checkpoint import is_checkpoint, read_checkpoint
from disvae_cli.store.run_folder import newest_run
from disvae_cli.store.stability import read_stability

if TYPE_CHECKING:
    from disvae_cli.core.model import Model
    from disvae_cli.data.dataset import Dataset


class Run(Checkpoint):
    def __repr__(self) -> str:
        return f"Run({str(self.folder or self.path)!r}: {self.title}, step {self.step})"

    @property
    def folder(self) -> Path | None:
        return self.path.parent if self.path.name == CHECKPOINT else None

    @property
    def name(self) -> str:
        return as_text(self.path.stem if self.folder is None else self.folder.resolve().name)

    @property
    def title(self) -> str:
        """What the model really is."""
        config, parts = self.config, [title(self.config)]
        if self.recipe != config.recipe:
            parts = [title(replace(config, recipe="linear")) + f" (in place of recipe {config.recipe})"]
        if self.facts.plugin_source:
            parts.append(f"plug-in {self.facts.plugin_source}")
        if self.facts.aligned_afterwards:
            parts.append("aligned afterwards")
        return ", ".join(parts)

    @property
    def recipe(self) -> str:
        """That of the model, which is linear if the networks did no better than PCA."""
        return "linear" if self.facts.is_linear else self.config.recipe

    @property
    def is_finished(self) -> bool:
        return self.step >= self.config.steps or self.facts.is_linear

    @property
    def step(self) -> int:
        return self.facts.step

    @property
    def fingerprint(self) -> str:
        return self.facts.fingerprint

    @cached_property
    def weights_id(self) -> str:
        return self.facts.weights_id or weights_id(self.step, self.arrays["model"])

    @property
    def history(self) -> Arrays:
        return {name: curve for name, curve in self.arrays["history"].items() if not name.startswith(TRACKED)}

    @property
    def score_history(self) -> Arrays:
        """What --evaluate-every recorded: `step`, and each score."""
        history = self.arrays["history"]
        return {name.removeprefix(TRACKED): curve for name, curve in history.items() if name.startswith(TRACKED)}

    @property
    def holdout(self) -> Arrays:
        """Like `history`, on the held-out items. Empty if there are none."""
        return self.arrays.get("holdout", {})

    @cached_property
    def model(self) -> Model:
        """The networks, on the CPU in float32 and in evaluation mode. Changing them does not change the saved run."""
        from disvae_cli.runs.weights import load_model

        return load_model(self).eval()

    @property
    def collapse_advice(self) -> str:
        return NO_STRUCTURE if self.config.likelihood in TABLE_LIKELIHOODS else COLLAPSE_ADVICE

    @property
    def has_seen_labels(self) -> bool:
        """Whether it was guided, or started from a run that was."""
        return bool(self.config.guide) or len(self.arrays.get("seen", {}).get("labels", ())) > 0

    @property
    def validation(self) -> dict[str, float]:
        """For each guided label, the accuracy or r squared to expect on new items."""
        return self._per_label("validation")

    @property
    def unlearnt(self) -> list[str]:
        """The guided labels that are predicted no better than by chance."""
        return [name for name, is_learnt in self._per_label("learnt").items() if not is_learnt]

    def _per_label(self, name: str) -> dict[str, float]:
        values = self.arrays.get("objective", {}).get(f"added.guide.{name}", np.zeros(0)).tolist()
        return {label: value for label, value in zip(self.config.guide, values, strict=False) if math.isfinite(value)}

    @property
    def sample(self) -> Encoded:
        """The codes of some random training items, which stand in for the data when it is not at hand."""
        return self._codes("sample")

    @property
    def held_out_codes(self) -> Encoded | None:
        """Likewise of items that training never saw, if there are any."""
        return self._codes("held_out_sample") if self.arrays.get("held_out_sample") else None

    def _codes(self, group: str) -> Encoded:
        stored = self.arrays[group]
        return Encoded(stored["mean"], stored.get("logvar"), self.latents, stored.get("kl"))

    @property
    def sample_rows(self) -> np.ndarray:
        return self.arrays["sample"]["rows"]

    @property
    def stability(self) -> Stability | None:
        """What `disvae stability` or a sweep found, if that was of these weights."""
        kept = read_stability(self.path)
        return kept if kept and kept.weights_id == self.weights_id else None

    def summary(self) -> dict[str, Any]:
        """What `disvae info --json` prints."""
        kl, facts, kept = self.sample.kl(), self.facts, self.stability
        return {
            "run": str(self.folder or self.path),
            "method": self.config.method,
            "recipe": self.recipe,
            "title": self.title,
            "step": self.step,
            "steps": self.config.steps,
            "finished": self.is_finished,
            "aligned_afterwards": facts.aligned_afterwards,
            "items": facts.items,
            "item_shape": list(self.preprocessing.shape),
            "parameters": sum(weight.size for weight in self.arrays["model"].values()),
            "seconds": facts.seconds,
            "steps_per_second": self.step / facts.seconds,
            "device": facts.device,
            "precision": facts.precision,
            "world_size": facts.world_size,
            "terms": facts.terms,
            "holdout": {name: float(curve[-1]) for name, curve in self.holdout.items() if name != "step"} or None,
            "active_latents": int(self.sample.active().sum()),
            "told": self.config.supervision,
            "cross_validated": self.validation,
            "not_learnt": self.unlearnt,
            "latents": [{"name": one.name, "kind": one.kind, "period": one.period} for one in self.latents],
            "kl_per_latent": None if kl is None else kl.tolist(),
            "stability": kept.stability if kept else None,
            "versions": facts.versions,
            "config": self.config.to_dict(),
        }

    def dataset(self, progress: Progress = None, **data_options: Any) -> Dataset:
        """The run's own data unless `data` names other data; in either case preprocessed as it was for training."""
        from disvae_cli.runs.features import load_items

        array, data_options = take_array(data_options)
        given = parse_all(RUN_DATA_OPTIONS, data_options)
        allowed = given.pop("allow_foreign", False)
        own = array is None and given.get("data", self.config.data) == self.config.data
        if own and self.config.data == IN_MEMORY:
            raise DisvaeError("This run was trained on an array from Python, which it does not hold. Give --data.")
        inherited = {name: getattr(self.config, name) for name in DATA_OPTIONS} if own else {}
        dataset = load_items(DataOptions(**inherited | given), self.config, self.preprocessing, array, progress)
        if dataset.foreign and dataset.fingerprint != self.fingerprint and not allowed:
            raise DisvaeError(
                f"{dataset.source} is not in the units that {self.name} was trained on: {dataset.foreign}. "
                "Convert it, or pass --allow-foreign."
            )
        if own and dataset.fingerprint != self.fingerprint:
            notes.warning(f"{self.config.data} has changed since this run was trained on it.")
        return dataset

    def own_dataset(self, **data_options: Any) -> Dataset | None:
        """Read without notes. None if it is not at hand."""
        with suppress(DisvaeError), quietly():
            return self.dataset(**data_options)
        return None


def take_array(options: dict[str, Any]) -> tuple[np.ndarray | None, dict[str, Any]]:
    """Separate data that Python handed over from the options, which are all plain values."""
    if not any(hasattr(options.get("data"), name) for name in ("__array__", "tocsr", "obs_names")):
        return None, options
    return options["data"], options | {"data": IN_MEMORY}


def is_run(path: Path) -> bool:
    return path.is_dir() or is_checkpoint(path)


def open_run(path: str | Path | Run | None = None) -> Run:
    """Open a run folder or a checkpoint file; by default the newest run under ./runs."""
    if isinstance(path, Run):
        return path
    if path is None:
        path = newest_run()
        notes.info(f"Using the newest run, {path}")
    file = Path(path) / CHECKPOINT if Path(path).is_dir() else Path(path)
    if not file.is_file():
        problem = f"has no {CHECKPOINT}" if Path(path).is_dir() else "does not exist"
        raise DisvaeError(f"{path} {problem}. Give a run folder or a checkpoint file.")
    return Run(**vars(read_checkpoint(file)))


@dataclass(frozen=True)
class Status:
    """How a run is going."""

    step: int
    steps: int
    terms: dict[str, float]  # recent means
    active_latents: int | None  # that carry KL, where the method has one
    steps_per_second: float


class Interrupted(KeyboardInterrupt):
    """Training was stopped by Ctrl-C or SIGTERM, and has saved."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"Stopped at step {run.step:,}, and saved to {run.path}.")
        self.run = run
