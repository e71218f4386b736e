"""What every verb needs of its call: the run, its own options, the data, the model, and outputs that spare inputs."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from disvae_cli.config.errors import DisvaeError, Progress, notes
from disvae_cli.config.option import Option, parse_all
from disvae_cli.config.training import DEVICE_OPTIONS
from disvae_cli.data.dataset import Dataset
from disvae_cli.records.codes import Encoded
from disvae_cli.runs.outputs import Inputs
from disvae_cli.runs.run import Run, open_run
from disvae_cli.runs.seen import Seen, seen_by

if TYPE_CHECKING:
    from disvae_cli.runs.inference import Inference


class Job:
    """The data is read, and torch imported, only when first asked for, so that a wrong call is refused at once."""

    def __init__(
        self,
        run: str | Path | Run | None,
        declared: Mapping[str, Option],
        given: Mapping[str, Any],
        force: bool = False,
        progress: Progress = None,
        also_reads: Any = None,
    ) -> None:
        """Of the options `given`, the verb has `declared` some. The rest choose the hardware and the data."""
        self.run, self.force, self.progress = open_run(run), force, progress
        rest = {name: value for name, value in given.items() if value is not None}
        self.options = parse_all(declared, {name: rest.pop(name, None) for name in declared})
        self.hardware = {name: rest.pop(name) for name in DEVICE_OPTIONS if name in rest}
        self.data_options = rest
        self.inputs = Inputs(self.run, rest, also_reads)

    def output(self, path: str | Path | None, suffixes: Sequence[str]) -> Path | None:
        return None if path is None else self.inputs.file(path, self.force, suffixes)

    @cached_property
    def dataset(self) -> Dataset:
        return self.run.dataset(self.progress, **self.data_options)

    def dataset_if_at_hand(self) -> Dataset | None:
        """Data that the user named must be there. The run's own may have been left behind on another machine."""
        try:
            return self.dataset
        except DisvaeError as error:
            if self.data_options:
                raise
            notes.warning(f"Going on without the run's data, which --data can supply. {error}")
            return None

    @cached_property
    def seen(self) -> Seen | None:
        return seen_by(self.run, self.dataset)

    @cached_property
    def inference(self) -> Inference:
        from disvae_cli.runs.inference import Inference

        return Inference(self.run, **self.hardware)

    def encode(self, rows: np.ndarray, progress: Progress = None) -> Encoded:
        items = self.dataset.items
        return self.inference.encode(items, rows, progress)
