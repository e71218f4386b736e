"""Runs tasks as a Slurm job array, through submitit."""

import hashlib
import importlib.util
import logging
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path
from typing import Any

from disvae_cli.config.errors import DisvaeError, JobError, notes
from disvae_cli.config.process import tune_process
from disvae_cli.config.sweep import Cluster
from disvae_cli.sweeps.task import Task, perform
from disvae_cli.sweeps.workers import Finish

LOGS = "slurm"
MOST_TIMEOUTS = 50
# Slurm's warning signal may follow the SIGTERM of a pre-emption. After a cancellation, none does.
WARNING_WAIT_SECONDS = 3
LONGEST_QUEUE_WAIT_SECONDS = 60
# The options of sbatch that need no value.
SWITCHES = (
    *("contiguous", "exclusive", "get-user-env", "hold", "ignore-pbs", "nice", "no-kill", "no-requeue", "overcommit"),
    *("oversubscribe", "propagate", "quiet", "reboot", "requeue", "spread-job", "use-min-nodes", "verbose", "wait"),
)


def check_cluster(cluster: Cluster) -> None:
    if importlib.util.find_spec("submitit") is None:
        raise DisvaeError("--slurm needs submitit. Install it with: pip install submitit")
    if not all(map(shutil.which, ("sbatch", "srun", "squeue"))):
        raise DisvaeError("--slurm needs sbatch, srun and squeue, which are not on the PATH. Run it on a login node.")
    _sbatch_options(cluster)


def check_no_jobs(folder: Path) -> None:
    """Jobs outlive a sweep that loses its terminal."""
    if _queued(folder):
        raise DisvaeError(
            f"This sweep still has jobs in Slurm's queue. Wait for them, or stop them: scancel --name {_name(folder)}"
        )


def run_on_slurm(tasks: list[Task], folder: Path, cluster: Cluster, jobs: int | None, finish: Finish) -> None:
    import submitit

    executor = submitit.SlurmExecutor(folder / LOGS, max_num_timeout=MOST_TIMEOUTS)
    executor.update_parameters(
        job_name=_name(folder),
        partition=cluster.partition,
        gpus_per_node=cluster.gpus or None,
        cpus_per_task=cluster.cpus,
        time=cluster.time_limit,
        array_parallelism=jobs or len(tasks),
        stderr_to_stdout=True,
        setup=[f"export OMP_NUM_THREADS={cluster.cpus} SRUN_CPUS_PER_TASK={cluster.cpus}"],
        additional_parameters={"requeue": True, **_sbatch_options(cluster)},
    )
    try:
        submitted = executor.map_array(_Job(), tasks)
        notes.info(f"Submitted {len(tasks)} run(s) as Slurm job {submitted[0].job_id.partition('_')[0]}.")
        _wait(list(zip(submitted, tasks, strict=True)), folder, finish)
    except submitit.core.utils.FailedJobError as error:
        raise JobError(f"Slurm refused the job. {str(error).strip()}") from None
    except KeyboardInterrupt:
        subprocess.run(["scancel", "--name", _name(folder)], check=False)  # sends SIGTERM, on which each run saves
        while _queued(folder):
            time.sleep(1)
        raise


def _wait(waiting: list[tuple[Any, Task]], folder: Path, finish: Finish) -> None:
    """submitit's own waiting needs Slurm's accounting to see that a job was killed; the queue is always there."""
    started = next_look = time.monotonic()
    gone: set[str] = set()
    while waiting:
        time.sleep(1)
        lost = set()
        if (now := time.monotonic()) >= next_look and (queued := _queued(folder)) is not None:
            next_look = now + min(LONGEST_QUEUE_WAIT_SECONDS, (now - started) / 10)
            # A job counts as lost on the second look, since its result may be slow to cross a network disk.
            absent = {job.job_id for job, _ in waiting} - queued
            gone, lost = absent, absent & gone
        ended = {job.job_id: job.paths.result_pickle.exists() for job, _ in waiting}
        for job, task in waiting:
            if ended[job.job_id] and job.exception() is None:
                finish(task, job.result())
            elif ended[job.job_id] or job.job_id in lost:
                finish(task, f"Slurm job {job.job_id} ended before the run did. See {job.paths.stdout}")
        waiting = [(job, task) for job, task in waiting if not ended[job.job_id] and job.job_id not in lost]


def _name(folder: Path) -> str:
    return "disvae-" + hashlib.sha256(bytes(folder.resolve())).hexdigest()[:8]


def _queued(folder: Path) -> set[str] | None:
    """The ids of this sweep's waiting and running jobs, or None if Slurm does not answer."""
    command = ["squeue", "--noheader", "--array", "--all", "--format=%i", "--name", _name(folder)]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if answer.returncode else set(answer.stdout.split())


def _sbatch_options(cluster: Cluster) -> dict[str, str | bool]:
    words: list[str] = []
    for part in cluster.sbatch:  # which was split at every comma, also those of exclude=n1,n2
        if words and "=" in words[-1] and part not in SWITCHES and not re.match(r"-|[a-z][a-z_-]*=", part):
            words[-1] += f",{part}"
        else:
            words.append(part)
    options: dict[str, str | bool] = {}
    for word in words:
        name, equals, value = word.lstrip("-").partition("=")
        if name in ("job-name", "array", "output", "signal") or not name.replace("-", "").isalnum():
            raise DisvaeError(f"--sbatch cannot set '{word}'. Give options such as account=lab,mem=8G.")
        options[name] = value if equals else True
    return options


class _Job:
    """submitit answers Slurm's warning by requeueing at once. This holds the warning back until the run has saved."""

    def __call__(self, task: Task) -> str | None:
        from submitit import JobEnvironment

        tune_process()
        notes.addHandler(logging.StreamHandler())
        notes.setLevel(logging.INFO)
        warning, warned = signal.Signals[f"SIG{JobEnvironment.USR_SIG}"], []

        def stop(*_: object) -> None:
            warned.append(True)
            signal.raise_signal(signal.SIGTERM)

        def interrupt(*_: object) -> None:
            signal.signal(signal.SIGTERM, lambda *_: None)
            raise KeyboardInterrupt

        signal.signal(signal.SIGTERM, interrupt)
        requeue = signal.signal(warning, stop)
        try:
            return perform(task, lambda _: stop() if warned else None)
        except KeyboardInterrupt as stopped:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            notes.info(str(stopped) or "Stopped.")
        if not warned:
            time.sleep(WARNING_WAIT_SECONDS)
        if warned:
            signal.signal(warning, requeue)
            signal.raise_signal(warning)
        raise SystemExit(128 + signal.SIGTERM)  # leaves no result, since Slurm may requeue the job by itself

    def checkpoint(self, task: Task) -> Any:
        """What submitit runs after requeueing: the same task, which resumes from its folder."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, task)
