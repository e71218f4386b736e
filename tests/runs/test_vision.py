"""Each vision model's pictures are prepared, and its features pooled, in its own way."""

import hashlib
import json
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from disvae_cli import DisvaeError
from disvae_cli.config.data_options import DataOptions
from disvae_cli.data.load import load_dataset
from disvae_cli.runs import vision
from disvae_cli.runs.vision import VisionModel
from disvae_cli.training.runtime import choose_runtime

PICTURES = np.random.default_rng(0).integers(256, size=(5, 16, 16, 3), dtype=np.uint8)
MEAN, DEVIATION = [0.1, 0.2, 0.3], [0.9, 0.7, 0.5]
PIXELS = torch.tensor((PICTURES / 255 - MEAN) / DEVIATION).float().permute(0, 3, 1, 2)
VIT = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VIT |= {"image_size": 16, "patch_size": 8}
SWIN = {"image_size": 16, "patch_size": 2, "embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 2}


@pytest.fixture(autouse=True)
def _in_an_empty_folder_at_full_precision(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(vision, "choose_runtime", lambda: choose_runtime(device="cpu", precision="fp32"))


def processor(**settings):
    return transformers.ViTImageProcessor(image_mean=MEAN, image_std=DEVIATION, size=16, **settings)


def saved(kind, settings=VIT, with_processor=True):
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **settings)).eval()
    model.requires_grad_(False).save_pretrained("model")
    if with_processor:
        processor().save_pretrained("model")
    return model


def features(pictures=PICTURES, name="model"):
    model = VisionModel(name)
    return model.features(load_dataset(DataOptions(), None, pictures, None, sizer=model.size_for), None)


def class_and_patches(tokens, first_patch=1):
    return torch.cat([tokens[:, 0], tokens[:, first_patch:].mean(1)], 1)


@pytest.mark.parametrize(
    ("kind", "more", "first_patch"),
    [
        ("dinov2", {}, 1),
        ("vit", {}, 1),
        ("vit_msn", {}, 1),
        ("deit", {}, 2),
        ("dinov2_with_registers", {"num_register_tokens": 3}, 4),
        ("dinov3_vit", {"num_register_tokens": 3}, 4),
    ],
)
def test_only_patches_are_averaged_and_pictures_stay_small(kind, more, first_patch):
    tokens = saved(kind, VIT | more)(PIXELS).last_hidden_state
    np.testing.assert_allclose(features(), class_and_patches(tokens, first_patch), atol=1e-5)
    saved(kind, VIT | more | {"image_size": 518, "patch_size": 14})
    assert VisionModel("model").size_for(16, 16) == (112, 112)
    assert features().shape == (5, 32)


def test_a_masked_autoencoder_sees_every_patch():
    model = saved("vit_mae")
    model.config.mask_ratio = 0.0
    np.testing.assert_allclose(features(), class_and_patches(model(PIXELS).last_hidden_state), atol=1e-5)
    assert np.array_equal(features(), features())


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("siglip_vision_model", VIT),
        ("clip_vision_model", VIT),
        ("swin", SWIN),
        ("convnext", {"num_stages": 2, "hidden_sizes": [4, 8], "depths": [1, 1]}),
        ("resnet", {"embedding_size": 4, "hidden_sizes": [8], "depths": [1], "image_size": 16}),
    ],
)
def test_other_models_give_their_own_pooled_output(kind, settings):
    expected = saved(kind, settings)(PIXELS).pooler_output.flatten(1)
    np.testing.assert_allclose(features(), expected, atol=1e-5)


def test_the_processor_resizes_and_crops_grey_pictures():
    model, grey = saved("clip_vision_model"), PICTURES[:, :10, :, 0]
    own = transformers.CLIPImageProcessor(size={"shortest_edge": 20}, crop_size=16)
    own.save_pretrained("model")
    expected = model(**own(list(map(Image.fromarray, grey)), return_tensors="pt")).pooler_output
    np.testing.assert_allclose(features(grey[..., None]), expected, atol=1e-5)


def test_settings_inside_a_whole_processor_are_used():
    model = saved("siglip_vision_model", with_processor=False)
    Path("model/processor_config.json").write_text(json.dumps({"image_processor": processor().to_dict()}))
    np.testing.assert_allclose(features(), model(PIXELS).pooler_output, atol=1e-5)


def test_released_digests_hold_only_where_the_features_were_right():
    def is_as_released(scale=(MEAN, DEVIATION)):
        weights = hashlib.sha256(Path("model/model.safetensors").read_bytes()).digest()
        released = hashlib.sha256(repr(list(scale)).encode() + weights).hexdigest()
        return VisionModel("model").record["digest"] == released

    saved("dinov2", with_processor=False)
    assert is_as_released(vision.IMAGENET.values())
    saved("dinov2")
    assert is_as_released()
    processor(do_normalize=False).save_pretrained("model")
    assert not is_as_released()
    saved("dinov2_with_registers")
    assert not is_as_released()


def test_what_cannot_be_prepared_or_pooled_is_refused():
    saved("vit", with_processor=False)
    with pytest.raises(DisvaeError, match="how its pictures are prepared"):
        features()
    saved("ijepa")
    with pytest.raises(DisvaeError, match="does not pool"):
        features()
    transformers.AutoConfig.for_model("ijepa", **VIT | {"num_hidden_layers": 2}).save_pretrained("model")
    with pytest.raises(DisvaeError, match="would be random"):
        features()


@pytest.mark.skipif(find_spec("timm") is not None, reason="timm is installed")
def test_a_missing_package_is_named():
    saved("vit")
    Path("model/config.json").write_text(json.dumps({"architecture": "resnet18", "pretrained_cfg": {}}))
    with pytest.raises(DisvaeError, match="pip install timm"):
        features()


def test_a_cache_without_the_processor_is_completed(monkeypatch):
    def download(name, local_files_only=False, **options):
        if not local_files_only:
            processor().save_pretrained("model")
        return "model"

    tokens = saved("vit", with_processor=False)(PIXELS).last_hidden_state
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    np.testing.assert_allclose(features(name="some/model"), class_and_patches(tokens), atol=1e-5)


def test_a_gated_model_gets_advice_on_access(monkeypatch):
    from huggingface_hub.errors import GatedRepoError

    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", Mock(side_effect=GatedRepoError("", response=Mock(headers={})))
    )
    with pytest.raises(DisvaeError, match="hf auth login"):
        VisionModel("some/model")
