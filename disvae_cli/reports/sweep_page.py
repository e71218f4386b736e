"""Gathers what a sweep's report shows."""

from typing import Any

from disvae_cli.config.errors import DisvaeError, notes
from disvae_cli.config.scores import UDR, VITAL, score_of
from disvae_cli.records.sweep import LEAST_FIT, SweepResult, SweepRun
from disvae_cli.reports import charts
from disvae_cli.reports.cards import Explorer, explore
from disvae_cli.reports.page import figure_uri, render
from disvae_cli.runs.job import Job
from disvae_cli.runs.scores.kept_scores import kept_evaluation

DISENTANGLEMENT = ("mig", "dci_disentanglement", "d_lsbd", UDR)  # in order of preference
MOST_TRADE_OFFS = 2
MOST_CHART_ROWS = 1000  # settings times scores: past this only the headline scores are drawn, to keep the page small


def sweep_page(sweep: SweepResult, hardware: dict[str, Any]) -> str:
    if not sweep.score_names:
        raise DisvaeError(f"No run in {sweep.folder} has been scored. Finish it with: disvae sweep --resume FOLDER")
    best, reason = _best(sweep)
    explorer: Explorer | None
    try:
        job = Job(sweep.path(best), {}, hardware)
        evaluation = kept_evaluation(job.run)
        explorer, stability = explore(job, evaluation), job.run.stability
    except DisvaeError as error:
        notes.warning(f"The report has no traversals. {error}")
        explorer = evaluation = stability = None
    settings = sweep.settings
    drawn = sweep.score_names if len(settings) * len(sweep.score_names) <= MOST_CHART_ROWS else sweep.headline
    compared = [name for name in (*DISENTANGLEMENT, *sweep.named) if name in sweep.score_names]
    compared = [name for name in compared if name not in VITAL][:MOST_TRADE_OFFS]
    return render(
        "sweep.html",
        sweep=sweep,
        folder=sweep.folder.resolve().name,
        best=best,
        reason=reason,
        least_fit=LEAST_FIT,
        explorer=explorer,
        evaluation=evaluation,
        stability=stability,
        spreads={name: figure_uri(charts.score_spread(settings, name)) for name in drawn},
        trade_offs={
            name: figure_uri(charts.trade_off(settings, name, [best.folder] if explorer else []))
            for name in compared
            if "reconstruction" in sweep.score_names
        },
    )


def _best(sweep: SweepResult) -> tuple[SweepRun, str]:
    """The run to show, and why. UDR needs two seeds of a setting, so a score with labels may have to stand in."""
    if sweep.chosen:
        return (
            sweep.chosen,
            "Of the runs that fit the data well, it agrees best with its other seeds (UDR), with no labels.",
        )
    for name in DISENTANGLEMENT[:-1]:
        if scored := [run for run in sweep.fitting if name in run.scores]:
            pick = max if score_of(name).better == "higher" else min
            reason = f"UDR chose no run, so this is the well-fitting one with the best {score_of(name).title}."
            return pick(scored, key=lambda run: run.scores[name]), reason
    return next(run for run in sweep.fitting if run.values), "Nothing ranks the runs, so this is merely the first."
