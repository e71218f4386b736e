import numpy as np
import pytest

from disvae_cli import evaluate
from disvae_cli.config.scores import choose_scores
from disvae_cli.records.codes import Encoded
from disvae_cli.records.latents import PERIODS, Latent
from disvae_cli.records.sweep import HEADLINE


def test_it_is_the_share_among_the_ten_nearest_in_the_active_latents():
    rng = np.random.default_rng(0)
    turn, kind, size = rng.uniform(-0.5, 0.5, 300), rng.integers(3, size=300), rng.normal(size=300)
    latents = (Latent("a", "angle"), Latent("k", "class", classes=("x", "y", "z")), Latent("s"), Latent("dead"))
    codes = np.stack([turn * PERIODS["angle"], kind, 3 * size, 0.05 * rng.normal(size=300)], 1)
    encoded = Encoded(codes.astype(np.float32), latents=latents)
    labels = {"at_the_cut": (np.abs(turn) > 0.3) * 1, "kind": kind, "random": rng.integers(2, size=300)}

    active = encoded.only(encoded.active())
    nearest = np.array([active.squared_offsets(code).sum(1).argsort()[1:11] for code in active.mean])
    expected = [np.mean(label[nearest] == label[:, None]) for label in labels.values()]
    result = evaluate(encoded, factors=labels, metrics="neighbours")
    assert result.per_factor["neighbours"] == pytest.approx(expected)
    assert result.scores["neighbours"] == pytest.approx(np.mean(expected))


def test_equal_codes_do_not_favour_the_rows_next_to_an_item():
    in_order = {"half": np.arange(1000) // 500, "tenth": np.arange(1000) // 100}
    result = evaluate(np.arange(1000.0)[:, None] // 500, factors=in_order, metrics="neighbours", shuffle=False)
    assert result.per_factor["neighbours"] == pytest.approx([1, 0.2], abs=0.03)


def test_it_stands_beside_mig():
    assert "neighbours" in choose_scores() and "neighbours" in HEADLINE
