"""Training through the command and the API: every method, exact resume, and what is refused."""

import shutil

import numpy as np
import pytest
import torch
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.same_model import Race
from disvae_cli import DisvaeError, train
from disvae_cli.config.methods import METHODS, SPACES
from disvae_cli.config.training import Config
from disvae_cli.core.batch import Batch
from disvae_cli.runs.run import open_run
from tests.models import ONE, batch_for, make, needs
from tests.support import assert_same_run, blobs, interrupted


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, (images, positions) = tmp_path_factory.mktemp("data"), blobs()
    np.savez(folder / "images.npz", images=images, factors=positions)
    np.save(folder / "unlabelled.npy", images)
    np.savez(folder / "grey.npz", images=images[:, ::2, ::2] // 2 + 40, factors=positions)
    columns = np.column_stack([positions @ np.random.default_rng(0).normal(size=(2, 4)), positions])
    np.savetxt(folder / "table.csv", columns, "%g", ",", header="a,b,c,d,row,column", comments="")
    return {
        "images": {"data": folder / "images.npz"},
        "grey": {"data": folder / "grey.npz"},
        "unlabelled": {"data": folder / "unlabelled.npy"},
        "table": {"data": folder / "table.csv", "factor_columns": "row,column"},
    }


def methods_and_recipes():
    """Each method on the recipes that `--recipe fast` gives it. Two-tone pictures differ only in their defaults."""
    for method, entry in METHODS.items():
        yield method, "grey", "pictures"
        yield method, "table", "table" if method in ("vae", "beta-vae") else "plain-table"
        marks = () if method == "beta-vae" else pytest.mark.on_request
        yield pytest.param(method, "images", "pictures" if "arch" in entry.fast else "two-tone", marks=marks)


@pytest.mark.parametrize(("method", "kind", "recipe"), list(methods_and_recipes()))
def test_every_method_resumes_bit_for_bit_and_serves_every_command(method, kind, recipe, files, disvae, monkeypatch):
    options = {"method": method, "steps": 6, "batch_size": 5, "holdout": 0.2, **files[kind]}
    options |= needs(method, "row" if kind == "table" else "factor_0")
    if SPACES[METHODS[method].latent].aligned != "never":
        options["alignments"] = 2
    whole = train(out="whole", **options)
    assert whole.config.recipe == recipe
    assert interrupted("parts", monkeypatch, at_step=2, **options).step == 3
    assert_same_run(train(resume="parts"), whole)

    disvae("encode", "whole", "-o", "latents.h5")
    disvae("decode", "whole", "latents.h5", "-o", "decoded.csv" if kind == "table" else "decoded.h5")
    disvae("traverse", "whole", "-o", "grid.png")
    scores = disvae("evaluate", "whole", "--metrics", "reconstruction", "--json").json["scores"]
    assert np.isfinite(scores["reconstruction"])


def test_a_resume_inside_a_window_of_the_curves_changes_nothing(files, tmp_path, monkeypatch):
    monkeypatch.setattr("disvae_cli.training.history.POINTS", 4)
    options = {"steps": 70, **files["table"]}
    interrupted(tmp_path / "parts", monkeypatch, at_step=20, **options)
    assert_same_run(train(resume=tmp_path / "parts"), train(out=tmp_path / "whole", **options))


def test_extending_a_run_with_no_schedule_equals_a_longer_one(files, tmp_path):
    options = {"recipe": "paper", "batch_size": 4, **files["images"]}
    train(out=tmp_path / "parts", steps=5, **options)
    assert_same_run(train(resume=tmp_path / "parts", steps=10), train(out=tmp_path / "whole", steps=10, **options))


def test_the_tuned_path_follows_a_plain_pytorch_loop():
    plain, tuned = Race(steps=12, precision="fp32").curves()
    assert plain[-1] < 0.99 * plain[0]
    np.testing.assert_allclose(tuned, plain, rtol=1e-3)


def test_a_black_and_a_white_image_are_learnt(tmp_path):
    from disvae_cli.runs.inference import Inference

    images = np.stack([np.zeros((16, 16, 1), np.uint8), np.full((16, 16, 1), 255, np.uint8)])
    inference = Inference(train(data=images, method="vae", steps=200, batch_size=8, out=tmp_path))
    assert np.abs(inference.decode(inference.encode(images).mean) * 255 - images).max() < 3


def test_the_kl_follows_the_capacity(files, tmp_path):
    history = train(method="cc-vae", capacity=6, steps=450, out=tmp_path, **files["table"]).history
    assert np.abs(history["kl"] - history["capacity"])[100:].mean() < 1


@settings(max_examples=20)
@given(
    st.sampled_from(list(METHODS)), st.sampled_from([1, 2, 3, 5, 9, 30]), st.integers(1, 70), st.sampled_from([0, 0.3])
)
def test_any_sizes_train_or_are_refused(tmp_path_factory, method, count, batch_size, holdout):
    folder, (images, positions) = tmp_path_factory.mktemp("sizes"), blobs(count, side=8)
    np.savez(folder / "data.npz", images=images, factors=positions)
    try:
        run = train(
            data=folder / "data.npz",
            method=method,
            steps=2,
            batch_size=batch_size,
            holdout=holdout,
            out=folder,
            **needs(method),
        )
    except DisvaeError as error:
        entry, left = METHODS[method], count - (max(2, round(holdout * count)) if holdout else 0)
        assert error.exit_status == 2
        assert left < 1 or batch_size < entry.smallest_batch or (entry.batches != "items" and left < 9), error
    else:
        assert all(np.isfinite(weight).all() for weight in run.arrays["model"].values())


def test_the_fast_recipe_ends_on_the_objective_that_was_asked_for(files, tmp_path):
    history = train(beta=7, steps=100, out=tmp_path, **files["table"]).history
    assert (history["kl_weight"][70:] == 7).all()
    np.testing.assert_allclose(history["reconstruction"] + history["kl_weighted"], history["loss"], rtol=1e-6)


def test_the_paper_recipe_has_none_of_our_additions(files, disvae):
    words = ["--recipe", "paper", "--steps", 3, "--data", files["images"]["data"]]
    config = disvae("train", *words, "--json").json["config"]
    published = {"arch": "locatello", "lr": 1e-4, "batch_size": 64, "optimiser": "adam", "lr_schedule": "constant"}
    assert config.items() >= (published | {"warm_up": 0, "alignments": 0}).items()
    assert (open_run().history["kl_weight"] == 4).all()
    assert "recipe paper" in disvae("info").out


def test_labels_never_reach_an_unsupervised_run(files, tmp_path):
    runs = [train(out=tmp_path / kind, steps=6, alignments=2, **files[kind]) for kind in ("images", "unlabelled")]
    assert_same_run(*runs)


def test_held_out_items_never_reach_training(tmp_path):
    from disvae_cli.data.rows import hold_out

    images, held = blobs()[0], hold_out(60, 0.25)[1]
    options = {"steps": 8, "holdout": 0.25, "alignments": 2, "force": True, "out": tmp_path}
    before = train(data=images, **options)
    images[held] = 255 - images[held]
    after = train(data=images, **options)
    np.testing.assert_equal(after.arrays["model"], before.arrays["model"])
    assert after.summary()["holdout"]["loss"] > before.summary()["holdout"]["loss"]


def test_training_leaves_the_callers_random_state_alone(files, tmp_path):
    state = torch.get_rng_state()
    train(steps=2, out=tmp_path, **files["table"])
    assert torch.equal(torch.get_rng_state(), state)


def test_flags_beat_yaml_and_the_saved_config_repeats_the_run(files, disvae, tmp_path):
    (tmp_path / "c.yaml").write_text("beta: 2\nlr: 1e-3\nsteps: 4\nbatch-size: 3\n")
    disvae("train", "--config", "c.yaml", "--beta", 3, "--data", files["images"]["data"], "--out", "first")
    saved = yaml.safe_load((tmp_path / "first/config.yaml").read_text())
    assert (saved["beta"], saved["lr"], saved["batch_size"], saved["latents"]) == (3, 1e-3, 3, 10)
    disvae("train", "--config", "first/config.yaml", "--out", "second")
    assert_same_run(open_run("second"), open_run("first"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--method vae --beta 4", "--beta does not apply to vae"),
        ("--method beta-tcvea", "Did you mean beta-tcvae?"),
        ("--betta 4", "--beta"),
        ("--beta 1,4", "must be a number"),
        ("--lr nan", "must be a number"),
        ("--steps 0", "at least 1"),
        ("--method beta-tcvae --batch-size 1", "at least 2"),
        ("--method lsbd-vae --alignments 3", "cannot be rotated"),
        ("--method qlae --alignments 3 --warm-up 0", "needs --warm-up"),
        ("--recipe paper --alignments 3", "needs --recipe fast"),
        ("--rings cut --alignments 0", "no --alignments"),
        ("--method ada-gvae", "--pairs"),
        ("--method lsbd-vae", "known transformations"),
        ("--arch mlp --image-size 400", "too large"),
        ("--batch-size 65536 --image-size 128", "--batch-size can be at most"),
    ],
)
def test_what_cannot_work_is_refused_before_a_run_is_made(words, message, files, disvae, tmp_path):
    assert message in disvae("train", "--data", files["unlabelled"]["data"], *words.split(), status=2).err
    assert not (tmp_path / "runs").exists()


@pytest.mark.skipif(torch.backends.mps.is_available(), reason="needs a machine without MPS")
def test_a_missing_device_is_a_clear_error(disvae):
    assert "not available" in disvae("train", "--device", "mps", status=2).err


def test_a_run_is_never_replaced_unasked(files, disvae):
    words = ["train", "--steps", 2, "--data", files["images"]["data"]]
    assert [disvae(*words, "--json").json["run"] for _ in range(2)] == [
        "runs/images-beta-vae",
        "runs/images-beta-vae-2",
    ]
    assert "--force" in disvae(*words, "--out", "runs/images-beta-vae", status=2).err
    assert disvae(*words, "--out", "runs/images-beta-vae", "--force", "--seed", 1, "--json").json["config"]["seed"] == 1


def test_resume_checks_options_and_data_but_lets_both_move(files, disvae, tmp_path):
    shutil.copy(files["unlabelled"]["data"], "data.npy")
    disvae("train", "--steps", 4, "--data", "data.npy", "--beta", 4, "--out", "run")
    assert "--beta 4.0" in disvae("train", "--resume", "run", "--beta", 2, status=2).err
    assert "--method beta-vae" in disvae("train", "--resume", "run", "--method", "vae", status=2).err
    assert "at least" in disvae("train", "--resume", "run", "--steps", 2, status=2).err
    shutil.move("run", "moved")
    shutil.move("data.npy", "elsewhere.npy")
    np.save("data.npy", blobs(seed=1)[0])
    assert "changed" in disvae("train", "--resume", "moved", "--steps", 6, status=2).err
    resumed = disvae("train", "--resume", "moved", "--steps", 6, "--beta", 4, "--data", "elsewhere.npy", "--json").json
    assert (resumed["step"], resumed["finished"]) == (6, True)


class HostReads(TorchDispatchMode):
    """Records each operation, and fails on those that a CUDA graph cannot hold."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags), operation
        self.calls.append((operation, [arg.shape for arg in args if isinstance(arg, torch.Tensor)]))
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("method", METHODS)
def test_a_step_runs_the_same_operations_whatever_the_values(method, monkeypatch):
    monkeypatch.setattr("disvae_cli.core.spaces.rings.may_skip_work", lambda *_: False)  # as on a GPU
    objective, first, traces = make(method), batch_for(method, progress=0.0), []
    for batch in (first, Batch(first, x=255 - first.x, progress=ONE, warmth=ONE / 2, shift=first.shift * torch.nan)):
        objective.zero_grad()
        with HostReads() as trace:
            objective(batch)[0].backward()
        traces.append(trace.calls)
    assert traces[0] == traces[1]


def test_a_data_frames_columns_are_matched_by_name(tmp_path):
    import pandas

    from disvae_cli import encode

    frame = pandas.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["height", "weight", "age"])
    run = train(data=frame, steps=3, out=tmp_path)
    codes = [encode(run, data=table).encoded.mean for table in (frame, frame[["age", "height", "weight"]])]
    assert run.preprocessing.columns == ("height", "weight", "age") and np.array_equal(*codes)


def test_lambda_d_follows_lambda_od():
    given = [{"method": "dip-vae-i"}, {"method": "dip-vae-ii"}, {"method": "dip-vae-i", "lambda_d": 7}]
    given[0] |= {"recipe": "paper"}
    assert [Config.from_dict(one | {"lambda_od": 2}).method_options["lambda_d"] for one in given] == [20, 2, 7]
