"""disvae's captured step beside a plain eager loop, on the same GPU."""

import tempfile
from functools import partial
from pathlib import Path

import torch

from benchmarks.contenders import plain_training
from benchmarks.peers import write_grid
from benchmarks.plain import LR
from benchmarks.timing import compare, describe_machine
from disvae_cli import train

STEPS, ROUNDS = 10_000, 3


def disvae_training(grid: Path, steps: int = STEPS, **options: object) -> float:
    """Steps a second over a whole run, the capture and the checkpoints included."""
    run = train(data=grid, steps=steps, lr=LR, device="cuda", out=grid.with_name("run"), force=True, **options)
    return run.summary()["steps_per_second"]


def main() -> None:
    if not torch.cuda.is_available():
        print("Skipped: there is no CUDA device.")
        return
    describe_machine()
    print(torch.cuda.get_device_name())
    with tempfile.TemporaryDirectory() as scratch:
        grid = Path(scratch, "grid.h5")
        write_grid(grid)
        contenders = {
            "plain": partial(plain_training, str(grid), "800", "cuda"),
            "disvae": partial(disvae_training, grid, arch="burgess", recipe="paper", steps=1500),
            "disvae --cuda-graph": partial(disvae_training, grid, arch="burgess", recipe="paper", cuda_graph=True),
        }
        compare("Training steps a second", contenders, "plain", ROUNDS)


if __name__ == "__main__":
    main()
