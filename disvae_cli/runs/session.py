"""One session of a run, from its start or its last checkpoint until it ends or is interrupted."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from disvae_cli import __version__
from disvae_cli.config.errors import DisvaeError, JobError, Progress, examples, notes, quietly
from disvae_cli.config.training import Config
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.rows import hold_out
from disvae_cli.data.studies import training_rows
from disvae_cli.files.names import CHECKPOINT
from disvae_cli.records.checkpoint import TRACKED, Arrays, Facts
from disvae_cli.records.codes import ACTIVE_KL
from disvae_cli.records.latents import Latent
from disvae_cli.records.preprocessing import Preprocessing
from disvae_cli.runs.outputs import Inputs
from disvae_cli.runs.resolution import resolved, starting_run, supervision_of, training_data
from disvae_cli.runs.run import Run
from disvae_cli.runs.status import Interrupted, Status
from disvae_cli.runs.watching import Board, with_scores
from disvae_cli.runs.weights import as_arrays, load_tensors
from disvae_cli.store import run_folder
from disvae_cli.store.checkpoint import write_checkpoint
from disvae_cli.store.run_folder import default_name
from disvae_cli.training.runtime import Runtime, training_runtime
from disvae_cli.training.trainer import Trainer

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
    with ExitStack() as stack:
        runtime = stack.enter_context(training_runtime(config.device, config.precision))
        leads = runtime.rank == 0
        if not leads:
            stack.enter_context(quietly())
        earlier = previous or starting_run(config)
        dataset = training_data(config, earlier, array, reading if leads else None)
        runtime = runtime.suited_to(config, dataset.preprocessing.is_table, config.precision)
        rows, held = training_rows(config, dataset), hold_out(len(dataset), config.holdout)[1]
        config = resolved(config, dataset, rows)
        if previous is None:
            dataset = replace(dataset, preprocessing=dataset.preprocessing.for_likelihood(config.likelihood))
            _tell_kinds(dataset.preprocessing)
        supervision = supervision_of(config, dataset, rows)
        stack.enter_context(runtime.repeatable(config.seed))
        stack.enter_context(runtime.cores(config))
        stack.enter_context(threadpool_limits(1, "blas"))  # NumPy's idle threads spin too
        if previous is not None:
            _check_continuation(previous, config, dataset, supervision, runtime)
        trainer = Trainer(config, dataset, rows, held, runtime)
        if previous is not None:
            for group, tensors in trainer.tensors().items():
                if previous.config.rings != config.rings:  # the layer is new, and starts as the identity
                    tensors = {name: tensor for name, tensor in tensors.items() if "rings." not in name}
                load_tensors(previous, group, tensors)
            trainer.restore_curves(previous.step, previous.history, previous.holdout)
        elif earlier is not None:
            _take_weights(earlier, trainer.tensors()["model"], config.guide != earlier.config.guide)

        runtime.anyone(False)  # every process has seen the folder as it was, before the first one writes to it
        if folder is None:
            folder = run_folder.fresh_folder(default_name(config)) if leads else run_folder.RUNS
        path = folder / CHECKPOINT
        if leads:
            stack.enter_context(run_folder.locked(folder))
            Inputs().run_folder(folder, may_replace)  # again, now that no other process can take it
            if not path.exists():
                run_folder.write_config(folder, config.to_dict())
        if previous is None and "beta" in config.automatic and config.method == "beta-vae" and config.recipe == "fast":
            notes.info(f"Chose --beta {config.method_options['beta']:g} for this data.")
        notes.info(
            f"Training {config.title}: {config.steps:,} steps of {config.batch_size} on {len(rows):,} items, "
            f"{config.arch} networks, {runtime.device.type} {runtime.precision}, into {folder}"
        )

        facts = Facts(
            step=0,
            items=len(rows),
            fingerprint=dataset.fingerprint,
            supervision=supervision,
            seconds=0.0,
            device=runtime.device.type,
            precision=runtime.precision,
            world_size=runtime.world_size,
            versions={"disvae": __version__, "torch": str(torch.__version__)},
            terms={},
            own_model=not trainer.model.is_plain,
        )
        if previous is not None:
            facts = replace(facts, seconds=previous.facts.seconds, aligned_afterwards=previous.facts.aligned_afterwards)
            facts = replace(facts, weights_id=previous.facts.weights_id * (previous.step == config.steps))
        run = _train(
            trainer,
            Run(path, config, dataset.preprocessing, facts, previous.latents if previous else (), {}),
            dataset,
            previous.score_history if previous else {},
            progress if leads else None,
        )
    if run.step < config.steps:
        raise Interrupted(run)
    if leads and not run.sample.active().any():
        notes.warning(run.collapse_advice)
    return run


def _tell_kinds(form: Preprocessing) -> None:
    for kind, title in (("count", "Counts, given each row's total"), ("binary", "Binary"), ("category", "Categorical")):
        if names := [name for name, own in zip(form.columns, form.kinds, strict=True) if own == kind]:
            notes.info(f"{title}: {len(names):,} column(s), {examples(names, 6)}")


def _take_weights(earlier: Run, tensors: dict[str, torch.Tensor], has_other_guides: bool) -> None:
    stored, reading = dict(earlier.arrays["model"]), "decoder.entry.weight"
    if has_other_guides:  # their inputs come last, and start afresh
        kept = min(stored[reading].shape[1], tensors[reading].shape[1])
        stored[reading] = np.pad(stored[reading][:, :kept], [(0, 0), (0, tensors[reading].shape[1] - kept)])
    shared = {name: tensor for name, tensor in tensors.items() if name in stored or "rings." not in name}
    if any(name not in stored or stored[name].shape != tensor.shape for name, tensor in shared.items()):
        raise DisvaeError(f"The weights of {earlier.name} do not fit these settings. Keep its kind of latents.")
    for name, tensor in shared.items():
        tensor.copy_(torch.from_numpy(stored[name]))


def _train(
    trainer: Trainer, blank: Run, dataset: Dataset, scores: Arrays, progress: Callable[[Status], None] | None
) -> Run:
    """Run the loop, and score and save whenever it is time to."""
    config, leads = trainer.config, trainer.runtime.rank == 0
    first_step, started, shown, run = trainer.step, time.perf_counter(), 0.0, None
    with ExitStack() as stack:
        interrupted = stack.enter_context(_deferred_interrupts())
        if board := Board(blank.path.parent, first_step) if config.tensorboard and leads else None:
            stack.enter_context(board.writer)
        # A run that has already finished is only saved again, which mends a config.yaml that a kill left behind.
        for save in trainer.run(interrupted.is_set) if trainer.step < config.steps else [True]:
            now = time.perf_counter()
            if leads and trainer.step > first_step and trainer.is_scored():
                scores = with_scores(scores, _snapshot(trainer, blank, now - started, {}), dataset)
            is_shown = trainer.step > first_step and now - shown > STATUS_SECONDS
            shown = now if is_shown else shown
            if progress is not None and is_shown:
                progress(_status(trainer, (trainer.step - first_step) / (now - started)))
            if board and (is_shown or save):
                history = {name: curve[: None if save else -1] for name, curve in trainer.history.arrays().items()}
                for group, curves in {"training": history, "held_out": trainer.holdout, "scores": scores}.items():
                    board.write(group, curves)
            if save:
                run = _snapshot(trainer, blank, now - started, scores)
                if leads:
                    write_checkpoint(run.path, run)
                    run_folder.write_config(run.path.parent, run.config.to_dict())
    assert run is not None
    return run


def _status(trainer: Trainer, speed: float) -> Status:
    recent = trainer.history.recent()
    kl = recent.pop("kl_per_latent", None)
    terms = {name: float(value) for name, value in recent.items()}
    return Status(
        trainer.step, trainer.config.steps, terms, None if kl is None else int((kl >= ACTIVE_KL).sum()), speed
    )


def _with_names(latents: tuple[Latent, ...], earlier: tuple[Latent, ...]) -> tuple[Latent, ...]:
    return tuple(replace(one, name=old.name) for one, old in zip(latents, earlier or latents, strict=True))


def _snapshot(trainer: Trainer, blank: Run, seconds: float, scores: Arrays) -> Run:
    rows = trainer.sample_rows
    codes, terms = trainer.encode(rows), trainer.measure(rows)
    if not np.isfinite([*terms.values(), codes.mean.sum()]).all():
        raise JobError(f"Training diverged at step {trainer.step:,}: the loss is no longer finite. Try a lower --lr.")
    sample = {"rows": rows, "mean": codes.mean} | ({} if codes.logvar is None else {"logvar": codes.logvar})
    arrays = {group: as_arrays(tensors) for group, tensors in trainer.tensors().items()}
    arrays |= {"history": trainer.history.arrays(), "holdout": trainer.holdout, "sample": sample}
    arrays["history"] |= {TRACKED + name: curve for name, curve in scores.items()}
    if trainer.guiding:
        arrays["guide"] = {"seen": trainer.guiding.seen}
    # Batches and noise follow from these two numbers alone.
    arrays["random"] = {"seed_and_step": np.array([trainer.config.seed, trainer.step])}
    facts = replace(blank.facts, step=trainer.step, seconds=blank.facts.seconds + seconds, terms=terms)
    return replace(blank, facts=facts, latents=_with_names(codes.latents, blank.latents), arrays=arrays)


def _check_continuation(previous: Run, config: Config, dataset: Dataset, supervision: str, runtime: Runtime) -> None:
    facts = previous.facts
    if dataset.fingerprint != facts.fingerprint:
        raise DisvaeError(
            f"{config.data} is not the data that this run was trained on: its items have changed. "
            "Point --data at the original, or start a new run."
        )
    if supervision != facts.supervision:
        raise DisvaeError("The labels or pairs that this run trains on have changed. Restore them, or start a new run.")
    if runtime.world_size != facts.world_size:
        raise DisvaeError(
            f"This run was trained by {facts.world_size} process(es), and another number would change its batches. "
            f"Continue it with {facts.world_size}."
        )
    if (runtime.device.type, runtime.precision) != (facts.device, facts.precision):
        notes.warning(f"This run began on {facts.device} {facts.precision}, so it will not continue bit for bit.")
    if config.steps != previous.config.steps:
        notes.info(f"The schedules now stretch over {config.steps:,} steps.")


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
