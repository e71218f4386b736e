"""What every kind of data says of itself. A checkpoint stores its form."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Self

import numpy as np

from disvae_cli.records.latents import LabelScale


@dataclass(frozen=True)
class Form:
    shape: tuple[int, ...]  # of an item
    _: KW_ONLY
    covariates: tuple[LabelScale, ...] = ()
    condition: LabelScale | None = None  # the label that the method asks for in each batch

    kind: ClassVar[str]  # under which the higher layers keep its recipes, likelihood, output files and report
    noun: ClassVar[str]  # for one item
    input_type: ClassVar[str]  # of the items that users give an exported model
    needs_float32: ClassVar[bool] = False  # bf16 would gain no speed, and lose digits
    encodes_covariates: ClassVar[bool] = False  # so new items must bring theirs

    @property
    def covariate_width(self) -> int:
        return sum(one.width for one in self.covariates)

    @property
    def displayed(self) -> Form:
        """The form of the items that people look at."""
        return self

    @property
    def may_be_photographs(self) -> bool:
        return False

    @property
    def has_counts(self) -> bool:
        return False

    def describe(self) -> str:
        raise NotImplementedError

    def reading_notes(self, count: int) -> list[str]:
        """What to tell the user when this many items have been read."""
        raise NotImplementedError

    def training_notes(self) -> list[str]:
        return []

    def from_stored(self, items: np.ndarray) -> np.ndarray:
        """Items as a data set holds them, in the units that `Model.encode` takes and `Model.decode` gives."""
        raise NotImplementedError

    def from_decoder(self, expected: np.ndarray) -> np.ndarray:
        """Likewise for what `Model.expected` gives."""
        return expected

    def typed(self, values: np.ndarray) -> np.ndarray:
        """Decoded items, with only such values as real ones can have."""
        return values

    def in_file_units(self, values: np.ndarray) -> np.ndarray:
        """Decoded items on the scale of the training files."""
        return values

    def for_likelihood(self, name: str, is_published: bool = False) -> Self:
        """With whatever depends on the likelihood settled."""
        return self

    def check(self) -> None:
        """Raises ValueError for what no data could have given."""
        if not all(isinstance(side, int) and side > 0 for side in self.shape):
            raise ValueError("the shape is impossible")
