"""The model's columns exactly as the table gives them. A dataset's items are scaled and rounded to float32."""

from collections.abc import Callable
from typing import cast

import numpy as np

from disvae_cli.data.dataset import Dataset
from disvae_cli.records.factors import MISSING_LABELS
from disvae_cli.records.forms.table import TableForm


def given_column(dataset: Dataset, at: int) -> tuple[np.ndarray, np.ndarray]:
    """Its float64 values, and which cells are empty. Text is numbered; a class that training lacked is NaN."""
    assert dataset.sheet is not None
    name, classes = dataset.inputs[at], cast(TableForm, dataset.preprocessing).texts[at]
    if not classes:
        numbers = np.asarray(dataset.sheet.numbers(name))
        return numbers, np.isnan(numbers)
    cells, numbered = dataset.sheet.text(name), {text: float(number) for number, text in enumerate(classes)}
    values = np.array([numbered.get(cell, np.nan) for cell in cells])
    return values, np.array([cell in MISSING_LABELS for cell in cells])


def given_rows(dataset: Dataset, rows: np.ndarray) -> Callable[[slice], tuple[np.ndarray, np.ndarray]]:
    """Gives the same two things for any part of these rows, n x F. A sparse table is never dense as a whole."""
    assert dataset.sheet is not None
    if (matrix := dataset.sheet.sparse(dataset.inputs)) is not None:
        return lambda part: (matrix[rows[part]].toarray().astype(np.float64), np.array(False))
    shape = len(rows), len(dataset.inputs)
    values, empty = np.empty(shape, order="F"), np.empty(shape, bool, order="F")
    for at in range(shape[1]):
        values[:, at], empty[:, at] = (column[rows] for column in given_column(dataset, at))
    return lambda part: (values[part], empty[part])
