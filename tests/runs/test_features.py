"""Latents from a frozen vision model."""

import os
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from disvae_cli import encode, traverse
from tests.pages import assert_keys_move, opened


def tiny_model(folder, seed):
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 16, "patch_size": 8}
    Dinov2Model(Dinov2Config(**sizes)).save_pretrained(folder)


def write_pictures(folder):
    os.mkdir(folder)
    for at, level in enumerate(levels := np.linspace(0, 255, 80).astype(int)):
        Image.new("RGB", (20, 14), (level, 100, 255 - level)).save(f"{folder}/{at}.png")
    return levels


def test_every_command_works_and_other_weights_are_refused(disvae):
    tiny_model("tiny", seed=0)
    levels = write_pictures("photos")
    disvae("train", "--data", "photos", "--features", "tiny", "--steps", 100, "--out", "run")
    codes = encode("run").encoded
    assert max(abs(np.corrcoef(code, levels)[0, 1]) for code in codes.mean.T[codes.active()]) > 0.9
    for words in (["traverse"], ["evaluate"], ["decode", "--reconstruct"], ["outliers", "-o", "odd.png"]):
        disvae(words[0], "run", *words[1:])
    greens = traverse("run").decoded[..., 1]
    assert np.ptp(greens) == 0  # real pictures, which all have one green

    shutil.copytree("photos", "more")
    Image.new("RGB", (9, 9), "red").save("more/new.png")
    tiny_model("tiny", seed=1)
    assert "no longer has the weights" in disvae("encode", "run", "--data", "more", "-o", "x.csv", status=2).err
    os.remove("tiny/model.safetensors")
    assert "safetensors" in disvae("train", "--data", "photos", "--features", "tiny", status=2).err


def test_the_page_shows_real_pictures(disvae, browser):
    tiny_model("tiny", seed=0)
    write_pictures("photos")
    disvae("train", "--data", "photos", "--features", "tiny", "--steps", 20, "--out", "run")
    disvae("report", "run", "-o", "page.html")
    with opened(browser, "page.html") as page:
        assert_keys_move(page, "img")


@pytest.mark.skipif(not os.environ.get("DISVAE_TEST_FEATURES"), reason="DISVAE_TEST_FEATURES does not name a model")
def test_a_real_model(disvae):
    write_pictures("photos")
    disvae(
        "train", "--data", "photos", "--features", os.environ["DISVAE_TEST_FEATURES"], "--steps", 100, "--out", "run"
    )
    assert encode("run").encoded.active().any()
