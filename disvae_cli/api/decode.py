"""Turn codes back into images or table rows."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from disvae_cli.config.data_options import RUN_DATA_OPTIONS, DataOptions
from disvae_cli.config.errors import DisvaeError, Progress
from disvae_cli.config.inspecting import DECODE_OPTIONS
from disvae_cli.config.option import flag, parse_all
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.rows import random_rows
from disvae_cli.figures.pictures import beside, contact_sheet, picture
from disvae_cli.records.codes import Encoded, Latents
from disvae_cli.records.decoded import Decoded
from disvae_cli.runs.edits import Edits
from disvae_cli.runs.examples import POOL, Examples, find_rows, take_examples
from disvae_cli.runs.outputs import HDF5_SUFFIXES, Inputs, identity
from disvae_cli.runs.run import Run, is_run, open_run
from disvae_cli.store.decoded import write_decoded, write_filled
from disvae_cli.store.images import write_folder, write_png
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
    job = _Decoding(open_run(run), latents, output, force, progress, **options)
    decoded = job.decode(slice(None))
    job.write([decoded])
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
    job = _Decoding(open_run(run), latents, output, force, progress, **options)
    job.write(job.blocks())
    return len(job.ids)


def is_latents_file(path: Path) -> bool:
    """Tells the lone argument of `disvae decode` from a run, which may be damaged."""
    if is_run(path) or not path.is_file():
        return False
    return path.suffix.lower() not in HDF5_SUFFIXES or weights_of(path) is not None


class _Decoding:
    def __init__(
        self,
        run: Run,
        latents: Any,
        output: str | Path | None,
        force: bool,
        progress: Progress,
        reconstruct: bool = False,
        fill: bool = False,
        device: str | None = None,
        precision: str | None = None,
        **data_options: Any,
    ) -> None:
        chosen = parse_all(DECODE_OPTIONS, {name: data_options.pop(name, None) for name in DECODE_OPTIONS})
        self.edits, names = Edits(run, chosen.get("set", ())), chosen.get("items", ())
        reconstruct = reconstruct or bool(names)
        count, seed = chosen.get("count"), chosen.get("seed", 0)
        self.run, self.form, self.progress = run, run.preprocessing, progress
        if output is not None and Path(output).suffix.lower() not in (".csv", *HDF5_SUFFIXES):
            self.form = self.form.shown  # features cannot be drawn, so the nearest real picture stands for each code
        self.dataset: Dataset | None = None
        self.across: int | None = None
        self.fill, reconstruct = fill, reconstruct or fill
        if fill and (count or not self.form.is_table):
            raise DisvaeError("--fill writes a table whole, so it is not for images, and takes no --count.")
        self._choose_output(
            output, force, Inputs(run, data_options, latents if isinstance(latents, str | Path) else None)
        )
        if reconstruct and latents is not None:
            raise DisvaeError(
                "--reconstruct and --fill take their items from the data, so they cannot be given latents as well."
            )
        for name, value in data_options.items():
            if not reconstruct and value is not None and not (latents is not None and name in _FILE_OPTIONS):
                raise DisvaeError(f"{flag(name)} says which items to reconstruct. Add --reconstruct, or leave it out.")

        if reconstruct:
            self.dataset = run.dataset(progress, **data_options)
            # Corrected for a covariate, a table is wanted whole.
            is_whole = fill or (self.form.is_table and self.edits.covariates and not count)
            self.rows = random_rows(len(self.dataset), None if is_whole else count or RECONSTRUCTIONS, seed)
            self.rows = find_rows(self.dataset, names) if names else self.rows
            self.ids = self.dataset.ids(self.rows)
        elif latents is not None:
            codes, ids = _given_codes(run, latents, data_options)
            self.codes, self.ids = codes[:count], list(ids[:count])
        else:
            total = count or PRIOR_SAMPLES
            self.ids = [f"sample-{number:0{len(str(total - 1))}}" for number in range(total)]
        room = max(1, min(MOST_ON_A_SHEET, MOST_SHEET_VALUES // math.prod(self.form.shape)))
        if self.suffix == ".png" and len(self.ids) > room:
            raise DisvaeError(
                f"{len(self.ids):,} images do not fit on one sheet, which holds {room:,}. "
                "Take fewer with --count, or write to a folder or an HDF5 file."
            )

        from disvae_cli.runs.inference import Inference

        self.inference = Inference(run, device, precision)
        if self.dataset is not None:
            self.codes = self.inference.encode(self.dataset.items, self.rows, progress).mean
        elif latents is None:
            self.codes = self.inference.sample_prior(len(self.ids), seed)
        self.codes = self.edits.applied(self.codes)
        if steps := chosen.get("between"):
            self._go_between(steps)

    def _go_between(self, steps: int) -> None:
        """From each code to the next, the short way round where a latent wraps."""
        if len(self.codes) < 2:
            raise DisvaeError("--between goes from one item to another. Name two or more with --items.")
        moves, periods = np.diff(self.codes, axis=0), np.array([latent.period or 0 for latent in self.run.latents])
        moves = moves - periods * np.round(moves / np.where(periods, periods, np.inf))
        shares = np.linspace(0, 1, steps)[:, None]
        self.codes = (self.codes[:-1, None] + shares * moves[:, None]).reshape(-1, moves.shape[1]).astype(np.float32)
        self.ids = [
            f"{first} to {second}, step {step}" for first, second in pairwise(self.ids) for step in range(steps)
        ]
        self.dataset, self.across = None, steps

    def _choose_output(self, output: str | Path | None, force: bool, inputs: Inputs) -> None:
        self.path, self.suffix = None if output is None else Path(output), ""
        if self.path is None:
            return
        if not self.form.is_table and (not self.path.suffix or self.path.is_dir() or str(output).endswith("/")):
            inputs.picture_folder(self.path, force)
        else:
            inputs.file(self.path, force, (".csv" if self.form.is_table else ".png", *HDF5_SUFFIXES))
            self.suffix = self.path.suffix.lower()

    def decode(self, part: slice) -> Decoded:
        if self.form is not self.run.preprocessing:
            return self._nearest(part)
        inputs = None if self.dataset is None else self.dataset.items[self.rows[part]]
        values = expected = self.inference.decode(self.codes[part], self._context(part))
        if not (finite := np.isfinite(values).reshape(len(values), -1).all(1)).all():
            raise DisvaeError(f"The code of '{self.ids[part][finite.argmin()]}' is too large to decode. Drop that row.")
        if self.form.is_table:
            values = self.form.typed(expected := self.form.in_own_units(values))
            inputs = None if inputs is None else self.form.in_own_units(inputs)
            if self.fill and inputs is not None:
                values, inputs = np.where(np.isnan(inputs), values, inputs), None
        elif inputs is not None:
            inputs = inputs / np.float32(255)
        return Decoded(values, self.codes[part], self.ids[part], inputs, self.form, expected)

    def _context(self, part: slice) -> dict[str, np.ndarray]:
        context = {} if self.dataset is None else self.inference.context(self.dataset.items, self.rows[part])
        if self.edits.covariates:
            own = context.get("covariates", np.zeros((len(self.codes[part]), self.form.covariate_width), np.float32))
            context["covariates"] = self.edits.with_covariates(own)
        return context

    @cached_property
    def _pool(self) -> Examples:
        return take_examples(self.run.dataset(self.progress), self.inference, POOL)

    def _nearest(self, part: slice) -> Decoded:
        pool, codes = self._pool, self.codes[part]
        places = [pool.encoded.squared_offsets(code).sum(1).argmin() for code in codes]
        values = pool.dataset.shown[pool.rows[places]] / np.float32(255)
        inputs = None if self.dataset is None else self.dataset.shown[self.rows[part]] / np.float32(255)
        return Decoded(values, codes, self.ids[part], inputs, self.form, values)

    def blocks(self) -> Iterator[Decoded]:
        total = len(self.ids)
        size = total if self.suffix == ".png" else max(1, BLOCK_VALUES // max(64, math.prod(self.form.shape)))
        for start in range(0, total, size):
            yield self.decode(slice(start, start + size))
            if self.progress:
                self.progress(min(start + size, total), total)

    def write(self, blocks: Iterable[Decoded]) -> None:
        if self.path is None:
            return
        if self.suffix == ".png":
            [whole] = blocks
            write_png(self.path, contact_sheet(whole.values, whole.inputs, self.across))
        elif self.fill and self.suffix == ".csv" and self.dataset is not None:
            write_filled(self.path, self.dataset, blocks)
        elif self.suffix:
            write_decoded(self.path, self.form, len(self.ids), iter(blocks), identity(self.run))
        elif self.dataset is None:
            write_folder(self.path, self.ids, (picture(one) for block in blocks for one in block.values))
        else:
            pairs = (pair for b in blocks if b.inputs is not None for pair in zip(b.inputs, b.values, strict=True))
            write_folder(self.path, self.ids, (beside(*pair) for pair in pairs))


def _given_codes(run: Run, latents: Any, options: dict[str, Any]) -> tuple[np.ndarray, Sequence[str]]:
    where, options = "The codes", parse_all(RUN_DATA_OPTIONS, options)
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
