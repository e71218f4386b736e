"""Spreading a step over threads changes neither its value nor, between one team and another, any bit."""

import threading

import pytest
import torch

from disvae_cli import train
from disvae_cli.core import shards
from disvae_cli.core.shards import on_cores, spread
from tests.models import batch_for, make
from tests.support import assert_same_run, blobs, interrupted


@pytest.fixture(autouse=True)
def _small_shards(monkeypatch):
    monkeypatch.setattr(shards, "FEWEST_VALUES", 1)


@pytest.mark.parametrize(
    ("method", "options"),
    [("beta-tcvae", {}), ("factor-vae", {}), ("ada-gvae", {}), ("tripod", {}), ("vae", {"pose": "rotation,scale"})],
)
def test_shards_give_the_whole_batchs_loss_and_gradients(method, options):
    def gradients(cores):
        objective, batch = make(method, **options), batch_for(method)
        with on_cores(cores):
            loss = objective(batch)[0]
            weights = [weight for weight in objective.parameters() if weight.requires_grad]
            return loss, torch.autograd.grad(loss, weights, materialize_grads=True)

    torch.testing.assert_close(gradients(3), gradients(1), rtol=1e-3, atol=1e-3)


def test_the_caller_does_what_a_held_up_thread_cannot_and_torch_keeps_its_threads():
    before, release = torch.get_num_threads(), threading.Event()
    with on_cores(2):
        shards._team.pool.submit(release.wait, 60)
        found = spread(lambda part: (part, threading.get_ident()), range(5))
        release.set()
    assert found == [(part, threading.get_ident()) for part in range(5)] and torch.get_num_threads() == before


def test_a_run_in_shards_resumes_bit_for_bit(tmp_path, monkeypatch):
    options, teams = {"data": blobs()[0], "steps": 20, "batch_size": 9, "alignments": 2}, set()
    with on_cores(3):
        whole = train(out=tmp_path / "whole", progress=lambda _: teams.add(shards.team_size()), **options)
        interrupted(tmp_path / "run", monkeypatch, 7, **options)
        assert_same_run(train(resume=tmp_path / "run", data=options["data"]), whole)
    assert teams == {3}
