"""One session of a run, from its start or its last checkpoint until it ends or is interrupted."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from disvae_cli.config.errors import JobError, Progress, examples, notes, quietly
from disvae_cli.config.training import Config
from disvae_cli.core.scales import TAIL
from disvae_cli.data.rows import in_blocks
from disvae_cli.files.names import CHECKPOINT
from disvae_cli.records.codes import ACTIVE_KL
from disvae_cli.runs.outputs import Inputs
from disvae_cli.runs.run import Interrupted, Run, Status
from disvae_cli.runs.seen import Seen
from disvae_cli.runs.sessions.monitoring import Board, with_scores
from disvae_cli.runs.sessions.setup import Setup
from disvae_cli.runs.sessions.snapshot import snapshot
from disvae_cli.store import run_folder
from disvae_cli.store.checkpoint import write_checkpoint
from disvae_cli.store.run_folder import default_name
from disvae_cli.training.inference import batches, evaluating
from disvae_cli.training.runtime import training_runtime
from disvae_cli.training.stages.stage import Training
from disvae_cli.training.trainer import Diverged, Trainer

STATUS_SECONDS = 0.2


def train_session(
    config: Config,
    array: np.ndarray | None,
    previous: Run | None,
    folder: Path | None,
    may_replace: bool,
    progress: Callable[[Status], None] | None,
    reading: Progress,
) -> Run:
    """`previous` is the run to resume. Of several processes, only the first speaks and writes."""
    with ExitStack() as stack:
        runtime = stack.enter_context(training_runtime(config.device, config.precision))
        if runtime.rank:
            stack.enter_context(quietly())
            progress = reading = None
        setup = Setup(config, array, previous, runtime, reading)
        stack.enter_context(setup.runtime.repeatable(config.seed))
        stack.enter_context(setup.runtime.cores(setup.config))
        stack.enter_context(threadpool_limits(1, "blas"))  # NumPy's idle threads spin too
        trainer = setup.trainer()
        runtime.anyone(False)  # every process has seen the folder as it was, before the first one writes to it
        if runtime.rank:
            folder = folder or run_folder.RUNS
        else:
            folder = folder or run_folder.fresh_folder(default_name(setup.config))
            stack.enter_context(run_folder.locked(folder))
            Inputs().run_folder(folder, may_replace)  # again, now that no other process can take it
            if not (folder / CHECKPOINT).exists():
                run_folder.write_config(folder, setup.config.to_dict())
        setup.announce(folder, trainer.training.ends_early)
        try:
            run = _train(trainer, setup.blank_run(trainer, folder), setup.seen, progress)
        except Diverged as error:
            raise JobError(f"{error} {_advice_on_divergence(trainer.training)}") from None
        if not run.is_finished:
            raise Interrupted(run)
        _tell_outcome(run, trainer)
    return run


def _train(trainer: Trainer, blank: Run, seen: Seen, progress: Callable[[Status], None] | None) -> Run:
    """Run the loop, and score and save whenever it is time to."""
    config, leads, scores = trainer.config, trainer.runtime.rank == 0, blank.score_history
    first_step, started, last_shown = trainer.step, time.perf_counter(), 0.0
    with ExitStack() as stack:
        interrupted = stack.enter_context(_deferred_interrupts())
        board = stack.enter_context(Board(blank.path.parent, first_step)) if config.tensorboard and leads else None
        # A run that has already finished is only saved again, which mends a config.yaml that a kill left behind.
        for save in [True] if trainer.is_finished else trainer.run(interrupted.is_set):
            seconds, has_moved = time.perf_counter() - started, trainer.step > first_step
            if leads and has_moved and trainer.is_scored():
                scores = with_scores(scores, snapshot(trainer, blank, seen, seconds, {}), trainer.training.dataset)
            is_shown = has_moved and started + seconds - last_shown > STATUS_SECONDS
            if is_shown:
                last_shown = started + seconds
            if is_shown and progress is not None:
                progress(_status(trainer, (trainer.step - first_step) / seconds))
            if board and (is_shown or save):
                # The history's last point is final only once its window is full.
                history = {name: curve if save else curve[:-1] for name, curve in trainer.history.arrays().items()}
                board.write({"training": history, "held_out": trainer.holdout, "scores": scores})
            if save:
                run = snapshot(trainer, blank, seen, seconds, scores)
                if leads:
                    write_checkpoint(run.path, run)
                    run_folder.write_config(run.path.parent, run.config.to_dict())
    return run


def _advice_on_divergence(training: Training) -> str:
    advice = f"Try a lower --lr than {training.config.lr:g}."
    items, shape = training.dataset.items, training.model.shape
    if not training.model.likelihood.is_standardised:
        return advice
    blocks = in_blocks(training.rows, shape)
    farthest = np.concatenate([np.abs(np.nan_to_num(items[block])).max(1) for block in blocks])
    order = np.argsort(-farthest)[:3]
    if farthest[order[0]] < TAIL / 2:
        return advice
    rows = training.dataset.captions(training.rows[order[farthest[order] >= TAIL / 2]])
    return (
        f"The likely cause is the rows {examples(rows)}, with cells up to {farthest.max():.3g} standard deviations "
        f"out. Check them. {advice}"
    )


def _tell_outcome(run: Run, trainer: Trainer) -> None:
    if not run.sample.active().any():
        notes.warning(run.collapse_advice)
    for latent in run.latents:
        if latent.kind == "angle":
            notes.info(f"{latent.name} is an angle: its two ends meet.")
        if latent.classes:
            notes.info(f"{latent.name} is a class latent, with {len(latent.classes)} classes.")
    if not run.config.entry.is_built_in:
        _check_own_sampling(run, trainer)


def _check_own_sampling(run: Run, trainer: Trainer) -> None:
    """Every other command samples from the latent space. A plug-in that samples otherwise would be scored wrongly."""
    training, logged = trainer.training, run.facts.terms.get("reconstruction")
    if logged is None:
        return
    rows = run.sample_rows
    with torch.no_grad(), evaluating(trainer.model):
        losses = [
            trainer.model.reconstruction(trainer.model.posterior(batch).sample(), batch)
            for batch in (training.batch(rows[part]) for part in batches(trainer.model, len(rows)))
        ]
    own = float(torch.cat(losses).mean())
    if own - logged > max(1.0, 0.25 * abs(logged)):
        notes.warning(
            f"{run.config.method} logs a reconstruction loss of {logged:.4g}, but its model alone gives {own:.4g}, and "
            "that is what the other commands use. If it changes `forward.sample`, declare a latent `Space` instead."
        )


def _status(trainer: Trainer, speed: float) -> Status:
    recent = trainer.history.recent()
    kl = recent.pop("kl_per_latent", None)
    terms = {name: float(value) for name, value in recent.items()}
    return Status(
        trainer.step, trainer.config.steps, terms, None if kl is None else int((kl >= ACTIVE_KL).sum()), speed
    )


@contextmanager
def _deferred_interrupts() -> Iterator[threading.Event]:
    """Turn Ctrl-C, SIGTERM and a closed terminal into a request that the loop answers between steps."""
    interrupted = threading.Event()
    signals = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signals.append(signal.SIGHUP)
    if threading.current_thread() is not threading.main_thread():
        signals = []
    before = {number: signal.signal(number, lambda *_: interrupted.set()) for number in signals}
    try:
        yield interrupted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
