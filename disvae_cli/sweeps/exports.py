"""A sweep's tables as CSV, Markdown and LaTeX. In each, users' text is only ever text."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from typing import Any

from disvae_cli.config.scores import score_of
from disvae_cli.files.atomic import replacing
from disvae_cli.records.sweep import STATISTICS, SweepResult
from disvae_cli.store.images import write_figure
from disvae_cli.store.tables import text_cells

FIGURES = [f"{name}.{kind}" for name in ("violins", "correlations") for kind in ("pdf", "svg")]
FEWEST_DRAWN = 3
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "²": r"\textsuperscript{2}",
    **{symbol: "\\" + symbol for symbol in "&%$#_{}"},
}


def write_exports(result: SweepResult) -> None:
    _write_figures(result)
    for name, render in EXPORTS.items():
        with replacing(result.folder / name) as scratch:
            scratch.write_bytes(_bytes(render(result)))


def _write_figures(result: SweepResult) -> None:
    """They take a few seconds, so they are drawn only if the runs have changed."""
    paths, table = [result.folder / name for name in FIGURES], result.folder / "runs.csv"
    if sum(run.status == "finished" for run in result.runs) < FEWEST_DRAWN:
        for path in paths:
            path.unlink(missing_ok=True)
    elif not all(path.is_file() for path in (*paths, table)) or table.read_bytes() != _bytes(_runs_csv(result)):
        from disvae_cli.figures.sweep_plots import correlations, violins

        figures = {"violins": violins(result), "correlations": correlations(result)}
        for path in paths:
            write_figure(path, figures[path.stem])


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _runs_csv(result: SweepResult) -> str:
    options, scores = _option_names(result), result.score_names
    facts = ("recipe", "seed", "folder", "status", "error")
    # Scores have a prefix because one of them, like an option, is called beta.
    head = ["setting", *options, *facts, "chosen", *(f"score_{name}" for name in scores)]
    chosen = {run.folder for run in result.choices.values()}
    rows = (
        [
            run.setting,
            *map(run.options.get, options),
            *(getattr(run, name) for name in facts),
            int(run.folder in chosen),
            *map(run.values.get, scores),
        ]
        for run in result.runs
    )
    return _csv([head, *rows])


def _summary_csv(result: SweepResult) -> str:
    options = _option_names(result)
    columns = [(name, part) for name in result.score_names for part in STATISTICS[result.summary]]
    head = ["setting", *options, "recipe", "runs", *(f"{name}_{part}" for name, part in columns)]
    rows = (
        [
            setting.label,
            *map(setting.options.get, options),
            setting.recipe,
            setting.finished,
            *(getattr(setting.scores.get(name), part, None) for name, part in columns),
        ]
        for setting in result.settings
    )
    return _csv([head, *rows])


def _markdown(result: SweepResult) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)

    head, *rows = _cells(result, escape)
    lines = ["| " + " | ".join(row) + " |" for row in (head, [":--"] + ["--:"] * (len(head) - 1), *rows)]
    return "\n".join([escape(_caption(result)), "", *lines, ""])


def _latex(result: SweepResult) -> str:
    def escape(text: str) -> str:
        return text.translate(str.maketrans(_LATEX))

    cells = _cells(result, escape)
    head, *rows = (" & ".join(row) + r" \\" for row in cells)
    lines = [r"% Needs \usepackage{booktabs}", r"\begin{table}", r"\centering"]
    lines += [rf"\caption{{{escape(_caption(result))}}}", rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}"]
    return "\n".join(
        [*lines, r"\toprule", head, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    )


def _caption(result: SweepResult) -> str:
    return " ".join(f"{result.caption}: {result.title}.".split())


def _cells(result: SweepResult, escape: Callable[[str], str]) -> list[list[str]]:
    names = result.headline
    rows = [["Setting", "Runs", *(score_of(name).title for name in names)]]
    for setting in result.settings:
        texts = [setting.scores[name].text(name, result.summary) if name in setting.scores else "-" for name in names]
        rows.append([setting.caption, str(setting.finished), *texts])
    return [[escape(" ".join(cell.split())) for cell in row] for row in rows]


def _option_names(result: SweepResult) -> list[str]:
    return list(dict.fromkeys(name for run in result.runs for name in run.options if name != "recipe"))


def _csv(rows: Iterable[list[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(
        [text_cells([cell])[0] if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue()


EXPORTS = {"runs.csv": _runs_csv, "summary.csv": _summary_csv, "summary.md": _markdown, "summary.tex": _latex}
