"""`disvae data`: list, export and fetch data sets."""

from pathlib import Path
from typing import Annotated, Any

import typer

from disvae_cli.cli.terminal import display
from disvae_cli.cli.terminal.flags import Force, with_options
from disvae_cli.config.data_options import DATA_OPTIONS

command = typer.Typer(help="List, export and download data sets.", no_args_is_help=True)


@command.command("list")
def list_names() -> None:
    """Show the built-in data sets, and the benchmarks that can be downloaded."""
    from disvae_cli.api.data import list_data

    known = list_data()
    built_in = display.table("Name", ">Images", "Shape", "Contents, and each factor's values", title="Built in")
    for entry in known.built_in:
        factors = ", ".join(f"{name}={size}" for name, size in entry.factors.items())
        built_in.add_row(entry.name, f"{entry.items:,}", "x".join(map(str, entry.shape)), f"{entry.summary}\n{factors}")
    benchmarks = display.table("Name", "Contents", "Fetched", title="With: disvae data fetch NAME")
    for benchmark in known.benchmarks:
        benchmarks.add_row(benchmark.name, benchmark.summary, "yes" if benchmark.path else "no")
    display.out.print(built_in, benchmarks)
    display.result("--data also takes a folder of images, an array file or a table.")


@command.command()
@with_options({name: option for name, option in DATA_OPTIONS.items() if name != "data"})
def export(
    data: Annotated[str, typer.Argument(metavar="NAME|PATH", help="Any images that --data takes.")],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="The HDF5 file to write.")],
    limit: Annotated[int | None, typer.Option(metavar="N", help="Take this many images at random.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The seed for --limit.")] = 0,
    force: Force = False,
    **options: Any,
) -> None:
    """Write images and their factors to one HDF5 file."""
    from disvae_cli.api.data import export_data

    with display.progress("Exporting") as update:
        count = export_data(data, out, limit, seed, force, update, **options)
    display.result(f"Wrote {count:,} images to {out}")


@command.command()
def fetch(
    name: Annotated[str, typer.Argument(help="A benchmark that `disvae data list` shows.")],
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="Take the same files from this web folder instead.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", metavar="", help="Download it again.")] = False,
) -> None:
    """Download a benchmark into the cache. No other command uses the network."""
    from disvae_cli.api.data import fetch_data

    with display.progress("Downloading (kB)") as update:
        path = fetch_data(name, mirror, force, update)
    display.result(str(path))
    display.say(f"Next: {display.command_line('train', '--data', name)}")
