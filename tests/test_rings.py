"""Finding rings in a latent space, and cutting them open."""

import numpy as np
import pytest
import torch

from disvae_cli import align, encode, train
from disvae_cli.metrics.rings import find_rings
from tests.support import assert_same_run, interrupted
from tests.test_objectives import SHAPE, make


def ring(rng, count=2000, noise=0.1):
    angles = rng.uniform(-np.pi, np.pi, count)
    return 1.4 * np.column_stack([np.cos(angles), np.sin(angles)]) + rng.normal(0, noise, (count, 2)), angles


def test_a_ring_is_found_among_other_latents():
    rng = np.random.default_rng(0)
    points = ring(rng)[0] + [0.5, 0]
    means = np.column_stack([rng.normal(size=2000), points[:, 0], rng.uniform(-2, 2, 2000), points[:, 1]])
    (found,) = find_rings(means, np.zeros(4))
    assert found.latents == (1, 3)
    np.testing.assert_allclose([*found.centre, found.radius, found.spread], [0.5, 0, 1.4, 0.1], atol=0.05)


def test_the_cut_goes_through_a_gap():
    points, angles = ring(np.random.default_rng(0), 4000, noise=0.01)
    (found,) = find_rings(points[np.abs(angles - 1) > 0.15], np.zeros(2))
    assert found.emptiest == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("count", [256, 2048])
@pytest.mark.parametrize("kind", ["normal", "uniform", "laplace", "exponential"])
def test_independent_latents_hold_no_ring(kind, count):
    assert not find_rings(getattr(np.random.default_rng(0), kind)(size=(count, 10)), np.zeros(10))


def test_a_cut_gives_the_angle_and_radius_and_keeps_the_pictures():
    model = make("beta-vae", alignments=1).model
    items = torch.randint(256, (20, *SHAPE), dtype=torch.uint8)
    before = model.posterior(items).code
    pictures = model.decode(before)
    model.cut_ring((4, 1), torch.tensor([0.1, -0.2]), direction=0.5, radius=0.3, spread=2.0)
    after = model.posterior(items).code

    offset = torch.complex(before[:, 4] - 0.1, before[:, 1] + 0.2)
    torch.testing.assert_close(after[:, 4], (-offset * np.exp(-0.5j)).angle() * 3**0.5 / np.pi, atol=1e-4, rtol=0)
    torch.testing.assert_close(after[:, 1], (offset.abs() - 0.3) / 2)
    torch.testing.assert_close(after[:, model.straight_latents()], before[:, [0, 2, 3, 5, 6, 7, 8, 9]])
    torch.testing.assert_close(model.decode(after), pictures)


def test_training_finds_a_cyclic_factor_and_resumes_across_the_cut(tmp_path, monkeypatch):
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 600)
    table = np.cos(angles[:, None] + np.linspace(0, np.pi, 24, endpoint=False))
    options = {"data": table, "beta": 1, "latents": 3, "steps": 400, "alignments": 6}
    run = train(out=tmp_path / "whole", **options)
    interrupted(tmp_path / "parts", monkeypatch, at_step=300, **options)
    assert_same_run(train(resume=tmp_path / "parts", data=table), run)

    (angle,) = np.flatnonzero(run.arrays["model"]["rings.roles"][1])
    turns = encode(run, data=table).encoded.mean[:, angle] * np.pi / 3**0.5
    assert max(abs(np.exp(1j * (turns + sign * angles)).mean()) for sign in (1, -1)) > 0.95
    assert align(run, output=tmp_path / "aligned").rotation[angle, angle] == 1
