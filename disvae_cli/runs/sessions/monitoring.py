"""What a run records on request while it trains: scores, and TensorBoard's logs. Neither changes the run."""

from pathlib import Path
from typing import Self

import numpy as np

from disvae_cli.config.errors import quietly
from disvae_cli.config.scores import choose_scores
from disvae_cli.data.dataset import Dataset
from disvae_cli.records.checkpoint import Arrays
from disvae_cli.runs.run import Run
from disvae_cli.runs.scores.code_source import on_data
from disvae_cli.runs.scores.scoring import Request, Scoring

USUAL = ("mig", "explained")
LOGS = "tensorboard"


def with_scores(curves: Arrays, run: Run, dataset: Dataset) -> Arrays:
    """The curves, continued to the run's present step. A score is NaN at a step where it was not taken."""
    config = run.config
    request = Request(choose_scores(config.track or USUAL))
    with quietly():
        source = on_data(run, dataset, config.device, config.precision)
        now = {"step": run.step, **Scoring(source, request, None).evaluate().scores}
    gap = np.full(len(curves.get("step", ())), np.nan)
    curves = {name: np.append(curves.get(name, gap), now.get(name, np.nan)) for name in {**curves, **now}}
    return curves | {"step": curves["step"].astype(np.int64)}


class Board:
    def __init__(self, folder: Path, step: int) -> None:
        """Whatever was logged after `step`, by a session that was lost or a run that is replaced, is hidden."""
        from torch.utils.tensorboard import SummaryWriter

        self.writer, self.first = SummaryWriter(folder / LOGS, purge_step=step + 1, flush_secs=10), step
        self.written: dict[str, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.writer.close()

    def write(self, groups: dict[str, Arrays]) -> None:
        for group, curves in groups.items():
            self._write(group, curves)

    def _write(self, group: str, curves: Arrays) -> None:
        steps = curves.get("step", np.zeros(0, int))
        for place in np.flatnonzero(steps > self.written.get(group, self.first)):
            for name, curve in curves.items():
                if name != "step" and curve.ndim == 1 and np.isfinite(curve[place]):
                    self.writer.add_scalar(f"{group}/{name}", curve[place], int(steps[place]))
            self.written[group] = int(steps[place])
