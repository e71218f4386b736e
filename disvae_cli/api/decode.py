"""Turn codes back into images or table rows."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from disvae_cli.api.views import view_of
from disvae_cli.config.data_options import RUN_DATA_OPTIONS, DataOptions
from disvae_cli.config.errors import DisvaeError, Progress
from disvae_cli.config.inspecting import DECODE_OPTIONS
from disvae_cli.config.option import flag, parse_all
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.rows import random_rows
from disvae_cli.data.tables.sources import TEXT_SUFFIXES
from disvae_cli.figures.pictures import beside, picture
from disvae_cli.records.codes import Encoded, Latents
from disvae_cli.records.decoded import Decoded
from disvae_cli.records.forms.table import TableForm
from disvae_cli.runs.edits import Edits
from disvae_cli.runs.examples import POOL, Examples, find_rows, take_examples
from disvae_cli.runs.job import Job
from disvae_cli.runs.outputs import HDF5_SUFFIXES, identity
from disvae_cli.runs.run import Run, is_run
from disvae_cli.store.decoded import write_filled
from disvae_cli.store.images import write_folder
from disvae_cli.store.latents_input import checked_codes, read_latents
from disvae_cli.store.latents_output import weights_of

PRIOR_SAMPLES, RECONSTRUCTIONS = 64, 32
BLOCK_VALUES = 1 << 21
LOGVAR_MARGIN = 0.2
MOST_ON_A_SHEET, MOST_SHEET_VALUES = 4096, 1 << 27
_FILE_OPTIONS = ("key", "id_column", "ignore_columns", "allow_foreign")


def decode(
    run: str | Path | Run | None = None,
    latents: Any = None,
    *,
    output: str | Path | None = None,
    force: bool = False,
    progress: Progress = None,
    **options: Any,
) -> Decoded:
    """Decode `latents`: a file, an N x D array, or what `encode` returned. Without them, sample from the prior.

    `options` are those of `disvae decode`: with `reconstruct=True`, items of the data are encoded and decoded.
    """
    decoding = _Decoding(run, latents, output, force, progress, **options)
    decoded = decoding.decode(slice(None))
    decoding.write([decoded])
    return decoded


def decode_to_file(
    run: str | Path | Run | None,
    latents: Any,
    output: str | Path,
    *,
    force: bool = False,
    progress: Progress = None,
    **options: Any,
) -> int:
    """Like `decode`, but holds only one block of the result at a time. Returns how many codes were decoded."""
    decoding = _Decoding(run, latents, output, force, progress, **options)
    decoding.write(decoding.blocks())
    return len(decoding.ids)


def is_latents_file(path: Path) -> bool:
    """Tells the lone argument of `disvae decode` from a run, which may be damaged."""
    if is_run(path) or not path.is_file():
        return False
    return path.suffix.lower() not in HDF5_SUFFIXES or weights_of(path) is not None


class _Decoding:
    """One call, checked and with its codes found. They come from the data, from `latents`, or from the prior."""

    def __init__(
        self,
        run: str | Path | Run | None,
        latents: Any,
        output: str | Path | None,
        force: bool,
        progress: Progress,
        reconstruct: bool = False,
        fill: bool = False,
        **options: Any,
    ) -> None:
        latents_file = latents if isinstance(latents, str | Path) else None
        self.job = job = Job(run, DECODE_OPTIONS, options, force, progress, also_reads=latents_file)
        self.run, self.fill, chosen = job.run, fill, job.options
        count, seed, items = chosen.get("count"), chosen.get("seed", 0), chosen.get("items", ())
        self.edits = Edits(job.run, chosen.get("set", ()))
        self.dataset: Dataset | None = None
        self.across: int | None = None  # pictures in a row of the sheet
        self._choose_output(output)
        if fill and (count or chosen.get("between") or not isinstance(self.form, TableForm)):
            raise DisvaeError("--fill writes a table whole: it is not for images, and takes no --count or --between.")
        from_data = reconstruct or fill or bool(items)
        _check_source(from_data, latents, job.data_options)

        # The ids come first, so that a wrong call is refused before torch is imported.
        if from_data:
            self.dataset = job.dataset
            self.rows = find_rows(self.dataset, items) if items else self._some_rows(len(self.dataset), count, seed)
            self.ids = self.dataset.ids(self.rows)
        elif latents is not None:
            codes, ids = _given_codes(job.run, latents, job.data_options)
            self.codes, self.ids = codes[:count], list(ids[:count])
        else:
            total = count or PRIOR_SAMPLES
            digits = len(str(total - 1))
            self.ids = [f"sample-{number:0{digits}}" for number in range(total)]
        self._check_room()

        if self.dataset is not None:
            self.codes = job.encode(self.rows, progress).mean
        elif latents is None:
            self.codes = job.inference.sample_prior(len(self.ids), seed)
        self.codes = self.edits.applied(self.codes)
        if steps := chosen.get("between"):
            self._go_between(steps)

    def _choose_output(self, output: str | Path | None) -> None:
        """Sets the path, its suffix (none for a folder), and the form of the items that are written."""
        self.form, self.suffix = self.run.preprocessing, ""
        self.path = None if output is None else Path(output)
        if self.path is None:
            return
        text_suffixes = TEXT_SUFFIXES if self.fill else (".csv",)
        if self.path.suffix.lower() not in (*text_suffixes, *HDF5_SUFFIXES):
            # Features cannot be drawn, so the nearest real picture stands for each code.
            self.form = self.form.displayed
        view = view_of(self.form)
        is_folder = not self.path.suffix or self.path.is_dir() or str(output).endswith("/")
        if is_folder and view.fills_folders:
            self.job.inputs.picture_folder(self.path, self.job.force)
        else:
            suffixes = text_suffixes if self.fill else (view.decoded_suffix,)
            self.job.output(self.path, (*suffixes, *HDF5_SUFFIXES))
            self.suffix = self.path.suffix.lower()

    def _some_rows(self, total: int, count: int | None, seed: int) -> np.ndarray:
        """A table that is filled, or corrected for a covariate, is wanted whole."""
        is_corrected = self.form.encodes_covariates and self.edits.covariates
        usual = None if self.fill or is_corrected else RECONSTRUCTIONS
        return random_rows(total, count or usual, seed)

    def _check_room(self) -> None:
        room = max(1, min(MOST_ON_A_SHEET, MOST_SHEET_VALUES // math.prod(self.form.shape)))
        if self.suffix == ".png" and len(self.ids) > room:
            raise DisvaeError(
                f"{len(self.ids):,} images do not fit on one sheet, which holds {room:,}. "
                "Take fewer with --count, or write to a folder or an HDF5 file."
            )

    def _go_between(self, steps: int) -> None:
        """From each code to the next, the short way round where a latent wraps."""
        if len(self.codes) < 2:
            raise DisvaeError("--between goes from one item to another. Name two or more with --items.")
        moves = np.diff(self.codes, axis=0).astype(np.float64)  # pairs x D
        for at, latent in enumerate(self.run.latents):
            if latent.period:
                moves[:, at] -= latent.period * np.round(moves[:, at] / latent.period)
        shares = np.linspace(0, 1, steps)[:, None]
        paths = self.codes[:-1, None] + shares * moves[:, None]  # pairs x steps x D
        is_class = self.run.sample.class_latents  # no class lies between two others, so they change halfway
        paths[..., is_class] = (self.codes[:-1, None] + shares.round() * moves[:, None])[..., is_class]
        self.codes = np.concatenate(paths).astype(np.float32)
        self.ids = [
            f"{first} to {second}, step {step}" for first, second in pairwise(self.ids) for step in range(steps)
        ]
        self.dataset, self.across = None, steps

    def decode(self, part: slice) -> Decoded:
        if self.form is not self.run.preprocessing:
            return self._nearest(part)
        codes, ids = self.codes[part], self.ids[part]
        expected = self.job.inference.decode(codes, self._context(part))
        finite = np.isfinite(expected).reshape(len(codes), -1).all(1)
        if not finite.all():
            raise DisvaeError(f"The code of '{ids[finite.argmin()]}' is too large to decode. Drop that row.")
        expected = self.form.from_decoder(expected)
        values, inputs = self.form.typed(expected), None
        if self.dataset is not None:
            inputs, empty = self._given(part)
            if self.fill:
                values, inputs = np.where(empty, values, inputs), None
        return Decoded(values, codes, ids, inputs, self.form, expected)

    @cached_property
    def _given(self) -> Callable[[slice], tuple[np.ndarray, np.ndarray]]:
        assert self.dataset is not None
        return view_of(self.form).given(self.dataset, self.rows)

    def _context(self, part: slice) -> dict[str, np.ndarray]:
        context = {} if self.dataset is None else self.job.inference.context(self.dataset.items, self.rows[part])
        if self.edits.covariates:
            own = context.get("covariates", np.zeros((len(self.codes[part]), self.form.covariate_width), np.float32))
            context["covariates"] = self.edits.with_covariates(own)
        return context

    @cached_property
    def _pool(self) -> Examples:
        return take_examples(self.job, POOL)

    def _nearest(self, part: slice) -> Decoded:
        pool, codes = self._pool, self.codes[part]
        places = [pool.encoded.squared_offsets(code).sum(1).argmin() for code in codes]
        values = self.form.from_stored(pool.dataset.displayed[pool.rows[places]])
        inputs = None if self.dataset is None else self._given(part)[0]
        return Decoded(values, codes, self.ids[part], inputs, self.form, values)

    def blocks(self) -> Iterator[Decoded]:
        total = len(self.ids)
        size = total if self.suffix == ".png" else max(1, BLOCK_VALUES // max(64, math.prod(self.form.shape)))
        for start in range(0, total, size):
            yield self.decode(slice(start, start + size))
            if self.job.progress:
                self.job.progress(min(start + size, total), total)

    def write(self, blocks: Iterable[Decoded]) -> None:
        if self.path is None:
            return
        if self.fill and self.suffix in TEXT_SUFFIXES and self.dataset is not None:
            write_filled(self.path, self.dataset, self.rows, blocks)
        elif self.suffix:
            view_of(self.form).write_decoded(self.path, self.ids, iter(blocks), identity(self.run), self.across)
        elif self.dataset is None:
            write_folder(self.path, self.ids, (picture(one) for block in blocks for one in block.values))
        else:
            pairs = (pair for b in blocks if b.inputs is not None for pair in zip(b.inputs, b.values, strict=True))
            write_folder(self.path, self.ids, (beside(*pair) for pair in pairs))


def _check_source(from_data: bool, latents: Any, data_options: dict[str, Any]) -> None:
    if from_data and latents is not None:
        raise DisvaeError(
            "--reconstruct and --fill take their items from the data, so they cannot be given latents as well."
        )
    allowed = () if latents is None else _FILE_OPTIONS
    unused = [name for name in data_options if name not in allowed]
    if unused and not from_data:
        raise DisvaeError(f"{flag(unused[0])} says which items to reconstruct. Add --reconstruct, or leave it out.")


def _given_codes(run: Run, latents: Any, options: dict[str, Any]) -> tuple[np.ndarray, Sequence[str]]:
    where = "The codes"
    options = parse_all(RUN_DATA_OPTIONS, options)
    allowed = options.pop("allow_foreign", False)
    if isinstance(latents, str | Path):
        where = str(latents)
        latents = replace(read_latents(latents, DataOptions(**options)), weights_id=weights_of(Path(latents)))
    elif not isinstance(latents, Latents):
        encoded = latents if isinstance(latents, Encoded) else checked_codes(latents, where)
        latents = Latents(encoded, list(map(str, range(len(encoded.mean)))), None)
    codes = checked_codes(latents.encoded.mean, where).mean
    if codes.shape[1] != run.config.latents:
        raise DisvaeError(
            f"{where}: each code has {codes.shape[1]} latents, but {run.name} has {run.config.latents}. "
            "Decode them with the run that encoded them."
        )
    if not allowed and _is_foreign(latents, run):
        raise DisvaeError(
            f"{where} came from other weights than {run.name} has now, and would decode to nonsense. "
            "Encode the data again, or pass --allow-foreign."
        )
    return codes, latents.ids


def _is_foreign(latents: Latents, run: Run) -> bool:
    """A CSV file does not name its weights. Its log-variances, which no edit of a code changes, give them away."""
    if latents.weights_id is not None:
        return latents.weights_id != run.weights_id
    given, own = latents.encoded.logvar, run.sample.logvar
    if given is None or own is None:
        return False
    typical = np.median(given, 0)
    return bool(((typical < own.min(0) - LOGVAR_MARGIN) | (typical > own.max(0) + LOGVAR_MARGIN)).any())
