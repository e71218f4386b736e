"""Where the codes to be scored come from: a run, a latents file, an array, or any function of items."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from disvae_cli.config.data_options import DATA_OPTIONS, RUN_DATA_OPTIONS, DataOptions
from disvae_cli.config.errors import DisvaeError, Progress
from disvae_cli.config.option import flag, parse_all
from disvae_cli.data.load import load_dataset
from disvae_cli.data.strays import far_rows
from disvae_cli.files.names import as_text
from disvae_cli.records.codes import Encoded, Latents
from disvae_cli.records.factors import Factors
from disvae_cli.runs.run import Run, is_run, open_run, take_array
from disvae_cli.runs.seen import Seen, seen_by
from disvae_cli.store.latents_input import checked_codes, factors_from_array, read_latents

if TYPE_CHECKING:
    from disvae_cli.data.dataset import Dataset
    from disvae_cli.runs.inference import Inference

Place = Run | Path | Latents | Callable[[Any], Any]
FUNCTION_BATCH = 256
_FILE_OPTIONS = ("factors", "key", "id_column", "factor_columns", "ignore_columns")


@dataclass(frozen=True)
class RunOnData:
    run: Run
    inference: Inference
    dataset: Dataset

    @cached_property
    def seen(self) -> Seen | None:
        return seen_by(self.run, self.dataset)

    def without_strays(self, rows: np.ndarray) -> np.ndarray:
        """One junk row can hold most of the variance, and a share of that says nothing of the others."""
        if not self.inference.model.likelihood.is_standardised or not len(rows):
            return rows
        features = partial(self.inference.features, self.dataset.items)
        return rows[~np.isin(rows, far_rows(features, rows, self.inference.model.likelihood.shape[0]).strays)]


@dataclass(frozen=True)
class CodeSource:
    title: str
    origin: str  # the data's name or path
    count: int
    factors: Factors | None
    codes: Encoded | RunOnData | Callable[[np.ndarray], Encoded]  # the function is given rows
    label_seen: np.ndarray | None = None  # for each item, whether the model was guided by its labels

    @property
    def model(self) -> RunOnData | None:
        return self.codes if isinstance(self.codes, RunOnData) else None

    def encode(self, rows: np.ndarray, progress: Progress) -> Encoded:
        if isinstance(self.codes, Encoded):
            return self.codes.take(rows)
        if callable(self.codes):
            return self.codes(rows)
        encoded = self.codes.inference.encode(self.codes.dataset.items, rows, progress)
        return _checked(encoded, self.codes.run.name)


def _checked(encoded: Encoded, where: str) -> Encoded:
    return replace(checked_codes(encoded.mean, where, encoded.logvar), latents=encoded.latents, item_kl=encoded.item_kl)


def locate(source: Any) -> Place:
    """Tell what kind of thing a source is, without reading much of it."""
    if isinstance(source, Run) or callable(source):
        return source
    if isinstance(source, Latents):
        return replace(source, encoded=_checked(source.encoded, "The codes"))
    if isinstance(source, Encoded):
        return Latents(_checked(source, "The codes"), (), None)
    if source is None:
        return open_run(None)
    if not isinstance(source, str | Path):
        return Latents(checked_codes(source, "The codes"), (), None)
    path = Path(source)
    if not path.exists():
        raise DisvaeError(f"{path} does not exist. Give a run folder, a checkpoint or a latents file.")
    return open_run(path) if path.is_dir() or is_run(path) else path


def open_source(
    place: Place,
    factors: Any,
    device: str,
    precision: str,
    progress: Progress,
    loaded: Dataset | None = None,
    **options: Any,
) -> CodeSource:
    if isinstance(factors, str | Path):
        options, factors = options | {"factors": factors}, None
    if isinstance(place, Run):
        source = on_data(place, loaded or place.dataset(progress, **options), device, precision)
    elif callable(place):
        source = _from_function(place, progress, options)
    else:
        source = _from_codes(place, parse_all(RUN_DATA_OPTIONS, options | {"allow_foreign": None}))
    if factors is None:
        return source
    given = factors_from_array(factors)
    if len(given.values) != source.count:
        raise DisvaeError(f"There are {source.count:,} codes but {len(given.values):,} rows of factors.")
    return replace(source, factors=given)


def on_data(run: Run, dataset: Dataset, device: str, precision: str) -> CodeSource:
    from disvae_cli.runs.inference import Inference

    model = RunOnData(run, Inference(run, device, precision), dataset)
    has_seen = run.has_seen_labels and dataset.factors is not None
    label_seen = model.seen.label_seen(dataset, np.arange(len(dataset))) if has_seen and model.seen else None
    return CodeSource(f"{run.name}: {run.title}", dataset.source, len(dataset), dataset.factors, model, label_seen)


def _from_function(encoder: Callable[[Any], Any], progress: Progress, options: dict[str, Any]) -> CodeSource:
    array, options = take_array(options)
    if options.get("data") is None:
        raise DisvaeError("A function needs items to encode. Give `data`: a built-in name, a path or an array.")
    dataset = load_dataset(DataOptions(**parse_all(DATA_OPTIONS, options)), None, array, progress)
    form, torch, owner = dataset.preprocessing, sys.modules.get("torch"), getattr(encoder, "__self__", encoder)
    name = getattr(encoder, "__qualname__", type(encoder).__name__)

    def call(rows: np.ndarray) -> np.ndarray:
        x = form.from_stored(dataset.items[rows]).astype(np.float32)
        if torch and isinstance(owner, torch.nn.Module):
            x = torch.as_tensor(x, device=next(owner.parameters(), torch.empty(0)).device)
        codes = encoder(x)
        codes = checked_codes(codes.detach().float().cpu() if hasattr(codes, "detach") else codes, name).mean
        if len(codes) != len(rows):
            raise DisvaeError(
                f"{name} gave {len(codes):,} codes for {len(rows):,} items. It must return N x D numbers."
            )
        return codes

    def encode(rows: np.ndarray) -> Encoded:
        return Encoded(
            np.concatenate([call(rows[at : at + FUNCTION_BATCH]) for at in range(0, len(rows), FUNCTION_BATCH)])
        )

    return CodeSource(name, dataset.source, len(dataset), dataset.factors, encode)


def _from_codes(place: Path | Latents, options: dict[str, Any]) -> CodeSource:
    allowed = _FILE_OPTIONS if isinstance(place, Path) else ()
    for name, value in options.items():
        if value and name not in allowed:
            raise DisvaeError(
                f"{flag(name)} does not apply to a latents file, which is scored as it is."
                if allowed
                else f"An array of codes takes its factors as an array or a mapping of columns, and no {name} file."
            )
    title, origin = "codes", "array"
    if isinstance(place, Path):
        title, origin = as_text(place.name), str(place.absolute())
        place = read_latents(place, DataOptions(**options))
    return CodeSource(title, origin, len(place.encoded.mean), place.factors, place.encoded, place.label_seen)
