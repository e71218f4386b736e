"""One measurement of one contender, in a process of its own: `python -m benchmarks.contenders NAME ARGUMENTS`.

Each prints one number. The peers run through their own trainers and metrics, on arrays that they are handed.
"""

import sys
import tempfile
from typing import Any
from unittest.mock import MagicMock

import h5py
import numpy as np
import torch
from torch import Tensor

from benchmarks.plain import BATCH, BETA, LATENTS, LR, PlainVAE, as_floats, plain_step
from benchmarks.timing import seconds


def _images(path: str, count: int | None = None) -> Tensor:
    with h5py.File(path) as file:
        return torch.from_numpy(file["images"][:count])


def plain_training(path: str, steps: str, device: str = "cpu") -> float:
    """Steps a second. The data is already on the device, and the loss is never read."""
    images, model = _images(path).to(device), PlainVAE().to(device)
    optimiser = torch.optim.Adam(model.parameters(), LR)

    def train(count: int) -> None:
        for _ in range(count):
            loss = plain_step(model, optimiser, as_floats(images[torch.randint(len(images), (BATCH,), device=device)]))
        loss.item()

    train(10)
    return int(steps) / seconds(lambda: train(int(steps)))


def pythae_training(path: str, steps: str) -> float:
    from pythae.data.datasets import BaseDataset
    from pythae.models import BetaVAE, BetaVAEConfig
    from pythae.models.base.base_utils import ModelOutput
    from pythae.models.nn import BaseDecoder, BaseEncoder
    from pythae.trainers import BaseTrainer, BaseTrainerConfig

    plain = PlainVAE()

    class Encoder(BaseEncoder):
        def __init__(self) -> None:
            super().__init__()
            self.layers = plain.encoder

        def forward(self, x: Tensor) -> Any:
            mean, logvar = self.layers(x).chunk(2, 1)
            return ModelOutput(embedding=mean, log_covariance=logvar)

    class Decoder(BaseDecoder):
        def __init__(self) -> None:
            super().__init__()
            self.layers = plain.decoder

        def forward(self, z: Tensor) -> Any:
            return ModelOutput(reconstruction=self.layers(z).sigmoid())

    x = as_floats(_images(path, int(steps) * BATCH))
    config = BetaVAEConfig(input_dim=(1, 64, 64), latent_dim=LATENTS, beta=BETA, reconstruction_loss="bce")
    with tempfile.TemporaryDirectory() as folder:
        trainer = BaseTrainer(
            BetaVAE(config, Encoder(), Decoder()),
            BaseDataset(x, torch.zeros(len(x))),
            training_config=BaseTrainerConfig(output_dir=folder, per_device_train_batch_size=BATCH, learning_rate=LR),
        )
        trainer.prepare_training()
        return int(steps) / seconds(lambda: trainer.train_step(1))


def _import_disent() -> None:
    """disent imports torchvision, which needs a build of its own for each torch, but uses none of it here."""
    import lightning  # noqa: F401  (first, so that it finds torchvision absent)

    for name in ("", ".datasets", ".models", ".transforms", ".transforms.functional"):
        sys.modules["torchvision" + name] = MagicMock(ImageFolder=object)


def _disent_data(images: Tensor, sizes: tuple[int, ...]) -> Any:
    from disent.dataset import DisentDataset
    from disent.dataset.data import ArrayGroundTruthData

    grid = ArrayGroundTruthData(images.numpy(), tuple(f"factor{k}" for k in range(len(sizes))), sizes)
    return DisentDataset(grid, transform=lambda image: as_floats(torch.from_numpy(image))[0])


def disent_training(path: str, steps: str) -> float:
    _import_disent()
    import lightning
    from disent.frameworks.vae import BetaVae
    from disent.model import AutoEncoder, DisentDecoder, DisentEncoder

    images, shape, plain = _images(path, int(steps) * BATCH), (1, 64, 64), PlainVAE()
    encoder, decoder = DisentEncoder(shape, LATENTS, z_multiplier=2), DisentDecoder(shape, LATENTS)
    encoder.layers, encoder.encode = plain.encoder, plain.encoder.forward
    decoder.layers, decoder.decode = plain.decoder, plain.decoder.forward
    model = BetaVae(
        AutoEncoder(encoder, decoder),
        cfg=BetaVae.cfg(optimizer_kwargs={"lr": LR}, recon_loss="bce", loss_reduction="mean_sum", beta=BETA),
    )
    loader = torch.utils.data.DataLoader(_disent_data(images, (len(images),)), BATCH, shuffle=True)
    trainer = lightning.Trainer(
        max_epochs=1, accelerator="cpu", logger=False, enable_checkpointing=False, enable_progress_bar=False
    )
    return int(steps) / seconds(lambda: trainer.fit(model, loader))


def plain_encoding(path: str) -> float:
    """Images a second, at the best of several batch sizes."""
    images, encoder = _images(path), PlainVAE().encoder

    @torch.inference_mode()
    def rate(size: int, count: int) -> float:
        return count / seconds(lambda: torch.cat([encoder(as_floats(part)) for part in images[:count].split(size)]))

    return rate(max((16, 32, 64, 128, 256, 512), key=lambda size: rate(size, 2048)), len(images))


def disvae_encoding(path: str, run: str, precision: str) -> float:
    from disvae_cli.runs.inference import Inference
    from disvae_cli.runs.run import open_run

    images, inference = _images(path).numpy(), Inference(open_run(run), "cpu", precision)
    return len(images) / seconds(lambda: inference.encode(images))


def disent_metrics(path: str, run: str) -> float:
    """Seconds for MIG, SAP, DCI and Factor at their default sizes, with the run's weights in the plain network."""
    _import_disent()
    from disent import metrics

    from disvae_cli.runs.inference import Inference
    from disvae_cli.runs.run import open_run

    with h5py.File(path) as file:
        sizes = tuple(np.max(file["factors"], 0) + 1)
    data, encoder = (
        _disent_data(_images(path), sizes),
        PlainVAE().copy_from(Inference(open_run(run), "cpu").model).encoder,
    )
    four = (metrics.metric_mig, metrics.metric_sap, metrics.metric_dci, metrics.metric_factor_vae)
    with torch.no_grad():
        return seconds(lambda: [metric(data, lambda x: encoder(x)[:, :LATENTS]) for metric in four])


def disvae_metrics(path: str, run: str) -> float:
    from disvae_cli import evaluate

    return seconds(lambda: evaluate(run, data=path, metrics="mig,sap,dci,factor", device="cpu"))


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))
