"""Brings each step's items and schedule to the device."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor

from disvae_cli.config.training import Config
from disvae_cli.core.batch import Batch
from disvae_cli.data.dataset import Dataset
from disvae_cli.training.runtime import Runtime
from disvae_cli.training.samplers import Sampler
from disvae_cli.training.schedule import controls

# Random choices are made for this many steps at once. Changing it changes what every seed draws.
BLOCK = 64
# The data moves to a GPU for good if it fills at most this share of the free memory there.
RESIDENT_SHARE = 0.4


class Feed:
    """A step's inputs and noise depend on the seed, the step and the rank, and on nothing else."""

    def __init__(self, config: Config, dataset: Dataset, runtime: Runtime) -> None:
        self.config, self.dataset, self.runtime = config, dataset, runtime
        self._resident = self._upload() if self._worth_uploading() else None
        self._block = -1

    def items(self, rows: np.ndarray | Tensor) -> Tensor:
        """The items in an array of rows of any shape."""
        if self._resident is not None:
            return self._resident[rows]
        items = self.runtime.tensor(self.dataset.items[np.ravel(rows)])
        return items.view(*rows.shape, *items.shape[1:])

    def batch(self, draw: Mapping[str, np.ndarray]) -> Batch:
        return self._with_items(
            {name: self.runtime.tensor(part) for name, part in self._with_extras(draw).items()}, draw
        )

    def begin(self, step: int, sampler: Sampler) -> Batch:
        """Seed the noise of the update numbered `step`, and return its batch."""
        block, place = divmod(step, BLOCK)
        if block != self._block:
            self._plan(block, sampler)
        self.runtime.seed(self._seeds[place])
        named = {name: part[place] for name, part in self._named.items()}
        if self._resident is not None:
            return self._with_items(named, named)
        return self._with_items(named, {name: part[place] for name, part in self._draw.items()})

    def _with_extras(self, draw: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """A draw's "rows", or "PREFIXrows", bring their items' named arrays with them."""
        named = dict(draw)
        for prefix, rows in _row_sets(draw):
            named |= {prefix + name: values[rows] for name, values in self.dataset.extras.items()}
        return named

    def _with_items(self, named: dict[str, Tensor], draw: Mapping[str, Any]) -> Batch:
        return Batch(named, **{f"{prefix}x": self.items(rows) for prefix, rows in _row_sets(draw)})

    def _plan(self, block: int, sampler: Sampler) -> None:
        rng, size = np.random.default_rng([self.config.seed, block, self.runtime.rank]), self.config.batch_size
        self._draw = {
            name: part.reshape(BLOCK, size, *part.shape[1:]) for name, part in sampler(rng, BLOCK * size).items()
        }
        named = self._with_extras(self._draw) | controls(self.config, block * BLOCK + np.arange(BLOCK))
        self._named = {name: self.runtime.tensor(part) for name, part in named.items()}
        self._block, self._seeds = block, rng.integers(1 << 62, size=BLOCK).tolist()

    def _worth_uploading(self) -> bool:
        count = len(self.dataset)
        if self.runtime.device.type != "cuda" or self.config.steps * self.config.batch_size < count / 2:
            return False
        return count * self.dataset.items[np.arange(1)].nbytes < RESIDENT_SHARE * torch.cuda.mem_get_info()[0]

    def _upload(self) -> Tensor:
        items, count = self.dataset.items, len(self.dataset)
        first = self.runtime.tensor(items[np.arange(1)])
        resident, chunk = first.new_empty(count, *first.shape[1:]), max(1, (4 << 20) // first.nbytes)

        def send(start: int) -> None:
            resident[start : start + chunk] = torch.from_numpy(items[np.arange(start, min(start + chunk, count))])

        with ThreadPoolExecutor(min(4, torch.get_num_threads())) as pool:
            list(pool.map(send, range(0, count, chunk)))
        return resident


def _row_sets(draw: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [(name.removesuffix("rows"), rows) for name, rows in draw.items() if name.endswith("rows")]
