"""An evaluation in the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from disvae_cli.cli.terminal.display import out, plain, result, table
from disvae_cli.config.catalog import Score
from disvae_cli.config.scores import GENERALISATION, GROUPS, MEANINGS, level_text, score_of, score_text

if TYPE_CHECKING:
    from disvae_cli.records.label_statistics import TextTable
    from disvae_cli.records.scores import Evaluation

_PER_FACTOR = {
    "mig": "MIG",
    "sap": "SAP",
    "dci_completeness": "DCI compl.",
    "dci_informativeness": "DCI inform.",
    "factor": "Factor",
    "neighbours": "Neighb.",
}
_NAME_WIDTH, _CELL_WIDTH = 18, 5
_LEADING = ("mig", "dci_completeness", "dci_disentanglement", "factor", "dci_informativeness", "neighbours", "d_lsbd")
_LEADING_WITHOUT_LABELS = ("explained", "explained_pca", "reconstruction", "kl", "gaussian_tc", "active_latents")
_BESIDE_LABELS = ("mig", "dci_disentanglement", "neighbours")
_MOST_SHARES = 12
_ASKED_FOR = (GENERALISATION, Score.group)
# Backgrounds from the 256-colour palette, dark to bright, each with a text colour that shows on it.
_HEAT = [
    f"{'white' if k < 5 else 'black'} on color({c})" for k, c in enumerate((17, 18, 19, 25, 31, 37, 43, 79, 155, 226))
]


def show_evaluation(evaluation: Evaluation, verdict: Sequence[str], in_full: bool) -> None:
    """Unless in full, it fits one screen."""
    result(evaluation.title, "bold")
    for line in verdict:
        result(line)
    if evaluation.labels_lead:
        _show_labels(evaluation)
    names = list(evaluation.scores) if in_full else _leading_scores(evaluation)
    if names:
        _show_scores(evaluation, names, in_full)
    if in_full:
        _show_details(evaluation)
    elif evaluation.labels_lead:
        _show_best_latents(evaluation)
        names += _show_in_a_line(evaluation)
    elif evaluation.information is not None:
        _show_heat_map(evaluation)
        _show_best_latents(evaluation)
    _show_shares(evaluation, in_full)
    footer = _rows_used(evaluation)
    if not in_full:
        footer += f". --details has {len(evaluation.scores) - len(names)} more scores."
    result(footer, "dim")


def _leading_scores(evaluation: Evaluation) -> list[str]:
    leading: Sequence[str] = _LEADING if evaluation.factor_names else _LEADING_WITHOUT_LABELS
    if evaluation.labels_lead:
        leading = ("d_lsbd",)
    return [name for name in evaluation.scores if name in leading or score_of(name).group in _ASKED_FOR]


def _show_details(evaluation: Evaluation) -> None:
    if evaluation.information is not None:
        _show_factors(evaluation)
        _show_heat_map(evaluation)
    elif "kl" in evaluation.per_latent:
        _show_latents(evaluation)
    if evaluation.labels and not evaluation.labels_lead:
        _show_labels(evaluation)
    _show_skipped(evaluation)


def _compact_table(*headers: str) -> Table:
    made = table(*headers)
    made.show_edge = False
    made.collapse_padding = True
    return made


def _show_labels(evaluation: Evaluation) -> None:
    result("Each label's best latent, and the whole code, cross-validated", "bold")
    for text in evaluation.label_tables():
        out.print(_filled(text))
        out.line()


def _filled(text: TextTable) -> Table:
    """Only the labels' and the classes' names may wrap."""
    made = _compact_table(*text.headers)
    for column in made.columns:
        column.no_wrap = column.header not in ("Label", "Direction")
    for row in text.rows:
        made.add_row(*map(plain, row))
    return made


def _show_best_latents(evaluation: Evaluation) -> None:
    best, most_informative = evaluation.best_latents(), evaluation.most_informative()
    result("Best latents: " + ", ".join(f"{name} {evaluation.name_of(latent)}" for name, latent in best.items()))
    bent = [name for name, latent in best.items() if latent is None and most_informative.get(name) is not None]
    if bent:
        result(f"The heat map of --details suggests a weak or bent relation for {', '.join(bent)}.")


def _show_in_a_line(evaluation: Evaluation) -> list[str]:
    """The main scores of the papers. Returns their names."""
    scores = {name: evaluation.scores[name] for name in _BESIDE_LABELS if name in evaluation.scores}
    if scores:
        result(", ".join(f"{score_of(name).title} {score_text(name, value)}" for name, value in scores.items()))
    return list(scores)


def _show_shares(evaluation: Evaluation, in_full: bool) -> None:
    shares = [f"{name} {share:z.1%}" for name, share in evaluation.variance_shares().items()]
    if not in_full and len(shares) > _MOST_SHARES:
        shares[_MOST_SHARES:] = ["..."]
    if shares:
        result(f"Shares of the explained variance: {', '.join(shares)}")


def _rows_used(evaluation: Evaluation) -> str:
    settings = evaluation.settings
    if not evaluation.factor_names:
        rows = f"{settings['label_free_rows']:,}"
    elif settings["test_rows"]:
        rows = f"{settings['train_rows']:,} training and {settings['test_rows']:,} test"
    else:
        rows = f"{settings['train_rows']:,} training"
    seed, repeats = settings["seed"], settings["repeats"]
    seeds = f"seed {seed}" if repeats == 1 else f"mean over seeds {seed} to {seed + repeats - 1}"
    text = f"{rows} rows of {settings['items']:,}, {seeds}"
    if settings["held_out"]:
        text += f"; the fit is of {settings['fit_rows']:,} held-out items"
    elif settings.get("fit_is_of_training"):
        text += "; the fit is of training items"
    return text


def _show_scores(evaluation: Evaluation, shown: list[str], in_groups: bool) -> None:
    headers = ["Score", ">Value"]
    if evaluation.spreads:
        headers.append(">Std. dev.")
    if evaluation.levels:
        headers += [">Noise", ">Perfect"]
    scores = _compact_table(*headers, "Meaning")
    scores.columns[0].no_wrap = True
    indent = " " if in_groups else ""
    for group in GROUPS:
        names = [name for name in shown if score_of(name).group == group]
        if names and in_groups:
            scores.add_row(group, style="bold")
        for name in names:
            scores.add_row(indent + score_of(name).title, *_score_cells(evaluation, name))
    out.line()
    out.print(scores)
    out.line()


def _score_cells(evaluation: Evaluation, name: str) -> list[Text]:
    numbers = [score_text(name, part[name]) for part in (evaluation.scores, evaluation.spreads) if part]
    levels = ["", ""] if evaluation.levels else []
    if name in evaluation.levels:
        levels = [level_text(level) for level in evaluation.levels[name]]
    meaning = MEANINGS.get(name, "")
    if score_of(name).better == "lower":
        meaning += "; lower is better"
    return [*map(Text, numbers), *(Text(text, "dim") for text in (*levels, meaning))]


def _show_factors(evaluation: Evaluation) -> None:
    shown = [name for name in _PER_FACTOR if name in evaluation.per_factor]
    factors = table("Factor", ">Most in", *(f">{_PER_FACTOR[name]}" for name in shown))
    for k, (name, latent) in enumerate(evaluation.most_informative().items()):
        factors.add_row(
            plain(name),
            evaluation.name_of(latent),
            *(f"{evaluation.per_factor[key][k]:z.3f}" for key in shown),
        )
    out.print(factors)


def _show_heat_map(evaluation: Evaluation) -> None:
    assert evaluation.information is not None
    names = [plain(name).replace("\n", " ").replace("\t", " ") for name in evaluation.factor_names]
    width = min(_NAME_WIDTH, max(8, *map(cell_len, names)))
    latents = evaluation.leading_latents(max(1, (out.width - width - 9) // _CELL_WIDTH))
    total = evaluation.information.shape[1]
    subset = f" (the top {len(latents)} of {total})" if len(latents) < total else ""
    result(f"Per cent of each factor's entropy in each latent{subset}", "bold")

    def line(name: str, cells: list[Text]) -> None:
        label = Text(name)
        label.truncate(width, overflow="crop", pad=True)
        out.print(Text.assemble(" ", label, " ", *cells), soft_wrap=True)

    headers = [plain(evaluation.name_of(latent))[: _CELL_WIDTH - 1] for latent in latents]
    line("", [*map(_cell, headers), Text(" chance", "dim")])
    for name, shares, chance in zip(names, evaluation.information[:, latents], evaluation.chance, strict=True):
        cells = [_heat_cell(share, chance) for share in shares]
        line(name, [*cells, Text(f"{100 * chance:7.0f}", "dim")])
    if "kl" in evaluation.per_latent:
        line("KL, nats", [_cell(f"{kl:z.1f}", "dim") for kl in evaluation.per_latent["kl"][latents]])


def _cell(text: str, style: str = "") -> Text:
    return Text(f"{text} ".rjust(_CELL_WIDTH), style)


def _heat_cell(share: float, chance: float) -> Text:
    heat = min(int(share * len(_HEAT)), len(_HEAT) - 1) if share > chance else 0
    return _cell(f"{100 * share:.0f}" if share >= 0.005 else ".", _HEAT[heat])


def _show_latents(evaluation: Evaluation) -> None:
    latents, kl = table("Latent", ">KL, nats", ">Variance of the code"), evaluation.per_latent["kl"]
    for latent in (-kl).argsort():
        variance = f"{evaluation.per_latent['variance'][latent]:.3f}"
        latents.add_row(
            plain(evaluation.name_of(latent)),
            f"{kl[latent]:z.2f}",
            variance,
            style=None if evaluation.active[latent] else "dim",
        )
    out.print(latents)


def _show_skipped(evaluation: Evaluation) -> None:
    if not evaluation.skipped:
        return
    by_reason: dict[str, list[str]] = {}
    for name, reason in evaluation.skipped.items():
        by_reason.setdefault(reason, []).append(name)
    skipped = table("Skipped", "Why")
    for reason, names in by_reason.items():
        skipped.add_row(", ".join(names), plain(reason))
    out.print(skipped)
