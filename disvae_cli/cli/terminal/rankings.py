"""The head of a list of neighbours or outliers."""

from pathlib import Path
from typing import TYPE_CHECKING

from disvae_cli.cli.terminal import display

if TYPE_CHECKING:
    from disvae_cli.api.search import Ranking


def show(ranking: "Ranking", output: Path | None) -> None:
    *texts, score = columns = ranking.columns() | {"id": ranking.captions}
    shown = len(ranking.captions)
    table = display.table(*texts, f">{score}")
    for *names, value in zip(*(column[:shown] for column in columns.values()), strict=True):
        table.add_row(*map(display.plain, names), f"{value:.3g}")
    display.out.print(table)
    if output:
        display.result(f"Wrote {output}")
    elif len(ranking.ids) > shown:
        display.say(f"These are the first {shown} of {len(ranking.ids):,}. For all, add: -o FILE.csv", "dim")
