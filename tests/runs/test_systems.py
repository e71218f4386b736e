"""Other devices, file systems and operating systems, imitated."""

import errno
import fcntl
import os
import platform
import shutil
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

from disvae_cli import DisvaeError, encode, open_run, train
from disvae_cli.cli.terminal.display import command_line
from disvae_cli.files import atomic
from disvae_cli.store.checkpoint import write_checkpoint
from disvae_cli.training.runtime import choose_runtime
from tests.support import blobs

IMAGES = blobs(20)[0]


def test_a_gpu_with_no_kernels_is_passed_over(disvae, monkeypatch):
    def ones(*shape, device, real=torch.ones):
        if device.type == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        return real(*shape, device=device)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", ones)
    assert choose_runtime("auto").device.type == "cpu"
    with pytest.raises(DisvaeError, match=r"no kernel image.*--device cpu"):
        choose_runtime("cuda")


def test_several_processes_do_not_take_mps(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    assert choose_runtime("auto", world_size=2).device.type == "cpu"
    with pytest.raises(DisvaeError, match="several processes"):
        choose_runtime("mps", world_size=2)


@pytest.mark.parametrize("arch", ["broadcast", "style"])
def test_no_strided_tensor_reaches_a_convolution_on_mps(arch, monkeypatch, tmp_path):
    layouts, real = [], torch.nn.functional.conv2d

    def conv2d(x, weight, *rest, **more):
        if not more and torch.is_grad_enabled():  # and not the CPU's own form of the transposed one
            layouts.append(x.is_contiguous() and weight.is_contiguous())
        return real(x, weight, *rest, **more)

    for module in ("core.layers", "training.runtime"):
        monkeypatch.setattr(f"disvae_cli.{module}.PLAIN_LAYOUT_DEVICES", ("cpu",))
    monkeypatch.setattr(torch.nn.functional, "conv2d", conv2d)
    train(data=IMAGES.repeat(3, 3), arch=arch, steps=1, device="cpu", precision="fp32", out=tmp_path)
    assert len(layouts) > 3 and all(layouts)


def test_float32_is_exact_whatever_the_caller_has_set(request, tmp_path):
    products, seen = (torch.backends.cudnn.conv, torch.backends.cuda.matmul), []
    for product, setting in zip((torch.backends.cudnn.rnn, *products), ("ieee", "tf32", "tf32"), strict=True):
        request.addfinalizer(partial(setattr, product, "fp32_precision", product.fp32_precision))
        product.fp32_precision = setting

    def look(*_):
        seen.extend(product.fp32_precision for product in products)

    train(data=IMAGES, steps=1, precision="fp32", out=tmp_path, progress=look)
    assert seen == ["ieee"] * 2 and [product.fp32_precision for product in products] == ["tf32"] * 2


@pytest.mark.parametrize("how", [{"mode": "r"}, {"mode": "r+"}, {"mode": "r", "locking": "best-effort"}])
def test_files_that_this_process_has_open_can_be_read(how, tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["images"] = IMAGES
    with h5py.File(tmp_path / "data.h5", **how) as file:
        run = train(data=tmp_path / "data.h5", steps=1, out=tmp_path / "run")
        assert np.array_equal(file["images"], IMAGES)
    with h5py.File(run.path, **how):
        assert open_run(run.path).weights_id == run.weights_id


def test_an_unknown_method_is_not_damage(sprites_run, disvae):
    run = open_run(sprites_run)
    write_checkpoint(Path("run/checkpoint.h5"), replace(run, config=replace(run.config, method="future-vae")))
    disvae("encode", "run", "--limit", 5)
    refusal = disvae("train", "--resume", "run", "--steps", 300, status=2).err
    assert "the method future-vae" in refusal and "damaged" not in refusal


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_does_not_block_training(code, disvae, monkeypatch):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)
    np.save("images.npy", IMAGES)
    assert "no locks" in disvae("train", "--data", "images.npy", "--steps", 1, "--out", "run").err
    disvae("train", "--resume", "run", "--steps", 2)


def test_a_shared_cache_keeps_what_another_machine_uses(tmp_path, monkeypatch):
    monkeypatch.setenv("DISVAE_CACHE_DIR", str(tmp_path / "cache"))
    np.save(tmp_path / "a.npy", IMAGES)
    run = train(data=tmp_path / "a.npy", steps=1, out=tmp_path / "run")
    mapped = max(tmp_path.glob("cache/items/*/*"), key=os.path.getsize)
    monkeypatch.setattr(platform, "node", lambda: "another-machine")
    np.save(tmp_path / "a.npy", IMAGES[:10])
    encode(run)
    shutil.move(tmp_path / "a.npy", tmp_path / "b.npy")
    encode(run, data=tmp_path / "b.npy")
    assert mapped.exists()


def test_windows(monkeypatch, tmp_path):
    refusals = [PermissionError()] * 2

    def busy_twice(source, target, real=os.replace):
        if refusals:
            raise refusals.pop()
        real(source, target)

    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(os, "replace", busy_twice)
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    assert command_line("report", r"runs\a", "my run") == r'disvae report runs\a "my run"'
    atomic.check_writable(tmp_path / "checkpoint.h5", force=False)
    with atomic.replacing(tmp_path / "checkpoint.h5") as scratch:
        scratch.write_text("whole")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]
