"""--pose beside pyroVED: the held-out error that each has after a given time, on the same grey images and cores.

Both have 10 latents besides the angle and the shift, and a beta of 1.
"""

import argparse
import logging
import sys
import tempfile
import time
from unittest.mock import MagicMock

import numpy as np
import torch

from benchmarks.timing import heading, row
from disvae_cli import decode, encode, train
from disvae_cli.config.data_options import DataOptions
from disvae_cli.config.errors import notes
from disvae_cli.config.process import tune_process
from disvae_cli.data.load import load_dataset

ITEMS, HELD, LATENTS = 4000, 500, 10


def psnr(drawn: np.ndarray, images: np.ndarray) -> str:
    return f"{-10 * np.log10(np.square(drawn.ravel() - images.ravel() / 255).mean()):.2f}"


def pyroved_rows(training: np.ndarray, held: np.ndarray, epochs: int, seed: int) -> None:
    sys.modules["torchvision"] = sys.modules["torchvision.utils"] = MagicMock()  # only its plots use this
    import pyroved

    x, unseen = (torch.from_numpy(part[..., 0] / np.float32(255)) for part in (training, held))
    model = pyroved.models.iVAE(x.shape[1:], LATENTS, ["r", "t"], seed=seed, dx_prior=0.3)
    trainer, loader, taken = pyroved.trainers.SVItrainer(model), pyroved.utils.init_dataloader(x, batch_size=64), 0.0
    for epoch in range(1, epochs + 1):
        started = time.perf_counter()
        trainer.step(loader)
        taken += time.perf_counter() - started
        if epoch in (epochs // 4, epochs // 2, epochs):
            with torch.no_grad():
                angle, shift, size, content = model.split_latent(model.encode(unseen)[0])
                grid = model.grid.expand(len(unseen), *model.grid.shape)
                places = pyroved.utils.transform_coordinates(grid, angle, (shift * model.t_prior)[:, None], size)
                row("pyroVED", epoch * len(loader), f"{taken:.0f}", psnr(model.decoder(places, content).numpy(), held))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--side", default="32")
    parser.add_argument("--epochs", type=int, default=20, help="of pyroVED")
    parser.add_argument("--steps", default="250,1000", help="of disvae, a run for each")
    parser.add_argument("--seed", type=int, default=10)
    given = parser.parse_args()
    tune_process()
    notes.setLevel(logging.ERROR)
    dataset = load_dataset(DataOptions(given.data, image_size=given.side))
    images = dataset.items[np.random.default_rng(0).permutation(len(dataset))[:ITEMS]]
    held, training = np.split(images.mean(3, keepdims=True).round().astype(np.uint8), [HELD])
    heading("Model", "Steps", "Seconds", "Held-out PSNR")
    for steps in given.steps.split(","):
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            options = {"image_size": given.side, "beta": 1, "steps": steps, "seed": given.seed}
            run = train(data=training, pose="rotation,shift", out=folder, **options)
            taken = time.perf_counter() - started
            row("disvae", steps, f"{taken:.0f}", psnr(decode(run, encode(run, data=held)).values, held))
    pyroved_rows(training, held, given.epochs, given.seed)


if __name__ == "__main__":
    main()
