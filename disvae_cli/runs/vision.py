"""A frozen vision model from Hugging Face's transformers. Only safetensors are read, and none of its own code is run.

The model's own image processor prepares the pictures, and its own pooled output is their features.
"""

import hashlib
import inspect
import math
import os
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from disvae_cli.config.errors import DisvaeError, Progress, examples, notes
from disvae_cli.data.dataset import Dataset
from disvae_cli.training.runtime import choose_runtime

# These give their class token and their mean patch token, as DINOv2's own classifier takes them. Their pooled output
# is the class token alone, or a layer that was never trained.
PLAIN_VITS = ("dinov2", "dinov2_with_registers", "dinov3_vit", "vit", "deit", "vit_mae", "vit_msn")
# These take pictures of any size. Features stay telling at half a model's own side, and cost a fifth as much.
ANY_SIZE = (*PLAIN_VITS, "resnet")
LEAST_SHARE, USUAL_SIDE, PIXELS_AT_ONCE = 0.5, 224, 1 << 19
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
ADVICE = "Try --features facebook/dinov2-small"


class VisionModel:
    def __init__(self, name: str, revision: str | None = None) -> None:
        if find_spec("transformers") is None:
            raise DisvaeError("--features needs the features extra. Install it with: pip install transformers")
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        is_folder = os.path.isdir(name)
        self.name = os.path.abspath(name) if is_folder else name
        folder = Path(self.name) if is_folder else _snapshot(name, revision)
        try:
            self.model = _load_model(name, folder)
            self.kind = self.model.config.model_type
            self.processor = _load_processor(name, folder, self.kind)
        except ImportError as error:
            raise DisvaeError(f"{name} needs another package: {' '.join(str(error).split())}") from None
        except (OSError, ValueError, RuntimeError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise DisvaeError(
                f"Cannot use {name}: {cause} It must have safetensors weights, and need no code of its own."
            ) from None
        self.record = {
            "model": self.name,
            "revision": "" if is_folder else folder.name,
            "digest": _digest(folder, self.kind, self.processor.to_dict()),
        }

    def size_for(self, height: int, width: int) -> tuple[int, int]:
        """The size at which pictures are kept, before the processor sees them."""
        if self.kind not in ANY_SIZE:
            # The processor resizes and crops, so pictures keep their shape, and lose only the detail that it would.
            shrinkage = min(1, max(self._prepared_size(height, width)) / min(height, width))
            return round(height * shrinkage), round(width * shrinkage)
        # A square of whole patches, near the pictures' own size, from half of the model's own side to all of it.
        own = min(getattr(self.model.config, "image_size", USUAL_SIDE), USUAL_SIDE)
        patch = getattr(self.model.config, "patch_size", 16)
        side = np.clip(math.sqrt(height * width), LEAST_SHARE * own, own)
        side = patch * max(1, round(side / patch))
        return side, side

    @torch.inference_mode()
    def features(self, pictures: Dataset, progress: Progress) -> np.ndarray:
        height, width, channels = pictures.preprocessing.shape
        if channels not in (1, 3):
            raise DisvaeError(f"--features needs grey or RGB pictures, and not {pictures.preprocessing.describe()}.")
        runtime, count = choose_runtime(), len(pictures)
        self.model.to(runtime.device, runtime.dtype)
        batch_size = max(1, PIXELS_AT_ONCE // math.prod(self._prepared_size(height, width)))
        parts = []
        for start in range(0, count, batch_size):
            stop = min(start + batch_size, count)
            pixels = self._prepared(pictures.items[np.arange(start, stop)])
            pixels = pixels.to(runtime.device, runtime.dtype, memory_format=torch.channels_last)
            try:
                parts.append(self._pooled(pixels).cpu().numpy())
            except (ValueError, RuntimeError, TypeError) as error:
                raise DisvaeError(f"{self.name} cannot take these pictures: {error}. {ADVICE}") from None
            if progress:
                progress(stop, count)
        return np.concatenate(parts)

    def _prepared(self, pictures: np.ndarray) -> Tensor:
        """N x H x W x C bytes, grey or RGB, to the model's N x 3 x H x W input."""
        coloured = np.broadcast_to(pictures, (*pictures.shape[:3], 3))
        return self.processor(list(map(Image.fromarray, coloured)), return_tensors="pt")["pixel_values"]

    def _prepared_size(self, height: int, width: int) -> tuple[int, ...]:
        return self._prepared(np.zeros((1, height, width, 3), np.uint8)).shape[-2:]

    def _pooled(self, pixels: Tensor) -> Tensor:
        """N x features."""
        if self.kind == "resnet":  # its own pooling, but without rounding the mean to half precision
            return self.model(pixel_values=pixels).last_hidden_state.float().mean((2, 3))
        if self.kind not in PLAIN_VITS:
            pooled = getattr(self.model(pixel_values=pixels), "pooler_output", None)
            if pooled is None:
                raise DisvaeError(f"{self.name} does not pool a picture into one vector. {ADVICE}")
            return pooled.flatten(1).float()
        patches = math.prod(side // self.model.config.patch_size for side in pixels.shape[2:])
        options: dict[str, Any] = {}
        if "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters:
            options["interpolate_pos_encoding"] = True
        if self.kind == "vit_mae":  # which would hide patches at random, and shuffle the rest by this noise
            self.model.config.mask_ratio = 0.0
            options["noise"] = torch.arange(patches, device=pixels.device).expand(len(pixels), -1)
        tokens = self.model(pixel_values=pixels, **options).last_hidden_state.float()
        return torch.cat([tokens[:, 0], tokens[:, -patches:].mean(1)], 1)  # any registers lie between the two


def _load_model(name: str, folder: Path) -> Any:
    from transformers import AutoModel

    with torch.random.fork_rng([]):
        model, loading = AutoModel.from_pretrained(
            folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
    model = getattr(model, "vision_model", model)
    if "pixel_values" not in inspect.signature(model.forward).parameters:
        raise DisvaeError(f"{name} does not take pictures. {ADVICE}")
    unused = ("pooler.", "embeddings.mask_token") if model.config.model_type in PLAIN_VITS else ()
    if missing := sorted(key for key in loading["missing_keys"] if not key.startswith(unused)):
        raise DisvaeError(f"{name} has no weights for {examples(missing)}, so its features would be random. {ADVICE}")
    return model.eval().requires_grad_(False)


def _load_processor(name: str, folder: Path, kind: str) -> Any:
    from transformers import AutoImageProcessor, BitImageProcessor

    sizing: dict[str, Any] = {"do_resize": False, "do_center_crop": False} if kind in ANY_SIZE else {}
    if _has_processor(folder):
        return AutoImageProcessor.from_pretrained(folder, trust_remote_code=False, **sizing)
    if kind == "dinov2":
        notes.info(f"{name} has no image processor, so it gets the one that DINOv2 was published with.")
        return BitImageProcessor.from_dict(IMAGENET | sizing)
    raise DisvaeError(
        f"{name} does not say how its pictures are prepared. Put its preprocessor_config.json in {folder}, "
        "as its image processor's save_pretrained does."
    )


def _has_processor(folder: Path) -> bool:
    from transformers.utils import is_timm_local_checkpoint

    return any(folder.glob("*processor_config.json")) or is_timm_local_checkpoint(str(folder))


def _digest(folder: Path, kind: str, settings: dict[str, Any]) -> str:
    """Of the weights and the preparation. Checkpoints hold it, so it must change only where the features do."""
    preparation = [np.ravel(settings.get(key, [])).tolist() for key in IMAGENET]
    scaling = [settings.get(key) for key in ("do_rescale", "rescale_factor", "do_normalize")]
    # The first release recorded only the above, and its features were right only in these cases.
    if kind not in ("dinov2", "vit", "vit_msn", "resnet") or scaling != [True, 1 / 255, True]:
        preparation += [scaling, [settings.get(key) for key in ("size", "crop_size", "data_config")]]
    content = hashlib.sha256(repr(preparation).encode())
    for file in sorted(folder.glob("*.safetensors")):
        with file.open("rb") as stream:
            content.update(hashlib.file_digest(stream, "sha256").digest())
    return content.hexdigest()


def _snapshot(name: str, revision: str | None) -> Path:
    """The network is used only if the cache lacks the weights or the image processor."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import GatedRepoError

    fetch = partial(snapshot_download, name, revision=revision or None, allow_patterns=["*.json", "*.safetensors"])
    with suppress(Exception):
        folder = Path(fetch(local_files_only=True))
        if any(folder.glob("*.safetensors")) and _has_processor(folder):
            return folder
    try:
        return Path(fetch())
    except GatedRepoError:
        raise DisvaeError(
            f"{name} is gated. Ask for access on its Hugging Face page, and then log in with `hf auth login`."
        ) from None
    except Exception as error:
        raise DisvaeError(
            f"{name} is no folder, and could not be downloaded ({type(error).__name__}). Check the name, or fetch it "
            f"where there is a network, with `hf download {name} --local-dir FOLDER`, and give that folder."
        ) from None
