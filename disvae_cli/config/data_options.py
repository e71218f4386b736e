"""The options that say which data to read, and how. Every command that reads data takes them."""

from dataclasses import dataclass
from functools import partial

from disvae_cli.config.option import Option, declared, option

_option = partial(option, panel="Data")

# What `data` holds for a run that was trained on an array handed over from Python.
IN_MEMORY = "<array>"


@dataclass(frozen=True)
class DataOptions:
    data: str = _option(
        str, "sprites", "A built-in name, a folder of images, an array file or a table.", metavar="NAME|PATH"
    )
    factors: str | None = _option(str, None, "A table of labels, joined by file name or id.", metavar="FILE")
    image_size: str | None = _option(str, None, "Resize images to SIDE or HEIGHTxWIDTH pixels.", metavar="SIZE")
    resize: str | None = _option(
        str,
        None,
        "How to fit images of other shapes. pad keeps their relative sizes.",
        choices=("stretch", "crop", "pad"),
    )
    key: str | None = _option(
        str,
        None,
        "Which array of an npz, HDF5 or h5ad file, sheet of a workbook, or kind of feature from Cell Ranger.",
        metavar="NAME",
    )
    channels: str | None = _option(str, None, "Where an array keeps its channels.", choices=("first", "last"))
    skip_corrupt: bool = _option(bool, False, "Leave out images that cannot be read, instead of stopping.")
    id_column: str | None = _option(str, None, "The column that names each row of a table.", metavar="NAME")
    factor_columns: tuple[str, ...] = _option(tuple, (), "Columns that are labels, not inputs.", metavar="A,B*")
    ignore_columns: tuple[str, ...] = _option(tuple, (), "Columns to leave out, by name or pattern.", metavar="A,B*")
    keep_columns: tuple[str, ...] = _option(
        tuple, (), "Columns that are inputs, whatever they look like.", metavar="A,B*"
    )
    categorical: tuple[str, ...] = _option(tuple, (), "Inputs that are classes, as text or numbers.", metavar="A,B*")
    variable_genes: int | None = _option(
        int, None, "Learn only the N genes, or other columns, that vary most.", low=2, metavar="N"
    )
    header: str | None = _option(str, None, "Whether a table's first row names its columns.", choices=("yes", "no"))
    transpose: bool = _option(bool, False, "The table has a column for each item.")
    missing: tuple[str, ...] = _option(
        tuple, (), "What else stands for a missing cell, such as -9999.", metavar="VALUE"
    )


DATA_OPTIONS = declared(DataOptions)
# A trained model fixes the image size and the inputs, so commands that are given a run do not offer these.
RUN_DATA_OPTIONS = {
    name: entry
    for name, entry in DATA_OPTIONS.items()
    if name not in ("image_size", "resize", "keep_columns", "categorical", "variable_genes")
}
RUN_DATA_OPTIONS["allow_foreign"] = Option(
    bool, False, "Use data in other units than the training data's, or codes from other weights.", panel="Data"
)
