"""The one training loop, and the state that lets it stop and continue bit for bit."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from disvae_cli.config.errors import JobError
from disvae_cli.config.training import Config
from disvae_cli.core.batch import Batch
from disvae_cli.core.objective import build_objective
from disvae_cli.data.dataset import Dataset
from disvae_cli.records.checkpoint import Arrays
from disvae_cli.records.codes import Encoded
from disvae_cli.training.aligning import align_model, align_unrounded
from disvae_cli.training.feed import Feed
from disvae_cli.training.guiding import Guiding
from disvae_cli.training.history import History, by_name
from disvae_cli.training.inference import encode_rows, evaluating
from disvae_cli.training.optimiser import Optimiser
from disvae_cli.training.runtime import Runtime
from disvae_cli.training.samplers import make_sampler, plain_draw
from disvae_cli.training.schedule import alignment_steps, cuts_rings
from disvae_cli.training.step import make_step
from disvae_cli.training.table_steps import TableSteps, unseen_rows

# How many items stand for the data when aligning and reporting: fewer of them if they are large.
SAMPLE_ITEMS, SAMPLE_VALUES, FEWEST_SAMPLE_ITEMS = 2048, 1 << 25, 256
HOLDOUT_POINTS, COLLAPSED_KL = 20, 0.05
BRANCH_DECAY = 200  # over the number of rows: that of the residual networks' branches


class Trainer:
    """Build and run it inside `runtime.repeatable(config.seed)`."""

    def __init__(self, config: Config, dataset: Dataset, rows: np.ndarray, held: np.ndarray, runtime: Runtime) -> None:
        self.config, self.runtime, self.step = config, runtime, 0
        shape = dataset.preprocessing.shape
        self._sample_size = max(FEWEST_SAMPLE_ITEMS, min(SAMPLE_ITEMS, SAMPLE_VALUES // math.prod(shape)))
        self.sample_rows, self._held = self._sample(rows), self._sample(held)
        self._rows, is_residual = rows, config.arch == "residual"
        sampler = make_sampler(config, dataset, np.setdiff1d(rows, unseen_rows(rows)) if is_residual else rows)
        self._feed = Feed(config, dataset, sampler, runtime)
        self.objective = build_objective(config, dataset.preprocessing, len(rows))
        self.model = self.objective.model
        runtime.place(self.objective, self.model)
        if len(shape) == 1:
            self.model.start_from_mean(self._feed.items(self.sample_rows))
        elif config.recipe == "fast":
            self.model.start_from_mean(self._feed.items(self.sample_rows[:FEWEST_SAMPLE_ITEMS]))
        self._table = (
            TableSteps(config, self.model, self._feed, rows, lambda: self.encode(self.sample_rows))
            if is_residual
            else None
        )
        if self._table:
            self._table.start()
        self.guiding = Guiding(config, dataset, self.objective, self._feed) if config.guide else None
        self.optimiser = Optimiser(self.objective, config.optimiser == "muon", BRANCH_DECAY / len(rows))
        self.history = History(config.steps, {})
        self.holdout: dict[str, np.ndarray] = {}

    def tensors(self) -> dict[str, dict[str, Tensor]]:
        """Every tensor that training changes, by its group in a checkpoint."""
        others = {name: t for name, t in self.objective.state_dict().items() if not name.startswith("model.")}
        return {"model": dict(self.model.state_dict()), "objective": others, "optimiser": self.optimiser.state}

    def restore_curves(self, step: int, history: Arrays, holdout: Arrays) -> None:
        self.step, self.history, self.holdout = step, History(self.config.steps, history), dict(holdout)

    def run(self, stop: Callable[[], bool]) -> Iterator[bool]:
        """Train to the end, or until told to stop. Yields whenever the logs are read: True if it is time to save."""
        config, runtime = self.config, self.runtime
        update = make_step(self.objective, self.optimiser, runtime, self._feed.begin(self.step), config.cuda_graph)
        align_at = alignment_steps(config)
        measure_at = {math.ceil(config.steps * (n + 1) / HOLDOUT_POINTS) for n in range(HOLDOUT_POINTS)}
        # Reading a number makes a GPU, or the other processes, wait.
        read_every = 50 if runtime.device.type != "cpu" else 10 if runtime.world_size > 1 else 1
        unread: list[Tensor] = []
        while self.step < config.steps:
            if self.guiding and self.guiding.is_due(self.step):
                self._start_guiding(self.guiding)
            unread.append(update(self._feed.begin(self.step)))
            self.step += 1
            save = self.step % config.checkpoint_every == 0 or self.step == config.steps
            measure = len(self._held) > 0 and self.step in measure_at
            if not (save or measure or self.is_scored() or self.step in align_at or self.step % read_every == 0):
                continue
            self._record(unread)
            unread = []
            if self.step in align_at:
                self._align()
            if self._table and self.step == config.steps:
                self._table.finish()
            elif config.alignments and self.step == config.steps:
                self._silence_collapsed()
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
        return every is not None and (self.step % every == 0 or self.step == self.config.steps)

    def encode(self, rows: np.ndarray) -> Encoded:
        with evaluating(self.model):
            return encode_rows(self.model, lambda part: self._feed.batch({"rows": part}), rows)

    @torch.no_grad()
    def measure(self, rows: np.ndarray) -> dict[str, float]:
        """The final objective's terms on the given items."""
        self.runtime.seed(self.config.seed)
        one, total = torch.ones((), device=self.runtime.device), 0
        rows = np.resize(rows, max(len(rows), self.config.entry.smallest_batch))
        with evaluating(self.objective):
            for part in np.array_split(rows, max(1, len(rows) // self.config.batch_size)):
                draw = plain_draw(self.config, self._feed.dataset.factors, part)
                batch = self._feed.batch(
                    draw | ({"labelled_rows": np.resize(self.guiding.seen, len(part))} if self.guiding else {})
                )
                total += self.objective(Batch(batch, progress=one, warmth=one))[1] * (len(part) / len(rows))
        named = by_name(self.objective.logged, torch.as_tensor(total).cpu().numpy())
        return {name: float(value) for name, value in named.items() if not value.ndim}

    def _sample(self, rows: np.ndarray, salt: int = 0) -> np.ndarray:
        return np.random.default_rng(salt).choice(rows, min(len(rows), self._sample_size), replace=False)

    def _record(self, unread: list[Tensor]) -> None:
        names, values = self.objective.logged, self.runtime.averaged(torch.stack(unread)).cpu().numpy()
        for step, row in enumerate(values, self.step - len(values) + 1):
            if not (finite := np.isfinite(row)).all():
                raise self._diverged(step, f"the term '{names[finite.argmin()]}' became {row[finite.argmin()]}")
            self.history.add(step, names, row)

    def _check_weights(self) -> None:
        for name, weight in self.objective.named_parameters():
            if not weight.isfinite().all():
                raise self._diverged(self.step, f"the weights '{name}' are no longer finite")

    def _diverged(self, step: int, cause: str) -> JobError:
        return JobError(f"Training diverged at step {step:,}: {cause}. Try a lower --lr than {self.config.lr:g}.")

    def _start_guiding(self, guiding: Guiding) -> None:
        self.runtime.seed(self.config.seed)
        guiding.label_all()
        if self._table:
            self._table.start(guiding.term.targets)
        else:
            self.model.restart_latents()
        self.runtime.copy_from_first(self.objective)

    def _silence_collapsed(self) -> None:
        """A collapsed latent's mean still wiggles with the input, which looks like information and is of no use."""
        codes = self.encode(self.sample_rows)
        collapsed = ~codes.active() if (kl := codes.kl()) is None else kl < COLLAPSED_KL
        for index in np.flatnonzero(collapsed) if codes.active().any() else ():
            if codes.latents[index].kind in ("gaussian", "radius", "quantised"):
                self.model.drop(int(index))

    def _align(self) -> None:
        if self._table and self.step >= self.config.warm_up * self.config.steps:
            self._table.prune()
        rows = self._sample(self._rows, self.step)
        if self.model.latent.kind == "quantised":
            align_unrounded(self.model, self._feed.batch({"rows": rows}), self.runtime)
            return
        align_model(
            self.model, self.encode(rows), self.runtime, cuts_rings(self.config, self.step), 5 if self._table else 1
        )
