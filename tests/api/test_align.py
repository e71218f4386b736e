import h5py
import numpy as np
import pytest
from scipy.stats import ortho_group

from disvae_cli import DisvaeError, align, decode, encode, evaluate, open_run


def mixed(seed, count=3000):
    """Four independent factors, rotated at random, beside two dead latents."""
    rng = np.random.default_rng(seed)
    factors = rng.integers(10, size=(count, 4))
    codes = (factors - 4.5 + rng.normal(0, 0.1, factors.shape)) @ ortho_group.rvs(4, random_state=seed)
    return np.column_stack([codes, rng.normal(0, 0.01, (count, 2))]).astype(np.float32), factors


@pytest.mark.parametrize("seed", range(4))
def test_a_random_rotation_is_undone_and_dead_latents_stay_put(seed):
    codes, factors = mixed(seed)
    result = align(codes)
    np.testing.assert_allclose(result.rotation @ result.rotation.T, np.eye(6), atol=1e-12)
    assert np.array_equal(result.encoded.mean[:, 4:], codes[:, 4:])
    assert np.abs(np.corrcoef(factors.T, result.encoded.mean.T)[:4, 4:]).max(1).min() > 0.995


@pytest.mark.parametrize("count", [100, 3000])
def test_gaussian_noise_is_left_alone(count):
    assert np.array_equal(align(np.random.default_rng(0).normal(size=(count, 4))).rotation, np.eye(4))


def test_a_latents_file_keeps_its_rows_and_labels(disvae):
    codes, factors = mixed(0)
    np.savez("codes.npz", mean=codes, factors=factors)
    disvae("align", "codes.npz")
    with h5py.File("codes-aligned.h5") as file:
        assert np.array_equal(file["factors"], factors)
    before, after = (evaluate(name, metrics="mig").scores["mig"] for name in ("codes.npz", "codes-aligned.h5"))
    assert before < 0.3 < 0.85 < after
    assert "--force" in disvae("align", "codes.npz", status=2).err


def test_the_published_tcvae_codes_gain(disvae, reference_dir):
    disvae("align", reference_dir / "codes_tcvae.h5", "-o", "aligned.h5")
    assert evaluate("aligned.h5", metrics="mig", shuffle=False).scores["mig"] >= 0.33


def test_an_aligned_run_has_rotated_codes_and_the_same_pictures(sprites_run, disvae):
    result = align(sprites_run, output="aligned")
    assert not np.array_equal(result.rotation, np.eye(10))
    runs, exact = (sprites_run, "aligned"), {"precision": "fp32"}
    before, after = (encode(run, limit=20, **exact).encoded.mean for run in runs)
    np.testing.assert_allclose(after, before @ result.rotation.T, atol=1e-4)
    pictures = [decode(run, codes, **exact).values for run, codes in zip(runs, (before, after), strict=True)]
    np.testing.assert_allclose(*pictures, atol=1e-3)
    assert "aligned afterwards" in disvae("info", "aligned").out
    assert not open_run(sprites_run).facts.aligned_afterwards
    with pytest.raises(DisvaeError, match="the run itself"):
        align("aligned", output="aligned", force=True)
