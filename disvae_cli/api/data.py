"""List, export and download data sets."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from disvae_cli.config.data_options import DATA_OPTIONS, DataOptions
from disvae_cli.config.errors import DisvaeError, Progress, suggestion
from disvae_cli.config.option import parse_all
from disvae_cli.data.benchmarks.downloads import DOWNLOADS, download, downloaded
from disvae_cli.data.drawn.built_in import BUILT_IN
from disvae_cli.data.load import is_built_in, load_dataset
from disvae_cli.records.forms.pictures import PictureForm
from disvae_cli.runs.outputs import Inputs


@dataclass(frozen=True)
class BuiltInData:
    name: str
    summary: str
    items: int
    shape: tuple[int, ...]
    factors: dict[str, int]  # each factor's number of values


@dataclass(frozen=True)
class Benchmark:
    name: str
    summary: str
    path: Path | None  # where it is, once downloaded


@dataclass(frozen=True)
class DataList:
    built_in: list[BuiltInData]
    benchmarks: list[Benchmark]


def list_data() -> DataList:
    """The names that `data` can be."""
    built_in = []
    for name, drawn in BUILT_IN.items():
        sizes = {factor.name: size for factor, size in zip(drawn.columns, drawn.grid, strict=True)}
        built_in.append(BuiltInData(name, drawn.summary, len(drawn), drawn.shape, sizes))
    return DataList(built_in, [Benchmark(name, entry.summary, downloaded(name)) for name, entry in DOWNLOADS.items()])


def export_data(
    data: str | Path,
    out: str | Path,
    limit: int | None = None,
    seed: int = 0,
    force: bool = False,
    progress: Progress = None,
    **options: Any,
) -> int:
    """Write images and their factors to an HDF5 file, and return how many.

    A `limit` below the size of the data takes that many items at random, in random order.
    """
    from disvae_cli.store.decoded import write_export

    out = Path(out)
    chosen = DataOptions(**parse_all(DATA_OPTIONS, {**options, "data": data}))
    if (limit is not None and limit < 1) or seed < 0:
        raise DisvaeError("--limit must be at least 1, and --seed at least 0.")
    if out.suffix.lower() not in (".h5", ".hdf5"):
        raise DisvaeError(f"An export is an HDF5 file, so {out} must end in .h5 or .hdf5.")
    Inputs(vars(chosen)).file(out, force)
    dataset = load_dataset(chosen, progress=progress)
    if not isinstance(dataset.preprocessing, PictureForm):
        raise DisvaeError(f"{data} is a table, and only images are exported. --data reads it as it is.")
    if limit is None or limit >= len(dataset):
        rows = np.arange(len(dataset))
    else:
        rows = np.random.default_rng(seed).choice(len(dataset), limit, replace=False)
    write_export(out, dataset, rows, progress)
    return len(rows)


def fetch_data(name: str, mirror: str | None = None, force: bool = False, progress: Progress = None) -> Path:
    """Download a benchmark into the cache, after which `data=name` reads it. Progress counts kB of each file."""
    if is_built_in(name):
        raise DisvaeError(f"{name} is built in, and needs no download. Use it with --data {name}")
    if name.lower() == "celeba":
        raise DisvaeError(
            "CelebA has no stable address. Get img_align_celeba.zip and list_attr_celeba.txt from its authors' page, "
            "unpack the zip beside the list, and give that folder to --data."
        )
    if name not in DOWNLOADS:
        raise DisvaeError(f"There is no download called '{name}'. {suggestion(name, DOWNLOADS)}")
    return download(name, mirror, force, progress)
