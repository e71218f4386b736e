"""From the data options to a dataset."""

import os
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

import numpy as np

from disvae_cli.config.data_options import IN_MEMORY, DataOptions
from disvae_cli.config.errors import DisvaeError, Progress, examples, notes
from disvae_cli.config.option import flag
from disvae_cli.data.arrays import containers
from disvae_cli.data.arrays.layout import (
    as_signals,
    choose_array,
    describe_array,
    image_source,
    stored_factors,
    stored_ids,
)
from disvae_cli.data.benchmarks.downloads import DOWNLOADS, downloaded
from disvae_cli.data.benchmarks.official_files import find_celeba, official_source
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.drawn.built_in import BUILT_IN, load_built_in
from disvae_cli.data.images import folder
from disvae_cli.data.images.convert import Sizer, image_form, load_images
from disvae_cli.data.images.resizing import USUAL_SIDE, Fitted, check_channels
from disvae_cli.data.labels import choose_labels, join_labels
from disvae_cli.data.read_errors import reading
from disvae_cli.data.tables import sources
from disvae_cli.data.tables.sheet import MatrixSheet, Sheet
from disvae_cli.data.tables.single_cell import cell_ranger_h5, find_mtx
from disvae_cli.data.tables.sources import KEYED_SUFFIXES, is_table_file, read_sheet, sheet_in_memory, transposed
from disvae_cli.data.tables.table import load_table
from disvae_cli.files.pictures import PICTURE_SUFFIXES
from disvae_cli.records.factors import Factors
from disvae_cli.records.forms.form import Form
from disvae_cli.records.forms.pictures import BYTES, PictureForm
from disvae_cli.records.forms.table import TableForm

CELEBA_SIZE = (218, 178)
_HOLDS = {"pictures": "images", "table": "a table"}
# The options that do not apply to each kind of data.
_OTHER_OPTIONS = {
    "pictures": ("keep_columns", "categorical", "variable_genes", "header", "transpose", "missing"),
    "table": ("image_size", "resize", "channels"),
}
Kind = TypeVar("Kind", bound=Form)


def is_built_in(name: str) -> bool:
    return name in BUILT_IN


def load_dataset(
    options: DataOptions,
    preprocessing: Form | None = None,
    array: np.ndarray | None = None,
    progress: Progress = None,
    holdout: float | None = 0.0,
    sizer: Sizer = None,
    labels: Sequence[str] = (),
) -> Dataset:
    """Read the data. Given a run's `preprocessing`, bring it to that form; otherwise fit one to the training items.

    A table's columns that are named in `labels` are labels too.
    """
    if isinstance(preprocessing, TableForm) and not options.missing:  # a mark for missing cells stays one
        options = replace(options, missing=preprocessing.missing)
    reader = _Reader(options, preprocessing, progress, holdout, sizer, labels)
    if array is not None:
        dataset = reader.from_memory(array)
    elif is_built_in(options.data):
        dataset = reader.from_built_in(options.data)
    else:
        dataset = reader.from_path(locate(options.data))
    dataset = _with_labels(dataset, reader.options, reader.named_labels)
    if preprocessing is None and not is_built_in(options.data):
        lines = dataset.preprocessing.reading_notes(len(dataset))
        if dataset.factors:
            lines.append(f"Labels: {examples(dataset.factors.names, 12)}")
        notes.info("\n".join(lines))
    return dataset


def locate(data: str) -> Path:
    """The absolute path that `data` stands for: a file, a folder, or the name of a download."""
    if data == IN_MEMORY:
        raise DisvaeError("This run was trained on an array from Python, which is not stored. Give the data again.")
    if os.path.exists(expanded := os.path.expanduser(data)):
        return Path(os.path.abspath(expanded))
    if data in DOWNLOADS:
        if path := downloaded(data):
            return path
        raise DisvaeError(f"{data} has not been downloaded. Run: disvae data fetch {data}")
    close = get_close_matches(data.lower(), [*BUILT_IN, *DOWNLOADS], n=1, cutoff=0.7)
    advice = f"Did you mean {close[0]}?" if close else "`disvae data list` shows the built-in names."
    raise DisvaeError(f"There is no file, folder or built-in data called '{data}'. {advice}")


class _Reader:
    """One reading. `options` ends up holding what is left to do about labels."""

    def __init__(
        self,
        options: DataOptions,
        trained: Form | None,
        progress: Progress,
        holdout: float | None,
        sizer: Sizer,
        labels: Sequence[str],
    ) -> None:
        self.options, self.trained, self.progress = options, trained, progress
        self.holdout, self.sizer, self.labels = holdout, sizer, labels
        self.named_labels = False  # the user named some of a table's own columns as labels

    def from_built_in(self, name: str) -> Dataset:
        trained = self._expect(name, PictureForm, "key", "channels")
        if os.path.exists(name) and self.trained is None:
            notes.warning(f"Using the built-in {name}. For the path of that name, write ./{name}")
        dataset = replace(load_built_in(name), is_drawn=True)
        shape = dataset.preprocessing.shape
        form = trained or replace(
            image_form((*shape, *shape[:2]), self.options, max(shape), self.sizer),
            pixel_ranges=(BYTES,),
        )
        if form.shape == shape:
            return replace(dataset, preprocessing=form)
        check_channels(name, shape[2], form)
        fingerprint = f"{dataset.fingerprint}-{form.resize}-{'x'.join(map(str, form.shape))}"
        return replace(dataset, items=Fitted(dataset.items, form), preprocessing=form, fingerprint=fingerprint)

    def from_memory(self, given: np.ndarray) -> Dataset:
        if sheet := sheet_in_memory(given, self.options):
            return self._from_sheet(IN_MEMORY, sheet)
        try:
            array = containers.in_memory("The array", np.asarray(given))
        except ValueError:
            raise DisvaeError("The items of the array differ in shape. Bring them to one shape.") from None
        if not array.is_numeric or not 2 <= len(array.shape) <= 4:
            raise DisvaeError(f"The array is {describe_array(array)}. Give numbers shaped N x H x W (x C) or N x F.")
        return self._from_array(None, array)

    def from_path(self, path: Path) -> Dataset:
        suffix = path.suffix.lower()
        if not (path.is_dir() or path.is_file()):
            raise DisvaeError(f"{path} is not an ordinary file or folder. Save the data to a file first.")
        if path.is_dir() and (matrix := find_mtx(path)):
            return self._from_sheet(str(path), read_sheet(matrix, self.options))
        source = official_source(path)
        if source is None and (path.is_dir() or suffix in PICTURE_SUFFIXES):
            celeba = find_celeba(path) if path.is_dir() else None
            pictures, attributes = celeba or (path, None)
            source = folder.folder_source(pictures)
            if attributes:
                self.options = replace(self.options, factors=self.options.factors or str(attributes))
                source = replace(source, survey=lambda: (USUAL_SIDE, USUAL_SIDE, 3, *CELEBA_SIZE), part="celeba")
        if source:
            trained = self._expect(path, PictureForm, "key", "channels")
            return load_images(source, self.options, trained, self.progress, self.sizer)
        if is_table_file(path):
            unused = () if path.name.lower().endswith(KEYED_SUFFIXES) else ("key",)
            table = self._expect(path, TableForm, *unused)
            return self._from_sheet(str(path), read_sheet(path, self.options, table.columns if table else ()))
        if suffix not in containers.SUFFIXES:
            raise DisvaeError(
                f"Cannot tell what {path} is. --data takes a folder of images, an array "
                f"({', '.join(containers.SUFFIXES)}) or a table ({', '.join(sources.SUFFIXES)}). "
                "Unpack an archive."
            )
        with containers.open_arrays(path) as arrays:
            if sheet := cell_ranger_h5(path, arrays, self.options):
                return self._from_sheet(str(path), sheet)
            if arrays.keys() >= {"data", "format", "shape"} and suffix == ".npz":
                from scipy.sparse import load_npz

                with reading(path, "a sparse matrix"):
                    return self._from_sheet(str(path), MatrixSheet(path, load_npz(path), None))
            key = choose_array(path, arrays, self.options.key)
            factors = stored_factors(path, arrays, key, self.options)
            dataset = self._from_array(path, arrays[key])
            return replace(dataset, factors=dataset.factors or factors, names=dataset.names or stored_ids(arrays, key))

    def _from_array(self, path: Path | None, array: containers.StoredArray) -> Dataset:
        array = as_signals(array, self.options, self.trained)
        if len(array.shape) == 2:
            self._expect(array.name, TableForm)
            sheet = MatrixSheet(array.name, array.read(), None, missing=self.options.missing)
            return self._from_sheet(str(path or IN_MEMORY), sheet)
        trained = self._expect(array.name, PictureForm)
        source = image_source(path, array, self.options, trained)
        return load_images(source, self.options, trained, self.progress, self.sizer)

    def _from_sheet(self, source: str, sheet: Sheet) -> Dataset:
        trained = self._expect(sheet.path, TableForm)
        sheet = transposed(sheet, self.options) if self.options.transpose else sheet
        dataset, rest = load_table(source, sheet, self.options, trained, self.holdout, self.labels)
        self.named_labels = rest.factor_columns != self.options.factor_columns or bool(self.labels)
        self.options = rest
        return dataset

    def _expect(self, source: object, kind: type[Kind], *unused: str) -> Kind | None:
        """The run's form, if any. Refuses data of the wrong kind for the model, and options that would do nothing."""
        holds = _HOLDS[kind.kind]
        if self.trained is None:
            for name in (*unused, *_OTHER_OPTIONS[kind.kind]):
                if getattr(self.options, name):
                    raise DisvaeError(f"{flag(name)} does not apply to {source}, which holds {holds}.")
            return None
        if not isinstance(self.trained, kind):
            wanted = f"{self.trained.noun}s of {self.trained.describe()}"
            raise DisvaeError(f"{source} holds {holds}, but the model was trained on {wanted}.")
        return self.trained


def _with_labels(dataset: Dataset, options: DataOptions, keep_own: bool) -> Dataset:
    own = dataset.factors
    if options.factors:
        factors: Factors | None = join_labels(options.factors, dataset.ids(np.arange(len(dataset))), options)
        if own and factors and keep_own:
            extra = [pair for pair in zip(own.columns, own.values.T, strict=True) if pair[0].name not in factors.names]
            factors = Factors.from_columns([*extra, *zip(factors.columns, factors.values.T, strict=True)])
    elif options.factor_columns or options.ignore_columns:
        names = own.names if own else ()
        kept = [names.index(name) for name in choose_labels(names, dataset.source, options)]
        factors = Factors.from_columns((own.columns[at], own.values[:, at]) for at in kept) if own and kept else None
    else:
        return dataset
    return replace(dataset, factors=factors)
