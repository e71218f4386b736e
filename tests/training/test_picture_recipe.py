"""What pictures get with no options."""

import numpy as np
import pytest
from PIL import Image

from disvae_cli import encode, train
from disvae_cli.core.soft_start import EMPTY_LOGVAR, PACE
from tests.support import blobs


def test_beta_follows_what_there_is_to_explain(tmp_path):
    # Each pixel is black in half the pictures and white in the rest, which is log 2 nats to explain.
    shades = np.tile(np.uint8([0, 255]), 10)[:, None, None, None]
    for side, beta in ((8, 0.44), (32, 4)):
        run = train(
            data=shades * np.ones((side, side, 1), np.uint8), image_size=side, steps=1, out=tmp_path / str(side)
        )
        assert run.config.method_options["beta"] == beta


def test_padding_keeps_the_relative_size(tmp_path):
    (tmp_path / "discs").mkdir()
    for side in (20, 40):
        inside = np.hypot(*(np.indices((side, side)) + 0.5 - side / 2)) < 0.4 * side
        Image.fromarray(np.uint8(255 * inside)).save(tmp_path / "discs" / f"{side}.png")
    run = train(data=tmp_path / "discs", resize="pad", image_size=32, steps=1, out=tmp_path / "run")
    small, large = run.dataset().items[np.arange(2)].sum((1, 2, 3))
    assert large / small == pytest.approx(4, rel=0.05)


def test_a_quantised_start_leaves_spare_latents_constant(tmp_path):
    options = {"method": "qlae", "start_beta": 1, "steps": 300, "alignments": 3, "batch_size": 16}
    images, positions = blobs(side=8)
    run = train(data=images, out=tmp_path, **options)
    empty, variance = PACE * run.arrays["objective"]["start.logvar"] >= EMPTY_LOGVAR, run.sample.variance()
    assert empty.any() and not variance[empty].any()
    codes = encode(run, data=images).encoded.mean
    assert len(np.unique(codes, axis=0)) == len(np.unique(positions, axis=0))  # the rest tell every place apart
