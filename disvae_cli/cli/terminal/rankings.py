"""The head of a list of neighbours or outliers."""

from pathlib import Path
from typing import TYPE_CHECKING

from disvae_cli.cli.terminal import display

if TYPE_CHECKING:
    from disvae_cli.api.search import Ranking


def show(ranking: "Ranking", output: Path | None) -> None:
    columns, shown = ranking.columns() | {"id": ranking.captions}, len(ranking.captions)
    table = display.table(*(name if isinstance(cells, list) else f">{name}" for name, cells in columns.items()))
    for cells in zip(*(column[:shown] for column in columns.values()), strict=True):
        table.add_row(*(display.plain(cell) if isinstance(cell, str) else f"{cell:.3g}" for cell in cells))
    display.out.print(table)
    if ranking.summary:
        display.result(ranking.summary)
    if output:
        display.result(f"Wrote {output}")
    elif len(ranking.ids) > shown:
        display.say(f"These are the first {shown} of {len(ranking.ids):,}. For all, add: -o FILE.csv", "dim")
