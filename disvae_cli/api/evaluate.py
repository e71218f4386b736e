"""Score a run, a latents file or an array of codes."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from disvae_cli.config.errors import DisvaeError, Progress, notes
from disvae_cli.config.option import parse_all
from disvae_cli.config.scores import choose_scores, evaluate_options
from disvae_cli.config.studies import is_rule
from disvae_cli.records.scores import Evaluation
from disvae_cli.runs.outputs import HDF5_SUFFIXES, Inputs
from disvae_cli.runs.run import Run
from disvae_cli.runs.scores.kept_scores import keep_evaluation, with_label_source
from disvae_cli.store.images import FIGURE_SUFFIXES, write_figure
from disvae_cli.store.scores import write_scores

if TYPE_CHECKING:
    from disvae_cli.data.dataset import Dataset


def evaluate(
    source: Any = None,
    *,
    factors: Any = None,
    shuffle: bool = True,
    levels: bool = False,
    statistics: bool | None = None,
    output: str | Path | None = None,
    heat_map: str | Path | None = None,
    force: bool = False,
    device: str = "auto",
    precision: str = "auto",
    progress: Progress = None,
    loaded: Dataset | None = None,
    **data_options: Any,
) -> Evaluation:
    """Score `source`: a run (by default the newest), a latents file, N x D codes, or a function from items to codes.

    The other keywords are the options of `disvae evaluate`.
    `factors` is the path of a table of labels, an N x K array, or a mapping from names to columns.
    With `levels`, the result also has what noise and a perfect code score on the same labels.
    `statistics` is whether to give the labels' plain statistics and the latents' shares of the variance.
    By default they are given unless `metrics` names any single score.
    `loaded` is what `run.dataset` gave for the same options, which is then not read again.
    A run that is scored on its own data keeps the result in its folder, as scores.h5.
    """
    from disvae_cli.runs.scores.code_source import locate, open_source
    from disvae_cli.runs.scores.scoring import Request, Scoring

    known = evaluate_options()
    options = parse_all(known, {name: data_options.pop(name, None) for name in known})
    words, excluded, seed, repeats = (
        options.pop(name, known[name].default) for name in ("metrics", "exclude_factors", "seed", "repeats")
    )
    if statistics is None:
        statistics = all(word.lower() in ("default", "all") for word in words)
    all_cyclic = any(choose_scores([word]) == ("d_lsbd",) for word in words)
    place, scores = locate(source), choose_scores(words)
    if "region" in options or (not words and isinstance(place, Run) and is_rule(place.config.withhold)):
        scores = choose_scores([*scores, "withheld"])
    request = Request(scores, excluded, seed, repeats, shuffle, options, all_cyclic, levels, statistics)
    named = data_options | ({"factors": factors} if isinstance(factors, str | Path) else {})
    inputs = Inputs(place, named)
    for path, suffixes in (output, HDF5_SUFFIXES), (heat_map, FIGURE_SUFFIXES):
        if path is not None:
            inputs.file(path, force, suffixes)

    codes = open_source(place, factors, device, precision, progress, loaded, **data_options)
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
