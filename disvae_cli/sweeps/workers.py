"""Runs tasks on this machine, in processes that live for the whole sweep so that each imports torch once.

Each worker has its own pipe. Its death closes that pipe and fails only its task; the parent's death closes
the other end, and the worker saves and leaves.
"""

import _thread
import logging
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from disvae_cli.config.errors import DisvaeError, JobError, Progress, notes
from disvae_cli.config.process import tune_process, usable_cores
from disvae_cli.sweeps.task import Task, perform

Report = Callable[[float], None]
Advance = Callable[[Task, float], None]
Finish = Callable[[Task, str | None], None]
PARTS = 100  # of a run, in the progress count
_CLOSED = (EOFError, OSError)


@dataclass(frozen=True)
class Hardware:
    device: str  # its type
    gpus: int
    cores: int

    def share(self, runs: int, jobs: int | None) -> tuple[int, int]:
        """How many runs at once, and the threads of each."""
        jobs = min(runs, jobs or (self.cores if self.device == "cpu" else self.gpus))
        return jobs, max(1, self.cores // jobs)


class Tally:
    """The progress of some runs, and their errors."""

    def __init__(self, done: dict[Path, bool], progress: Progress) -> None:
        self.shares = {folder: PARTS if is_done else 0 for folder, is_done in done.items()}
        self.errors: dict[Path, str] = {}
        self.progress = progress

    def advance(self, task: Task, share: float) -> None:
        self._show(task, min(PARTS - 1, int(PARTS * share)))

    def finish(self, task: Task, error: str | None) -> None:
        if error is not None:
            self.errors[task.folder] = error
            notes.warning("%s failed. %s", task.folder.name, error)
        self._show(task, PARTS)

    def _show(self, task: Task, parts: int) -> None:
        self.shares[task.folder] = parts
        if self.progress:
            self.progress(sum(self.shares.values()), PARTS * len(self.shares))


def run_here(tasks: list[Task], runs: int, jobs: int | None, advance: Advance, finish: Finish) -> None:
    """The threads follow from all `runs` of the sweep, not those left, so that a resumed run computes as it began."""
    from joblib import cpu_count  # which knows of affinity and of containers' quotas

    cores, waiting = cpu_count(), deque(tasks)
    workers: list[_Worker] = []
    busy: dict[_Worker, Task] = {}
    try:
        # Only torch knows of the GPUs. While the first worker finds out, the second need not stand still.
        workers += [_Worker() for _ in range(min(2, len(tasks), jobs or cores))]
        hardware = workers[0].hardware(tasks[0].config.device, cores)
        jobs, threads = hardware.share(runs, jobs)
        jobs, threads = min(jobs, len(tasks)), min(threads, usable_cores())
        notes.info(f"Running {jobs} at once on {hardware.device}, with {threads} thread(s) each.")
        workers += [_Worker() for _ in range(jobs - len(workers))]
        _stop(workers[jobs:])
        del workers[jobs:]
        while waiting or busy:
            for slot, worker in enumerate(workers):
                if waiting and worker not in busy:
                    if not worker.process.is_alive():
                        workers[slot] = worker = _Worker()
                    busy[worker] = task = waiting.popleft()
                    worker.send(partial(_perform_in_slot, task, threads, slot % max(1, hardware.gpus)))
            ready = wait([worker.pipe for worker in busy])
            for worker in [worker for worker in busy if worker.pipe in ready]:
                if isinstance(message := worker.receive(), float):
                    advance(busy[worker], message)
                else:
                    finish(busy.pop(worker), message)
    finally:
        _stop(workers)


class _Worker:
    def __init__(self) -> None:
        # Unlike multiprocessing's spawn, loky does not run the caller's script again in each process.
        from joblib.externals.loky.backend import get_context

        self.pipe, theirs = Pipe()
        self.process = get_context("loky").Process(target=_serve, args=(theirs,))
        with theirs, _deaf_to_ctrl_c():
            self.process.start()

    def send(self, work: Callable[[Report], Any] | None) -> None:
        with suppress(*_CLOSED):  # `receive` reports a death
            self.pipe.send(work)

    def receive(self) -> Any:
        try:
            return self.pipe.recv()
        except _CLOSED:
            self.process.join()
            code = self.process.exitcode
            cause = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"ended with status {code}"
            return f"Its process {cause}. If memory ran out, try fewer --jobs."

    def hardware(self, device: str, cores: int) -> Hardware:
        self.send(partial(_find_hardware, device, cores))
        if isinstance(found := self.receive(), Hardware):
            return found
        raise found if isinstance(found, DisvaeError) else JobError(f"A worker could not start. {found}")


def _stop(workers: list[_Worker]) -> None:
    """Let each save. After a second Ctrl-C, they are killed instead, which loses only the steps since a checkpoint."""
    try:
        for worker in workers:
            worker.send(None)
        for worker in workers:
            worker.process.join()
    finally:
        for worker in workers:
            if worker.process.is_alive():
                os.kill(worker.process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
                worker.process.join()
            worker.pipe.close()


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """A process inherits this, and so prints no traceback if Ctrl-C reaches it while it starts."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def _serve(pipe: Connection) -> None:
    """The worker's life. A request to stop becomes a SIGTERM, on which training saves."""
    tune_process()
    notes.setLevel(logging.ERROR)  # the parent has said what there is to say of the data
    queue: SimpleQueue[Callable[[Report], Any] | None] = SimpleQueue()
    stopping = threading.Event()

    def listen() -> None:
        with suppress(*_CLOSED):
            while work := pipe.recv():
                queue.put(work)
        stopping.set()
        _thread.interrupt_main(signal.SIGTERM)
        queue.put(None)

    def report(share: float) -> None:
        if stopping.is_set():  # again, in case the request came as training ended
            signal.raise_signal(signal.SIGTERM)
            return
        with suppress(*_CLOSED):
            pipe.send(share)

    try:
        with suppress(KeyboardInterrupt, *_CLOSED):
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            threading.Thread(target=listen, daemon=True).start()
            while work := queue.get():
                pipe.send(work(report))
    finally:
        os._exit(0 if stopping.is_set() else 1)  # everything is on disk, and torch is slow to unload


def _find_hardware(device: str, cores: int, _: Report) -> Hardware | Exception:
    try:
        import torch

        from disvae_cli.training.runtime import choose_runtime

        kind = choose_runtime(device).device.type
    except Exception as error:
        return error
    return Hardware(kind, torch.cuda.device_count() if kind == "cuda" else int(kind == "mps"), cores)


def _perform_in_slot(task: Task, threads: int, gpu: int, report: Report) -> str | None:
    os.environ.update(OMP_NUM_THREADS=str(threads), LOCAL_RANK=str(gpu))
    import torch
    from threadpoolctl import threadpool_limits

    torch.set_num_threads(threads)
    with threadpool_limits(threads):
        return perform(task, report)
