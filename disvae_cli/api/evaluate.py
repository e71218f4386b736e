"""Score a run, a latents file or an array of codes."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from disvae_cli.api.kept_scores import keep_evaluation, with_label_source
from disvae_cli.api.outputs import HDF5_SUFFIXES, Inputs
from disvae_cli.api.run import Run
from disvae_cli.config.errors import DisvaeError, notes
from disvae_cli.config.metrics import EVALUATE_OPTIONS, choose_scores
from disvae_cli.config.option import parse_all
from disvae_cli.records.scores import Evaluation
from disvae_cli.store.figures import FIGURE_SUFFIXES, write_figure
from disvae_cli.store.scores import write_scores


def evaluate(
    source: Any = None,
    *,
    factors: Any = None,
    metrics: str | Sequence[str] | None = None,
    exclude_factors: str | Sequence[str] | None = None,
    seed: int = 0,
    repeats: int = 1,
    shuffle: bool = True,
    likelihood_samples: int | None = None,
    output: str | Path | None = None,
    heat_map: str | Path | None = None,
    force: bool = False,
    device: str = "auto",
    precision: str = "auto",
    progress: Callable[[int, int], None] | None = None,
    **data_options: Any,
) -> Evaluation:
    """Score `source`: a run (by default the newest), a latents file, or an N x D array of codes.

    `factors` is the path of a table of labels, an N x K array, or a mapping from names to columns.
    A run that is scored on its own data keeps the result in its folder, as scores.h5.
    """
    from disvae_cli.api.code_source import locate, open_source
    from disvae_cli.api.scoring import Request, Scoring

    given = {"metrics": metrics, "exclude_factors": exclude_factors, "seed": seed, "repeats": repeats}
    options = {name: entry.default for name, entry in EVALUATE_OPTIONS.items()}
    options |= parse_all(EVALUATE_OPTIONS, given | {"likelihood_samples": likelihood_samples})
    words = options.pop("metrics")
    all_cyclic = any(choose_scores([word]) == ("d_lsbd",) for word in words)
    request = Request(choose_scores(words), shuffle=shuffle, all_cyclic=all_cyclic, **options)

    place = locate(source)
    named = data_options | ({"factors": factors} if isinstance(factors, str | Path) else {})
    inputs = Inputs(place, named)
    for path, suffixes in (output, HDF5_SUFFIXES), (heat_map, FIGURE_SUFFIXES):
        if path is not None:
            inputs.file(path, force, suffixes)

    codes = open_source(place, factors, device, precision, progress, **data_options)
    if codes.factors is None and (heat_map is not None or request.exclude_factors):
        name = "--heat-map" if heat_map is not None else "--exclude-factors"
        raise DisvaeError(f"{name} needs labels, and there are none. Pass --factors labels.csv.")
    evaluation = Scoring(codes, request, progress).evaluate()
    evaluation = with_label_source(evaluation, named, from_memory=factors is not None and "factors" not in named)
    if isinstance(place, Run):
        keep_evaluation(place, evaluation, as_trained=factors is None and not data_options)
    if output is not None:
        write_scores(Path(output), evaluation)
    if heat_map is not None:
        _save_heat_map(Path(heat_map), evaluation)
    return evaluation


def _save_heat_map(path: Path, evaluation: Evaluation) -> None:
    if evaluation.information is None:
        notes.warning("%s was not written: no factor could be scored.", path)
        return
    from disvae_cli.figures.heat_map import heat_map

    write_figure(path, heat_map(evaluation))
