"""Guided latents, covariates and pose."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from disvae_cli import decode, encode, evaluate, train
from disvae_cli.config.errors import DisvaeError
from disvae_cli.core.steering.pose import Pose
from disvae_cli.training.pseudo_labels import Labeller
from tests.support import assert_same_run, blobs, interrupted

RNG = np.random.default_rng(3)
CAUSES, SITES = RNG.uniform(-1, 1, (900, 2)), RNG.integers(3, size=900)
CLEAN = CAUSES @ RNG.normal(size=(2, 14)) + RNG.normal(0, 0.05, (900, 14))
EFFECTS = RNG.normal(size=(3, 14))
EVERY_POSE = ("rotation", "shift", "scale", "flip")


def hooks(count, side=32):
    """A shape with no symmetry, as N x H x W x 1."""
    pictures = np.zeros((count, side, side, 1), np.float32)
    pictures[:, 9:23, 12:16] = pictures[:, 19:23, 16:22] = 1
    return pictures


def test_a_few_labels_and_a_site_steer_a_table(disvae):
    dose = 50 + 10 * (CAUSES[:, 0] + 0.5 * CAUSES[:, 1])  # not an axis that training would choose
    frame = pd.DataFrame(CLEAN + EFFECTS[SITES]).add_prefix("x")
    frame.assign(site=np.array(list("ABC"))[SITES], dose=np.where(np.arange(900) < 50, dose, np.nan)).to_csv(
        "t.csv", index=False
    )
    out = disvae(
        "train", "--data", "t.csv", "--guide", "dose", "--covariates", "site", "--steps", 300, "--out", "run"
    ).out
    assert "guided by dose, given site" in out and "cross-validated: dose" in out

    disvae("encode", "run", "-o", "codes.csv")
    codes = pd.read_csv("codes.csv")
    assert np.std((codes["predicted_dose"] - dose)[50:]) < 0.2 * dose.std()
    assert (
        LogisticRegression().fit(codes.filter(regex="^(z|dose)"), SITES).score(codes.filter(regex="^(z|dose)"), SITES)
        < 0.42
    )
    as_one = decode("run", reconstruct=True, set="site=B").values
    assert np.std(as_one - CLEAN - EFFECTS[1]) < 0.2 * np.std(EFFECTS[SITES] - EFFECTS[1])
    assert "50 items whose labels guided" in " ".join(evaluate("run", factors=dose[:, None], metrics="mig").notes)

    frame.assign(site="D").to_csv("new.csv", index=False)
    assert "classes that training did not" in disvae("encode", "run", "--data", "new.csv", "-o", "x.csv", status=2).err
    assert "no label 'dosage'" in disvae("train", "--data", "t.csv", "--guide", "dosage", status=2).err


@pytest.mark.parametrize("recipe", ["fast", "paper"])
@pytest.mark.parametrize("stop", [3, 9])
def test_all_three_resume_bit_for_bit(tmp_path, monkeypatch, recipe, stop):
    options = {"image_size": 16, "steps": 12, "batch_size": 8, "recipe": recipe, "arch": "mlp"}
    np.savez(tmp_path / "d.npz", images=RNG.integers(256, size=(60, 16, 16, 1), dtype=np.uint8))
    pd.DataFrame({"id": range(60), "dose": CAUSES[:60, 0], "site": np.array(list("ABC"))[SITES[:60]]}).to_csv(
        tmp_path / "l.csv", index=False
    )
    options |= {"data": tmp_path / "d.npz", "factors": tmp_path / "l.csv", "guide": "dose", "guide_items": 20}
    options |= {"covariates": "site", "pose": "rotation,shift"}
    whole = train(out=tmp_path / "whole", **options)
    interrupted(tmp_path / "broken", monkeypatch, stop, **options)
    assert_same_run(train(resume=tmp_path / "broken"), whole)
    assert [latent.name for latent in whole.latents if latent.kind != "gaussian"] == [
        "dose",
        "rotation",
        "shift_x",
        "shift_y",
    ]


@pytest.mark.parametrize("noise", [0, 0.08])
def test_a_pose_is_measured_in_degrees_and_pixels(noise):
    pose, plain = Pose(EVERY_POSE, (32, 32, 1)), 0.2 + 0.7 * torch.tensor(hooks(3))
    zero = torch.zeros(3)
    upright = pose.upright(plain, pose.frame(plain), zero, zero)
    wanted = torch.tensor([[40.0, 3, -2, 5, 0], [-120, -4, 1, 4.5, 1], [170, 0, 4, 5.5, 0]])
    seen = pose.placed(upright, wanted) + noise * torch.randn(plain.shape, generator=torch.Generator().manual_seed(0))
    found = pose.code(frame := pose.frame(seen), *pose.match(upright, seen, frame))
    assert ((found - wanted).abs() <= torch.tensor([4, 0.5, 0.5, 0.5, 0])).all(), found
    quarter = Pose(["rotation"], (32, 32, 1)).placed(plain, torch.full((3, 1), 90.0))
    np.testing.assert_allclose(quarter, np.rot90(plain, 1, (1, 2)), atol=1e-4)  # anticlockwise


def test_a_turned_and_mirrored_copy_has_the_same_code(disvae):
    x = (255 * hooks(40) * RNG.uniform(0.3, 1, (40, 1, 1, 1))).astype(np.uint8)
    np.save("x.npy", x)
    run = train(
        data="x.npy", image_size=32, pose="rotation,shift,flip", steps=20, batch_size=8, precision="fp32", out="run"
    )
    codes, copies = (encode(run, data=one).encoded.mean for one in (x, np.rot90(x[:, :, ::-1], 1, (1, 2))))
    np.testing.assert_allclose(copies[:, ~run.sample.poses], codes[:, ~run.sample.poses], atol=2e-3)
    disvae("report", "run")
    with pytest.raises(DisvaeError, match="--pose"):
        train(data=CLEAN, pose="rotation", out="table")


def test_the_labeller_reads_angles_round_the_circle_and_scores_noise_low():
    steps = RNG.integers(40, size=300).astype(float)
    codes = np.c_[np.cos(steps * np.pi / 20), np.sin(steps * np.pi / 20), RNG.normal(size=300)]
    labeller = Labeller({"codes": codes[:60]}, steps[:60], False, 40)
    assert np.abs((labeller({"codes": codes[60:]}) - steps[60:] + 20) % 40 - 20).max() < 1
    assert Labeller({"codes": codes[:60]}, RNG.normal(size=60), False, None).score < 0.2


def test_a_finished_run_of_pictures_can_be_guided(tmp_path):
    images, positions = blobs()
    np.savez(tmp_path / "blobs.npz", images=images // 2, factors=positions)
    train(data=tmp_path / "blobs.npz", steps=5, batch_size=8, out=tmp_path / "free")
    run = train(init=tmp_path / "free", guide="factor_0", steps=80, out=tmp_path / "guided")
    assert np.corrcoef(encode(run).encoded.mean[:, 0], positions[:, 0])[0, 1] > 0.9


def test_a_discriminator_sees_the_latents_without_the_pose(tmp_path):
    run = train(data=hooks(20), image_size=32, method="factor-vae", pose="shift", steps=2, batch_size=4, out=tmp_path)
    assert encode(run, data=hooks(3)).encoded.mean.shape == (3, 12)
