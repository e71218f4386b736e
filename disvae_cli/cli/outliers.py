"""`disvae outliers`."""

from typing import Any

from disvae_cli.cli.neighbours import RankingOutput, show_ranking
from disvae_cli.cli.terminal import display
from disvae_cli.cli.terminal.flags import Force, RunArgument, with_options
from disvae_cli.config.data_options import RUN_DATA_OPTIONS
from disvae_cli.config.inspecting import OUTLIER_OPTIONS
from disvae_cli.config.training import DEVICE_OPTIONS


@with_options({**OUTLIER_OPTIONS, **RUN_DATA_OPTIONS, **DEVICE_OPTIONS}, show_defaults=False)
def command(
    run: RunArgument = None,
    output: RankingOutput = None,
    force: Force = False,
    **options: Any,
) -> None:
    """Rank the items that the model explains worst."""
    from disvae_cli.api.search import outliers

    with display.progress("Ranking") as progress:
        ranking = outliers(run, output=output, force=force, progress=progress, **options)
    show_ranking(ranking, output)
