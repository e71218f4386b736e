import numpy as np
import pytest

from disvae_cli import evaluate
from disvae_cli.config.scores import choose_scores

FACTORS = np.random.default_rng(0).uniform(-1, 1, (6000, 3))
A, B, C = FACTORS.T


@pytest.mark.parametrize(
    ("latents", "expected", "tolerance"),
    [
        pytest.param([A, B, C], 1, 1e-6, id="perfect"),
        pytest.param([5 * C, 0 * A, -A, B + 3], 1, 1e-6, id="permuted, flipped and scaled"),
        pytest.param([A + B, A - B, C], (2 * 0.5**0.5 + 1) / 3, 0.01, id="mixed"),
        pytest.param([A + B, 0 * A, C], (0.5**0.5 + 1) / 3, 0.01, id="a latent serves one factor only"),
        pytest.param([4 * A + 3 * B, 3 * A + 4 * C, C], (0.6 + 0.6 + 1) / 3, 0.02, id="a greedy match would be worse"),
        pytest.param([A, B], 2 / 3, 1e-6, id="too few"),
        pytest.param([0 * A, 0 * A, 0 * A + 1], 0, 1e-6, id="dead"),
    ],
)
def test_known_codes(latents, expected, tolerance):
    score = evaluate(np.stack(latents, 1), factors=FACTORS, metrics="mcc").scores["mcc"]
    assert score == pytest.approx(expected, abs=tolerance)


def test_it_is_computed_only_on_request():
    assert "mcc" not in choose_scores() and "mcc" in choose_scores(["all"])
