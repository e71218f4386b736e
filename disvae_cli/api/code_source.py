"""Where the codes to be scored come from: a run, a latents file or an array."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from disvae_cli.api.run import Run, is_run, open_run
from disvae_cli.config.data_options import RUN_DATA_OPTIONS, DataOptions
from disvae_cli.config.errors import DisvaeError
from disvae_cli.config.option import flag, parse_all
from disvae_cli.data.latents import checked_codes, factors_from_array, read_latents
from disvae_cli.files.names import as_text
from disvae_cli.records.codes import Encoded
from disvae_cli.records.factors import Factors

if TYPE_CHECKING:
    from disvae_cli.api.coder import Coder
    from disvae_cli.data.dataset import Dataset

Progress = Callable[[int, int], None]
_FILE_OPTIONS = ("factors", "key", "id_column", "factor_columns", "ignore_columns")


@dataclass(frozen=True)
class Model:
    run: Run
    coder: "Coder"
    dataset: "Dataset"


@dataclass(frozen=True)
class CodeSource:
    title: str
    origin: str  # the data's name or path
    count: int
    factors: Factors | None
    codes: Encoded | Model

    @property
    def model(self) -> Model | None:
        return self.codes if isinstance(self.codes, Model) else None

    def encode(self, rows: np.ndarray, progress: Progress) -> Encoded:
        if isinstance(self.codes, Encoded):
            return self.codes.take(rows)
        encoded = self.codes.coder.encode(self.codes.dataset.items, rows, progress)
        return _checked(encoded, self.codes.run.name)


def _checked(encoded: Encoded, where: str) -> Encoded:
    return checked_codes(encoded.mean, where, encoded.logvar, [latent.kind for latent in encoded.latents])


def locate(source: Any) -> Run | Path | Encoded:
    """Tell what kind of thing a source is, without reading much of it."""
    if isinstance(source, Run):
        return source
    if isinstance(source, Encoded):
        return _checked(source, "The codes")
    if source is None:
        return open_run(None)
    if not isinstance(source, str | Path):
        return checked_codes(source, "The codes")
    path = Path(source)
    if not path.exists():
        raise DisvaeError(f"{path} does not exist. Give a run folder, a checkpoint or a latents file.")
    return open_run(path) if path.is_dir() or is_run(path) else path


def open_source(
    place: Run | Path | Encoded, factors: Any, device: str, precision: str, progress: Progress | None, **options: Any
) -> CodeSource:
    if isinstance(factors, str | Path):
        options, factors = options | {"factors": factors}, None
    if isinstance(place, Run):
        source = _from_run(place, device, precision, progress, options)
    else:
        source = _from_codes(place, parse_all(RUN_DATA_OPTIONS, options | {"allow_foreign": None}))
    if factors is None:
        return source
    given = factors_from_array(factors)
    if len(given.values) != source.count:
        raise DisvaeError(f"There are {source.count:,} codes but {len(given.values):,} rows of factors.")
    return replace(source, factors=given)


def _from_run(run: Run, device: str, precision: str, progress: Progress | None, options: dict[str, Any]) -> CodeSource:
    dataset = run.dataset(progress, **options)
    from disvae_cli.api.coder import Coder

    model = Model(run, Coder(run, device, precision), dataset)
    return CodeSource(f"{run.name}: {run.title}", dataset.source, len(dataset), dataset.factors, model)


def _from_codes(place: Path | Encoded, options: dict[str, Any]) -> CodeSource:
    allowed = _FILE_OPTIONS if isinstance(place, Path) else ()
    for name, value in options.items():
        if value and name not in allowed:
            raise DisvaeError(
                f"{flag(name)} does not apply to a latents file, which is scored as it is."
                if allowed
                else f"An array of codes takes its factors as an array or a mapping of columns, and no {name} file."
            )
    if isinstance(place, Encoded):
        return CodeSource("codes", "array", len(place.mean), None, place)
    latents = read_latents(place, DataOptions(**options))
    return CodeSource(
        as_text(place.name), str(place.absolute()), len(latents.encoded.mean), latents.factors, latents.encoded
    )
