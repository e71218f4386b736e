"""Finding rings in a latent space, and cutting them open."""

import numpy as np
import pytest
import torch

from disvae_cli import align, encode, train
from disvae_cli.alignment.rings import Ring, find_rings
from disvae_cli.store.latents_input import read_latents
from disvae_cli.training.axes import cut_ring
from tests.models import SHAPE, make
from tests.support import assert_same_run, interrupted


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
    before = model.encode(items)
    pictures = model.decode(before)
    cut_ring(model, Ring((4, 1), np.array([0.1, -0.2]), emptiest=0.5, radius=0.3, spread=2.0, gain=1))
    after = model.encode(items)

    offset = torch.complex(before[:, 4] - 0.1, before[:, 1] + 0.2)
    torch.testing.assert_close(after[:, 4], (-offset * np.exp(-0.5j)).angle() * 3**0.5 / np.pi, atol=1e-4, rtol=0)
    torch.testing.assert_close(after[:, 1], (offset.abs() - 0.3) / 2)
    torch.testing.assert_close(
        after[:, [one.turnable for one in model.describe()]], before[:, [0, 2, 3, 5, 6, 7, 8, 9]]
    )
    torch.testing.assert_close(model.decode(after), pictures)


def test_training_finds_a_cyclic_factor_and_resumes_across_the_cut(tmp_path, monkeypatch):
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 600)
    table = np.cos(angles[:, None] + np.linspace(0, np.pi, 24, endpoint=False))
    options = {"data": table, "beta": 1, "latents": 3, "steps": 400, "alignments": 6}
    run = train(out=tmp_path / "whole", **options)
    interrupted(tmp_path / "parts", monkeypatch, at_step=300, **options)
    assert_same_run(train(resume=tmp_path / "parts", data=table), run)

    (angle,) = np.flatnonzero(run.arrays["model"]["latent.rings.roles"][1])
    turns = encode(run, data=table).encoded.mean[:, angle] * np.pi / 3**0.5
    assert max(abs(np.exp(1j * (turns + sign * angles)).mean()) for sign in (1, -1)) > 0.95
    assert align(run, output=tmp_path / "aligned").rotation[angle, angle] == 1


def _disc(rng):
    return ring(rng, noise=0)[0] * np.sqrt(rng.random((2000, 1)))


def _clusters(rng, centres, noise):
    return np.array(centres)[rng.integers(len(centres), size=2000)] + rng.normal(0, noise, (2000, 2))


def _polygon(corners):
    return [(np.cos(turn), np.sin(turn)) for turn in np.linspace(0, 2 * np.pi, corners, endpoint=False)]


NO_RINGS = {
    "square": lambda rng: rng.uniform(-1, 1, (2000, 2)),
    "turned square": lambda rng: rng.uniform(-1, 1, (2000, 2)) @ [[1, 1], [-1, 1]],
    "square that the prior has rounded": _disc,
    "skewed": lambda rng: rng.lognormal(size=(2000, 2)) @ [[1, 0.5], [0, 1]],
    "heavy tails": lambda rng: rng.normal(size=(2000, 2)) / np.sqrt(rng.chisquare(4, (2000, 1))),
    "arc": lambda rng: np.abs(ring(rng)[0]),
    "core and clusters": lambda rng: _clusters(rng, [(0, 0), (0, 0), *_polygon(4)], 0.08),
    "2 clusters": lambda rng: _clusters(rng, _polygon(2), 0.08),
    "two binary factors": lambda rng: _clusters(rng, [(x, y) for x in (0, 1) for y in (0, 1)], 0.04),
    "a grid of two factors": lambda rng: _clusters(rng, [(x, y) for x in (0, 1, 2) for y in (0, 1)], 0.04),
}
RINGS = {
    "ten hues": lambda rng: _clusters(rng, _polygon(10), 0.05),
    "round a core": lambda rng: np.where(
        rng.random((2000, 1)) < 0.4, ring(rng, noise=0.2)[0], rng.normal(0, 0.25, (2000, 2))
    ),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", [*NO_RINGS, *RINGS])
def test_only_what_goes_round_a_hole_or_a_core_is_a_ring(shape, seed):
    points = (NO_RINGS | RINGS)[shape](np.random.default_rng(seed))
    assert len(find_rings(points / points.std(0), np.zeros(2))) == (shape in RINGS)


@pytest.mark.parametrize("count", [3, 4])
def test_a_few_clusters_are_no_ring(count):
    points = _clusters(np.random.default_rng(count), _polygon(count), 0.05)
    assert not find_rings(points / points.std(0), np.zeros(2))


def test_a_horseshoe_is_straightened_and_its_ends_do_not_meet():
    points, angles = ring(np.random.default_rng(0), 3000)
    (found,) = find_rings(points[np.abs(angles) < 2.3], np.zeros(2))
    assert not found.is_closed

    model = make("beta-vae", alignments=1).model.eval()
    cut_ring(model, found)
    along = model.describe()[0]
    assert (along.kind, along.period, along.turnable) == ("curve", None, False)
    codes = torch.zeros(3, 10)
    codes[:, 0] = torch.tensor([3**0.5, 3.0, 3.0 - 2 * 3**0.5])  # an end, beyond it, and a full turn back from there
    end, beyond, turned = model.decode(codes)
    torch.testing.assert_close(beyond, end)
    assert not torch.allclose(beyond, turned)


def test_a_longer_run_gains_the_recipes_alignment_and_tells_every_file_of_its_cut(disvae):
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 600)
    np.save("ring.npy", np.cos(angles[:, None] + np.linspace(0, np.pi, 24, endpoint=False)))
    words = ["train", "--data", "ring.npy", "--beta", 1, "--latents", 3, "--steps", 20]
    assert disvae(*words, "--out", "run", "--json").json["config"]["alignments"] == 0
    disvae(*words, "--alignments", 0, "--out", "chosen")
    assert disvae("train", "--resume", "chosen", "--steps", 1000, "--json").json["config"]["alignments"] == 0
    longer = disvae("train", "--resume", "run", "--steps", 1000, "--json")
    assert (longer.json["config"]["alignments"], longer.json["config"]["rings"]) == (2, "cut")

    kinds = [latent["kind"] for latent in longer.json["latents"]]
    assert sorted(kinds) == ["angle", "gaussian", "radius"]
    assert f"z{kinds.index('angle')} is an angle" in longer.err and "a ring's angle" in disvae("info", "run").out
    for name in ("z.h5", "z.csv"):
        disvae("encode", "run", "-o", name)
        codes = read_latents(name)
        assert [latent.kind for latent in codes.encoded.latents] == kinds and codes.factors is None
        assert np.array_equal(align(name).encoded.mean, codes.encoded.mean)
