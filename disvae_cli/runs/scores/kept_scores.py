"""The scores in a run's folder. They hold only for the weights, the data and the labels that gave them."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from disvae_cli.config.errors import DisvaeError, JobError, notes
from disvae_cli.config.scores import choose_scores
from disvae_cli.data.dataset import Dataset
from disvae_cli.records.scores import Evaluation
from disvae_cli.runs.run import Run
from disvae_cli.store.scores import SCORES_FILE, read_scores, write_scores

LABEL_OPTIONS = ("factors", "id_column", "factor_columns", "ignore_columns")
_SAMPLING = ("seed", "repeats", "shuffle", "excluded_factors")


def with_label_source(evaluation: Evaluation, options: Mapping[str, Any], from_memory: bool) -> Evaluation:
    """Record how its labels were chosen, so that they can be named and read again."""
    given = {name: options[name] for name in LABEL_OPTIONS if options.get(name)}
    given |= {"factors": os.path.abspath(given["factors"])} if "factors" in given else {}
    return replace(evaluation, settings=evaluation.settings | {"label_options": None if from_memory else given})


def kept_evaluation(run: Run, own: Dataset | None = None, in_full: bool = False) -> Evaluation | None:
    """What the folder holds, unless the run's data (`own`, if it has been read) or its labels now say otherwise.

    With `in_full`, it must also hold all that a report would compute from that data.
    """
    kept = _read(run)
    if kept is None or (own := own or run.own_dataset()) is None:
        return kept
    if in_full and own.factors is not None and not _is_complete(kept):
        return None
    if own.factors is None and (options := kept.settings["label_options"]) != {}:
        if options is None:  # labels from Python cannot change behind our back
            return kept if own.fingerprint == run.fingerprint else None
        own = run.own_dataset(**options)
    if own is None or own.fingerprint != run.fingerprint:
        return None
    return kept if _labels(own) == kept.settings["labels"] else None


def _is_complete(kept: Evaluation) -> bool:
    has_every_score = {*choose_scores()} <= {*kept.scores, *kept.skipped}
    has_every_label = bool(kept.factor_names) and not kept.settings["excluded_factors"]
    return has_every_score and has_every_label and bool(kept.levels) and bool(kept.settings.get("statistics"))


def keep_evaluation(run: Run, evaluation: Evaluation, as_trained: bool) -> None:
    """Scores add up. A look at other data, at other labels than the run's own, or at fewer, displaces nothing."""
    settings = evaluation.settings
    if run.folder is None or settings["fingerprint"] != run.fingerprint:
        return
    if not as_trained and (own := run.own_dataset()) and own.factors and _labels(own) != settings["labels"]:
        return
    if (earlier := _read(run)) and earlier.settings["labels"] == settings["labels"]:
        if all(earlier.settings[name] == settings[name] for name in _SAMPLING):
            evaluation = earlier.with_scores_of(evaluation)
        elif earlier.scores.keys() - evaluation.scores.keys() or {*earlier.factor_names} - {*evaluation.factor_names}:
            return
    elif earlier and not settings["labels"] and kept_evaluation(run):
        return
    try:
        write_scores(run.folder / SCORES_FILE, evaluation)
    except JobError as error:
        notes.info("The scores were not kept with the run. %s", error)


def _read(run: Run) -> Evaluation | None:
    try:
        kept = read_scores(run.folder / SCORES_FILE) if run.folder else None
    except DisvaeError:
        return None
    if kept is None or (kept.weights_id, kept.settings.get("fingerprint")) != (run.weights_id, run.fingerprint):
        return None
    return replace(kept, latent_names=tuple(latent.name for latent in run.latents))


def _labels(dataset: Dataset) -> str:
    return dataset.factors.fingerprint if dataset.factors else ""
