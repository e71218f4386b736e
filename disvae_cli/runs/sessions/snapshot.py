"""A run in training, as a checkpoint holds it."""

from dataclasses import replace

import numpy as np

from disvae_cli.records.checkpoint import TRACKED, Arrays
from disvae_cli.records.codes import Encoded
from disvae_cli.records.latents import Latent
from disvae_cli.runs.run import Run
from disvae_cli.runs.seen import Seen
from disvae_cli.runs.weights import as_arrays
from disvae_cli.training.inference import evaluating
from disvae_cli.training.outliers import fit_outlier_scale
from disvae_cli.training.trainer import Diverged, Trainer

SAME_MEANING = 0.9  # how well a latent must still correlate with what it was, to keep its name


def snapshot(trainer: Trainer, blank: Run, seen: Seen, seconds: float, scores: Arrays) -> Run:
    """`blank` is the run as this session began, and `seconds` have passed since."""
    training = trainer.training
    rows, held = training.sample(training.rows), training.sample(seen.held_out)
    codes, terms = training.encode(rows), trainer.measure(rows)
    if not np.isfinite([*terms.values(), codes.mean.sum()]).all():
        raise Diverged(trainer.step, "the loss is no longer finite")

    arrays = {group: as_arrays(tensors) for group, tensors in trainer.tensors().items()}
    arrays["history"] = trainer.history.arrays() | {TRACKED + name: curve for name, curve in scores.items()}
    arrays["holdout"], arrays["seen"] = trainer.holdout, seen.arrays()
    arrays["readout"] = training.readouts
    arrays["classes"] = trainer.model.classes.arrays()
    arrays["sample"] = {"rows": rows, **codes.arrays()}
    if len(held):
        arrays["held_out_sample"] = {"rows": held, **training.encode(held).arrays()}
    with evaluating(trainer.model):
        arrays["outliers"] = vars(fit_outlier_scale(trainer.model, training.batch, rows, held if len(held) else rows))
    # Batches and noise follow from these two numbers alone.
    arrays["random"] = {"seed_and_step": np.array([trainer.config.seed, trainer.step])}

    seconds += blank.facts.seconds
    facts = replace(blank.facts, step=trainer.step, seconds=seconds, terms=terms, is_linear=training.is_linear)
    return replace(
        blank,
        facts=facts,
        latents=_with_names(codes, blank.latents, blank.arrays.get("sample", {}).get("mean")),
        arrays=arrays,
    )


def _with_names(codes: Encoded, named: tuple[Latent, ...], first_codes: np.ndarray | None) -> tuple[Latent, ...]:
    """A name that the user gave follows its meaning, to whichever latent now holds that, and is lost if none does."""
    latents = list(codes.latents)
    if first_codes is None:
        return codes.latents
    with np.errstate(invalid="ignore", divide="ignore"):
        likeness = np.abs(np.nan_to_num(np.corrcoef(first_codes.T, codes.mean.T)[: len(named), len(named) :]))
    for index, old in enumerate(named):
        now = latents[index]
        if now.kind == old.kind and np.array_equal(first_codes[:, index], codes.mean[:, index]):
            latents[index] = replace(now, name=old.name, classes=old.classes)
        elif old.name == f"z{index}":
            continue
        elif now.kind == old.kind and (now.scale or now.is_pose):
            latents[index] = replace(now, name=old.name)
        elif likeness[index].max() >= SAME_MEANING:
            place = likeness[index].argmax()
            latents[place] = replace(latents[place], name=old.name)
    return tuple(latents)
