"""The one training loop, and the state that lets it stop and continue bit for bit."""

import math
from collections.abc import Callable, Iterator
from pkgutil import resolve_name

import numpy as np
import torch
from torch import Tensor

from disvae_cli.config.errors import JobError
from disvae_cli.config.recipes.built_in import RECIPES
from disvae_cli.config.training import Config
from disvae_cli.core.batch import Batch
from disvae_cli.core.objective import build_objective
from disvae_cli.data.dataset import Dataset
from disvae_cli.records.checkpoint import Arrays
from disvae_cli.training.feed import Feed
from disvae_cli.training.history import History, by_name
from disvae_cli.training.inference import evaluating
from disvae_cli.training.optimiser import Optimiser
from disvae_cli.training.runtime import Runtime
from disvae_cli.training.samplers import make_sampler, plain_draw
from disvae_cli.training.stages.stage import Stage, Training
from disvae_cli.training.step import make_step

HOLDOUT_POINTS = 20
BRANCH_DECAY = 200  # over the number of rows: the weight decay of the residual networks' non-linear layers


class Diverged(JobError):
    def __init__(self, step: int, cause: str) -> None:
        super().__init__(f"Training diverged at step {step:,}: {cause}.")


class Trainer:
    """Build and run it inside `runtime.repeatable(config.seed)`."""

    def __init__(
        self,
        config: Config,
        dataset: Dataset,
        rows: np.ndarray,
        held: np.ndarray,
        runtime: Runtime,
        labels_were_seen: bool = False,
    ) -> None:
        self.config, self.runtime, self.step = config, runtime, 0
        self.objective = build_objective(config, dataset.preprocessing, len(rows))
        self.model = self.objective.model
        runtime.place(self.objective, self.model)
        self._feed = Feed(config, dataset, runtime)
        self.training = Training(config, dataset, self.objective, self._feed, runtime, rows, labels_were_seen)
        self.model.likelihood.start_from(self._feed.items(self.training.sample(rows)), self.model.decoder.exit)
        self.stages: list[Stage] = [resolve_name(name)(self.training) for name in RECIPES[config.recipe].stages(config)]
        for stage in self.stages:
            stage.start()
        self._sampler = make_sampler(config, dataset, self.training.update_rows)
        self._held = self.training.sample(held)
        self.optimiser = Optimiser(self.objective, config.optimiser == "muon", BRANCH_DECAY / len(rows))
        self.history = History(config.steps, {})
        self.holdout: dict[str, np.ndarray] = {}

    @property
    def is_finished(self) -> bool:
        return self.step >= self.config.steps or (self.training.ends_early and self.step == 1)

    def tensors(self) -> dict[str, dict[str, Tensor]]:
        """Every tensor that training changes, by its group in a checkpoint."""
        others = {name: t for name, t in self.objective.state_dict().items() if not name.startswith("model.")}
        return {"model": dict(self.model.state_dict()), "objective": others, "optimiser": self.optimiser.state}

    def restore_curves(self, step: int, history: Arrays, holdout: Arrays) -> None:
        self.step, self.history, self.holdout = step, History(self.config.steps, history), dict(holdout)

    def run(self, stop: Callable[[], bool]) -> Iterator[bool]:
        """Train to the end, or until told to stop. Yields whenever the logs are read: True if it is time to save."""
        config, runtime = self.config, self.runtime
        example = self._feed.begin(self.step, self._sampler)
        update = make_step(self.objective, self.optimiser, runtime, example, config)
        measure_at = {math.ceil(config.steps * (n + 1) / HOLDOUT_POINTS) for n in range(HOLDOUT_POINTS)}
        unread: list[Tensor] = []
        while not self.is_finished:
            for stage in self.stages:
                if stage.due(self.step):
                    stage.apply(self.step)
            unread.append(update(self._feed.begin(self.step, self._sampler)))
            self.step += 1
            save = self.step % config.checkpoint_every == 0 or self.is_finished
            measure = len(self._held) > 0 and self.step in measure_at
            if not (save or measure or self.is_scored() or self.step % runtime.steps_between_reads == 0):
                continue
            self._record(unread)
            unread = []
            if self.is_finished:
                for stage in self.stages:
                    stage.finish()
            if measure:
                now = {"step": self.step, **self.measure(self._held)}
                self.holdout = {name: np.append(self.holdout.get(name, []), value) for name, value in now.items()}
            stopping = runtime.anyone(stop())
            if save or stopping:
                self._check_weights()
            yield save or stopping
            if stopping:
                return

    def is_scored(self) -> bool:
        every = self.config.evaluate_every
        return every is not None and (self.step % every == 0 or self.is_finished)

    @torch.no_grad()
    def measure(self, rows: np.ndarray) -> dict[str, float]:
        """The final objective's terms on the given items."""
        self.runtime.seed(self.config.seed)
        one, total = torch.ones((), device=self.runtime.device), 0
        rows = np.resize(rows, max(len(rows), self.config.entry.smallest_batch))
        with evaluating(self.objective):
            for part in np.array_split(rows, max(1, len(rows) // self.config.batch_size)):
                batch = self._feed.batch(plain_draw(self.config, self.training.dataset, part))
                _, logged = self.objective(Batch(batch, progress=one, warmth=one))
                total += logged * (len(part) / len(rows))
        named = by_name(self.objective.logged, torch.as_tensor(total).cpu().numpy())
        return {name: float(value) for name, value in named.items() if not value.ndim}

    def _record(self, unread: list[Tensor]) -> None:
        names, values = self.objective.logged, self.runtime.averaged(torch.stack(unread)).cpu().numpy()
        for step, row in enumerate(values, self.step - len(values) + 1):
            if not np.isfinite(row).all():
                first = np.isfinite(row).argmin()
                raise Diverged(step, f"the term '{names[first]}' became {row[first]}")
            self.history.add(step, names, row)

    def _check_weights(self) -> None:
        for name, weight in self.objective.named_parameters():
            if not weight.isfinite().all():
                raise Diverged(self.step, f"the weights '{name}' are no longer finite")
