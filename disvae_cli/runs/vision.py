"""A frozen vision model from Hugging Face's transformers.

Only safetensors are read, and none of its own code is run.
"""

import hashlib
import inspect
import json
import math
import os
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from disvae_cli.config.errors import DisvaeError, Progress
from disvae_cli.data.dataset import Dataset
from disvae_cli.training.runtime import choose_runtime

# Features stay telling at half a model's own side, and cost a fifth as much. Larger pictures get their detail seen.
LEAST_SHARE, USUAL_SIDE, PIXELS_AT_ONCE = 0.5, 224, 1 << 19
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


class VisionModel:
    def __init__(self, name: str, revision: str | None = None) -> None:
        if find_spec("transformers") is None:
            raise DisvaeError("--features needs the features extra. Install it with: pip install transformers")
        import transformers

        self.name = os.path.abspath(name) if os.path.isdir(name) else name
        folder = Path(self.name if os.path.isdir(name) else _snapshot(name, revision))
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            with torch.random.fork_rng([]):
                torch.default_generator.manual_seed(0)  # for any layer that the files leave out
                model = transformers.AutoModel.from_pretrained(folder, use_safetensors=True, trust_remote_code=False)
        except (OSError, ValueError, RuntimeError, ImportError) as error:
            cause = str(error).partition("\n")[0]
            raise DisvaeError(
                f"Cannot use {name}: {cause} It must have safetensors weights, and need no code of its own."
            ) from None
        self.model = getattr(model, "vision_model", model).eval().requires_grad_(False)
        self.accepted = inspect.signature(self.model.forward).parameters
        if "pixel_values" not in self.accepted:
            raise DisvaeError(f"{name} does not take pictures. Try --features facebook/dinov2-small")
        settings = folder / "preprocessor_config.json"
        self.settings = IMAGENET | (json.loads(settings.read_bytes()) if settings.exists() else {})
        content = hashlib.sha256(repr([self.settings[key] for key in IMAGENET]).encode())
        for file in sorted(folder.glob("*.safetensors")):
            with file.open("rb") as stream:
                content.update(hashlib.file_digest(stream, "sha256").digest())
        self.record = {
            "model": self.name,
            "revision": "" if os.path.isdir(name) else folder.name,
            "digest": content.hexdigest(),
        }

    def size_for(self, height: int, width: int) -> tuple[int, int]:
        """A square of whole patches, near the pictures' own size, from half of the model's own side to all of it."""
        config = self.model.config
        own = min(getattr(config, "image_size", USUAL_SIDE), USUAL_SIDE)
        patch = getattr(config, "patch_size", 16)
        if (
            hasattr(config, "patch_size")
            and config.model_type != "dinov2"
            and "interpolate_pos_encoding" not in self.accepted
        ):
            return config.image_size, config.image_size
        side = patch * max(1, round(min(max(math.sqrt(height * width), LEAST_SHARE * own), own) / patch))
        return side, side

    @torch.inference_mode()
    def features(self, pictures: Dataset, progress: Progress) -> np.ndarray:
        """A transformer's class token and its mean patch token, or a convolutional network's mean activation."""
        if pictures.preprocessing.shape[2] not in (1, 3):
            raise DisvaeError(f"--features needs grey or RGB pictures, and not {pictures.preprocessing.describe()}.")
        runtime, count = choose_runtime(), len(pictures)
        model = self.model.to(runtime.device, runtime.dtype)
        mean, deviation = (runtime.tensor(np.array(self.settings[key], np.float32)) for key in IMAGENET)
        more = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in self.accepted else {}
        parts, size = [], max(1, PIXELS_AT_ONCE // math.prod(pictures.preprocessing.shape[:2]))
        for start in range(0, count, size):
            pixels = (
                runtime.tensor(pictures.items[np.arange(start, min(start + size, count))]) / 255 - mean
            ) / deviation
            try:
                hidden = model(
                    pixel_values=pixels.permute(0, 3, 1, 2).to(runtime.dtype), **more
                ).last_hidden_state.float()
            except (ValueError, RuntimeError) as error:
                raise DisvaeError(
                    f"{self.name} cannot take these pictures: {error}. Try another --image-size."
                ) from None
            pooled = hidden.mean((2, 3)) if hidden.ndim == 4 else torch.cat([hidden[:, 0], hidden[:, 1:].mean(1)], 1)
            parts.append(pooled.cpu().numpy())
            if progress:
                progress(min(start + size, count), count)
        return np.concatenate(parts)


def _snapshot(name: str, revision: str | None) -> str:
    """The network is used only for a model that is not in the cache yet."""
    from huggingface_hub import snapshot_download

    fetch = partial(snapshot_download, name, revision=revision or None, allow_patterns=["*.json", "*.safetensors"])
    with suppress(Exception):
        if any(Path(folder := fetch(local_files_only=True)).glob("*.safetensors")):
            return folder
    try:
        return fetch()
    except Exception as error:
        raise DisvaeError(
            f"{name} is no folder, and could not be downloaded ({type(error).__name__}). Check the name, or fetch it "
            f"where there is a network, with `hf download {name} --local-dir FOLDER`, and give that folder."
        ) from None
