"""A name stays with its meaning, and changes nothing else."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from disvae_cli import DisvaeError, align, open_run
from disvae_cli.api.name import name
from disvae_cli.store import latents_input


@pytest.fixture
def run(sprites_run, disvae):
    return shutil.copytree(sprites_run, Path("runs/old"))


def test_a_name_that_a_csv_reader_takes_for_a_number_is_refused(run):
    for word in (*latents_input._CODE_COLUMNS, *latents_input._LOGVAR_NAMES):
        for new in (f"{word}9", f"{word}_9", f"{word.upper()} 9", f"{word}.9"):
            with pytest.raises(DisvaeError, match="cannot be named"):
                name(run, {"z2": new})
    assert name(run, {"z2": "zone_9"}).latents[2].name == "zone_9"


def test_naming_does_not_make_a_run_the_newest(run):
    newer = shutil.copytree(run, Path("runs/new"))
    os.utime(run / "checkpoint.h5", (1, 1))
    name(run, {"z0": "size"})
    assert open_run().folder.samefile(newer)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes")
def test_a_replaced_file_keeps_its_mode(run):
    (run / "checkpoint.h5").chmod(0o640)
    name(run, {"z0": "size"})
    assert (run / "checkpoint.h5").stat().st_mode & 0o777 == 0o640


def test_a_turned_axis_loses_its_name(run, disvae):
    name(run, {f"z{index}": f"my {index}" for index in range(10)})
    assert "names no longer apply" in disvae("align", run, "-o", "first").err
    stays = align(run, output="aligned").rotation.diagonal() == 1
    assert not stays.all()
    expected = [f"my {index}" if stays[index] else f"z{index}" for index in range(10)]
    assert [latent.name for latent in open_run("aligned").latents] == expected


@pytest.mark.parametrize(("variances", "last"), [(",logvar0,logvar1,logvar2", "spare"), ("", "z2")])
def test_a_turned_column_loses_its_name_and_is_read_back(disvae, variances, last):
    rng = np.random.default_rng(0)
    codes = rng.uniform(-2, 2, (1000, 2)) @ [[0.8, 0.6, 0], [-0.6, 0.8, 0]]
    header = f"id,width,height,spare{variances}"
    rows = np.c_[np.arange(1000), codes, 0 * codes][:, : header.count(",") + 1]
    np.savetxt("codes.csv", rows, "%g", ",", header=header, comments="")
    disvae("align", "codes.csv")
    latents = latents_input.read_latents("codes-aligned.csv").encoded.latents
    assert [latent.name for latent in latents] == ["z0", "z1", last]
