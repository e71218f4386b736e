"""An evaluation in the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.text import Text

from disvae_cli.cli.terminal.display import out, plain, result, table
from disvae_cli.config.catalog import Score
from disvae_cli.config.scores import GENERALISATION, GROUPS, MEANINGS, level_text, score_of, score_text

if TYPE_CHECKING:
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
_ASKED_FOR = (GENERALISATION, Score.group)
# Backgrounds from the 256-colour palette, dark to bright, each with a text colour that shows on it.
_HEAT = [
    f"{'white' if k < 5 else 'black'} on color({c})" for k, c in enumerate((17, 18, 19, 25, 31, 37, 43, 79, 155, 226))
]


def show_evaluation(evaluation: "Evaluation", verdict: Sequence[str], in_full: bool) -> None:
    """Unless in full, it fits one screen."""
    result(evaluation.title, "bold")
    for line in verdict:
        result(line)
    leading = _LEADING if evaluation.factor_names else _LEADING_WITHOUT_LABELS
    names = [name for name in evaluation.scores if in_full or name in leading or score_of(name).group in _ASKED_FOR]
    if names:
        _show_scores(evaluation, names, in_full)
    if evaluation.information is not None:
        if in_full:
            _show_factors(evaluation)
        _show_heat_map(evaluation)
        if not in_full:
            best = (f"{name} {evaluation.name_of(latent)}" for name, latent in evaluation.best_latents().items())
            result(f"Best latents: {', '.join(best)}")
    elif "kl" in evaluation.per_latent and in_full:
        _show_latents(evaluation)
    if in_full:
        _show_skipped(evaluation)
    more = len(evaluation.scores) - len(names)
    result(_rows_used(evaluation) + f". --details has {more} more scores." * (not in_full), "dim")


def _rows_used(evaluation: "Evaluation") -> str:
    settings = evaluation.settings
    rows = f"{settings['label_free_rows']:,} rows"
    if evaluation.factor_names:
        rows = (
            f"{settings['train_rows']:,} training"
            + f" and {settings['test_rows']:,} test" * bool(settings["test_rows"])
            + " rows"
        )
    seed, repeats = settings["seed"], settings["repeats"]
    seeds = f"seed {seed}" if repeats == 1 else f"mean over seeds {seed} to {seed + repeats - 1}"
    held = f"; the fit is of {settings['fit_rows']:,} held-out items" if settings["held_out"] else ""
    if settings.get("fit_is_of_training"):
        held = "; the fit is of training items"
    return f"{rows} of {settings['items']:,}, {seeds}{held}"


def _show_scores(evaluation: "Evaluation", shown: list[str], in_groups: bool) -> None:
    levels = [">Noise", ">Perfect"] * bool(evaluation.levels)
    scores = table("Score", ">Value", *[">Std. dev."] * bool(evaluation.spreads), *levels, "Meaning")
    scores.show_edge, scores.collapse_padding, scores.columns[0].no_wrap = False, True, True
    for group in GROUPS:
        names = [name for name in shown if score_of(name).group == group]
        if names and in_groups:
            scores.add_row(group, style="bold")
        for name in names:
            numbers = [score_text(name, part[name]) for part in (evaluation.scores, evaluation.spreads) if part]
            ends = list(map(level_text, evaluation.levels[name])) if name in evaluation.levels else [""] * len(levels)
            meaning = MEANINGS.get(name, "") + "; lower is better" * (score_of(name).better == "lower")
            scores.add_row(
                " " * in_groups + score_of(name).title, *numbers, *(Text(text, "dim") for text in (*ends, meaning))
            )
    out.line()
    out.print(scores)
    out.line()


def _show_factors(evaluation: "Evaluation") -> None:
    shown = [name for name in _PER_FACTOR if name in evaluation.per_factor]
    factors = table("Factor", ">Best latent", *(f">{_PER_FACTOR[name]}" for name in shown))
    for k, (name, latent) in enumerate(evaluation.best_latents().items()):
        factors.add_row(
            plain(name),
            evaluation.name_of(latent),
            *(f"{evaluation.per_factor[key][k]:z.3f}" for key in shown),
        )
    out.print(factors)


def _show_heat_map(evaluation: "Evaluation") -> None:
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

    line(
        "",
        [
            *(
                Text(f"{plain(evaluation.name_of(latent))[: _CELL_WIDTH - 1]} ".rjust(_CELL_WIDTH))
                for latent in latents
            ),
            Text(" chance", "dim"),
        ],
    )
    for name, shares, chance in zip(names, evaluation.information[:, latents], evaluation.chance, strict=True):
        line(name, [*(_cell(share, share > chance) for share in shares), Text(f"{100 * chance:7.0f}", "dim")])
    if "kl" in evaluation.per_latent:
        line("KL, nats", [Text(f"{kl:z.1f} ".rjust(_CELL_WIDTH), "dim") for kl in evaluation.per_latent["kl"][latents]])


def _cell(share: float, beats_chance: bool) -> Text:
    text = f"{100 * share:.0f} " if share >= 0.005 else ". "
    return Text(text.rjust(_CELL_WIDTH), _HEAT[min(int(share * len(_HEAT)), len(_HEAT) - 1) * int(beats_chance)])


def _show_latents(evaluation: "Evaluation") -> None:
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


def _show_skipped(evaluation: "Evaluation") -> None:
    if not evaluation.skipped:
        return
    by_reason: dict[str, list[str]] = {}
    for name, reason in evaluation.skipped.items():
        by_reason.setdefault(reason, []).append(name)
    skipped = table("Skipped", "Why")
    for reason, names in by_reason.items():
        skipped.add_row(", ".join(names), plain(reason))
    out.print(skipped)
