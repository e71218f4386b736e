"""All that comes before a session's first update."""

from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import torch

from disvae_cli import __version__
from disvae_cli.config.errors import DisvaeError, Progress, notes
from disvae_cli.config.recipes.choice import title
from disvae_cli.config.training import Config
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.studies import held_out_rows, training_rows
from disvae_cli.data.supervision import labelled_rows
from disvae_cli.files.names import CHECKPOINT
from disvae_cli.records.checkpoint import Arrays, Facts
from disvae_cli.runs.run import Run
from disvae_cli.runs.seen import Seen, continued, seen_by, seen_in_training
from disvae_cli.runs.sessions.resolution import resolved, starting_run, supervision_of, training_data
from disvae_cli.runs.weights import load_tensors
from disvae_cli.training.runtime import Runtime
from disvae_cli.training.trainer import Trainer


class Setup:
    """A run's data and resolved settings, checked against any run that it resumes or starts from."""

    def __init__(
        self, config: Config, array: np.ndarray | None, previous: Run | None, runtime: Runtime, reading: Progress
    ) -> None:
        self.previous, self.earlier = previous, previous or starting_run(config)
        dataset = training_data(config, self.earlier, array, reading)
        self.runtime = runtime.suited_to(config, dataset.preprocessing, config.precision)
        self.rows = training_rows(config, dataset)
        self.config = config = resolved(config, dataset, self.rows)
        if previous is None:
            form = dataset.preprocessing.for_likelihood(config.likelihood, is_published=config.recipe == "paper")
            dataset = replace(dataset, preprocessing=form)
            for line in form.training_notes():
                notes.info(line)
        self.dataset, self.supervision = dataset, supervision_of(config, dataset, self.rows)
        if previous is not None:
            _check_continuation(previous, config, dataset, self.supervision, self.runtime)

        self.labels_were_seen = False
        if previous is not None:
            self.seen = cast(Seen, seen_by(previous, dataset))
        else:
            self.seen = seen_in_training(
                dataset, self.rows, held_out_rows(config, dataset), labelled_rows(config, dataset)
            )
        if previous is None and self.earlier is not None:
            self.seen = continued(self.seen, self.earlier, dataset)
            self.labels_were_seen = self.earlier.has_seen_labels

    def trainer(self) -> Trainer:
        """With the weights, and any other state, that the run goes on from."""
        config, previous = self.config, self.previous
        trainer = Trainer(config, self.dataset, self.rows, self.seen.held_out, self.runtime, self.labels_were_seen)
        if previous is not None:
            for group, tensors in trainer.tensors().items():
                if previous.config.rings != config.rings:  # the layer is new, and starts as the identity
                    tensors = {name: tensor for name, tensor in tensors.items() if "rings." not in name}
                load_tensors(previous, group, tensors)
            trainer.training.set_readouts(previous.arrays.get("readout", {}))
            trainer.restore_curves(previous.step, previous.history, previous.holdout)
            trainer.training.is_linear = previous.facts.is_linear and config.steps == previous.config.steps
            if trainer.is_finished:  # a run that goes on finds its classes afresh
                trainer.model.classes.restore(previous.arrays.get("classes", {}), self.runtime.device)
        elif self.earlier is not None:
            _take_weights(self.earlier, trainer.tensors()["model"], config.guide != self.earlier.config.guide)
        return trainer

    def announce(self, folder: Path, ends_early: bool) -> None:
        config, runtime = self.config, self.runtime
        if config.recipe == "linear":
            notes.info(f"Fitting {title(config)}: {len(self.rows):,} items, into {folder}")
            return
        if ends_early:
            notes.info(f"These {len(self.rows):,} rows show next to no curvature. Fitting PCA instead, into {folder}")
            return
        chooses_beta = config.recipe in ("pictures", "two-tone") and config.method == "beta-vae"
        if chooses_beta and "beta" in config.automatic and self.previous is None:
            notes.info(f"Chose --beta {config.method_options['beta']:g} for this data.")
        notes.info(
            f"Training {title(config)}: {config.steps:,} steps of {config.batch_size} on {len(self.rows):,} items, "
            f"{config.arch} networks, {runtime.device.type} {runtime.precision}, into {folder}"
        )

    def blank_run(self, trainer: Trainer, folder: Path) -> Run:
        """The run as this session begins, without its weights."""
        config, runtime, previous = self.config, self.runtime, self.previous
        facts = Facts(
            step=0,
            items=len(self.rows),
            fingerprint=self.dataset.fingerprint,
            supervision=self.supervision,
            seconds=0.0,
            device=runtime.device.type,
            precision=runtime.precision,
            world_size=runtime.world_size,
            versions={"disvae": __version__, "torch": str(torch.__version__)},
            terms={},
            space=config.space,
            plugin_source=config.plugin_source,
            own_model=not trainer.model.is_plain,
        )
        arrays: dict[str, Arrays] = {"history": {}}
        if previous is not None:
            facts = replace(facts, seconds=previous.facts.seconds, aligned_afterwards=previous.facts.aligned_afterwards)
            arrays["history"] = previous.arrays["history"]
            if trainer.is_finished:
                facts = replace(facts, weights_id=previous.facts.weights_id)
        # A guide that starts afresh gives every latent a new meaning.
        keeps_meanings = previous is not None or (self.earlier is not None and not config.guide)
        latents = self.earlier.latents if self.earlier and keeps_meanings else ()
        if any(latent.name != f"z{index}" for index, latent in enumerate(latents)):
            arrays["sample"] = {"mean": trainer.training.sample_codes().mean}  # what the names mean
        return Run(folder / CHECKPOINT, config, self.dataset.preprocessing, facts, latents, arrays)


def _take_weights(earlier: Run, tensors: dict[str, torch.Tensor], has_other_guides: bool) -> None:
    stored, reading = dict(earlier.arrays["model"]), "decoder.entry.weight"
    if has_other_guides:  # their inputs come last, and start afresh
        kept = min(stored[reading].shape[1], tensors[reading].shape[1])
        stored[reading] = np.pad(stored[reading][:, :kept], [(0, 0), (0, tensors[reading].shape[1] - kept)])
    shared = {name: tensor for name, tensor in tensors.items() if name in stored or "rings." not in name}
    if any(name not in stored or stored[name].shape != tensor.shape for name, tensor in shared.items()):
        raise DisvaeError(f"The weights of {earlier.name} do not fit these settings. Keep its kind of latents.")
    for name, tensor in shared.items():
        tensor.copy_(torch.from_numpy(stored[name]))


def _check_continuation(previous: Run, config: Config, dataset: Dataset, supervision: str, runtime: Runtime) -> None:
    facts = previous.facts
    if dataset.fingerprint != facts.fingerprint:
        raise DisvaeError(
            f"{config.data} is not the data that this run was trained on: its items have changed. "
            "Point --data at the original, or start a new run."
        )
    if supervision != facts.supervision:
        raise DisvaeError("The labels or pairs that this run trains on have changed. Restore them, or start a new run.")
    if facts.plugin_source not in ("", config.plugin_source):
        raise DisvaeError(
            "The plug-in's code has changed since this run began. Restore it, or start a new run with --init."
        )
    is_unlabelled = "added.guide.started" in previous.arrays.get("objective", {}) and not previous.validation
    if is_unlabelled and config.recipe != "paper" and config.steps < min(2 * previous.step, previous.config.steps):
        raise DisvaeError(f"This run has yet to be guided, so --steps must be at least {2 * previous.step:,}.")
    if not previous.is_finished and config.steps == previous.step:
        raise DisvaeError(f"This run has not finished training, so --steps must be over {previous.step:,}.")
    if runtime.world_size != facts.world_size:
        raise DisvaeError(
            f"This run was trained by {facts.world_size} process(es), and another number would change its batches. "
            f"Continue it with {facts.world_size}."
        )
    if (runtime.device.type, runtime.precision) != (facts.device, facts.precision):
        notes.warning(f"This run began on {facts.device} {facts.precision}, so it will not continue bit for bit.")
    if config.steps != previous.config.steps:
        notes.info(f"The schedules now stretch over {config.steps:,} steps.")
