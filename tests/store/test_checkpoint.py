"""Checkpoints and configs from elsewhere: damaged, foreign, newer or hostile."""

import random
import resource
import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disvae_cli import DisvaeError, open_run, train
from disvae_cli.config.training import Config, gather, train_options
from disvae_cli.store.checkpoint import header_of, write_checkpoint
from tests.support import assert_same_run, finish, start


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    table = np.random.default_rng(0).normal(size=(20, 3))
    return train(data=table, steps=2, out=tmp_path_factory.mktemp("run"))


@pytest.fixture
def copy(original, tmp_path):
    return shutil.copy(original.path, tmp_path / "copy.h5")


def test_a_flipped_bit_is_reported_or_was_in_unused_space(original, copy):
    content, rng, reported = original.path.read_bytes(), random.Random(0), 0
    for trial in range(150):
        flipped = bytearray(content)
        # Half of the flips aim at the start, where HDF5 keeps its own structures.
        flipped[rng.randrange(len(content) if trial % 2 else 8000)] ^= 1 << rng.randrange(8)
        copy.write_bytes(flipped)
        try:
            run = open_run(copy)
        except DisvaeError as error:
            reported += "copy.h5" in str(error)
        else:
            assert_same_run(run, original)
            assert header_of(run) == header_of(original)
    assert reported > 100


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.999])
@pytest.mark.parametrize("command", ["info", "encode", "traverse", "evaluate", "train --resume"])
def test_a_truncated_checkpoint_gets_one_line(kept, command, copy, disvae):
    content = copy.read_bytes()
    copy.write_bytes(content[: int(kept * len(content))])
    error = disvae(*command.split(), copy, status=2).err
    assert "copy.h5" in error and len(error.splitlines()) == 1


def test_foreign_and_newer_files_are_named_as_such(copy, disvae):
    with h5py.File(copy, "r+") as file:
        file.attrs["format_version"] = 99
    assert "newer disvae" in disvae("info", copy, status=2).err
    with h5py.File(copy, "w") as file:
        file["weights"] = [1.0]
    assert "not a disvae checkpoint" in disvae("info", copy, status=2).err


@pytest.mark.parametrize("trick", ["link", "soft link", "loop", "storage", "virtual", "huge", "huge chunked"])
def test_a_checkpoint_cannot_reach_other_files_or_claim_memory(trick, original, copy, disvae):
    name = "model/encoder.1.bias"
    with h5py.File(copy, "r+") as file:
        del file[name]
        if trick == "link":
            file[name] = h5py.ExternalLink(str(original.path), name)
        elif trick == "soft link":
            file[name] = h5py.SoftLink("/model/encoder.3.bias")
        elif trick == "loop":
            file[name] = file["model"]
        elif trick == "storage":
            file.create_dataset(name, (128,), "f4", external=[(str(original.path), 0, 512)])
        elif trick == "virtual":
            layout = h5py.VirtualLayout((128,), "f4")
            layout[:] = h5py.VirtualSource(original.path, name, (128,))
            file.create_virtual_dataset(name, layout)
        else:
            file.create_dataset(name, (1 << 40,), "f4", chunks=(1024,) if "chunked" in trick else None)
    error = disvae("info", copy, status=2).err
    assert "links" in error or "not a plain array" in error


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("config", {"latents": 10**9}),
        ("config", {"method": "os:system"}),
        ("config", {"arch": None}),
        ("preprocessing", {"shape": [100_000, 100_000, 3]}),
        ("preprocessing", {"shape": "wide"}),
        ("facts", {"seconds": 0}),
        ("facts", {"step": "many"}),
        ("facts", {"terms": [1]}),
    ],
)
def test_a_forged_header_is_refused(part, change, original, copy, disvae, monkeypatch):
    header = header_of(original)
    header[part] |= change
    monkeypatch.setattr("disvae_cli.store.checkpoint.header_of", lambda _: header)
    write_checkpoint(copy, original)
    assert "damaged" in disvae("info", copy, status=2).err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("beta: 4\nbeta: 5", "line 2: 'beta' is given twice"),
        ("betta: 4", "Did you mean --beta?"),
        ("beta: [1, 4]", "disvae sweep"),
        ("beta: !!python/object/apply:os.getcwd []", "takes one value"),
        ("model:\n  beta: 4", "line 2: a config is flat"),
        ("beta: " + "[" * 100_000, "flat"),
        ("a: &a [x, x]\nb: [*a, *a]", "flat"),
        ("beta:4", "flat"),
        ("beta: 'four", "not valid YAML"),
        ("#" * 2_000_000, "larger than"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_config_names_its_fault(text, message, disvae, tmp_path):
    (tmp_path / "c.yaml").write_text(text)
    assert message in disvae("train", "--config", "c.yaml", status=2).err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_scalars_mean_what_their_option_says(encoding, tmp_path):
    text = (
        "---\r\nlr: 1e-4\r\nsteps: 010\r\nid-column: no\r\nkey: 2024-01-01 # a name\r\nfactors:\r\ndata: C:\\temp\r\n"
    )
    (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    config = Config.from_dict(gather(tmp_path / "c.yaml", {}))
    assert (config.lr, config.steps, config.id_column, config.key) == (1e-4, 10, "no", "2024-01-01")
    assert (config.factors, config.data) == (None, "C:\\temp")


PIECES = [
    *train_options(),
    ": ",
    "\n",
    "  ",
    "- ",
    "[",
    "]",
    "{",
    "}",
    ",",
    "&a ",
    "*a",
    "!x ",
    "4",
    "1e999",
    "---",
    "'",
    "?",
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=12))
def test_any_config_text_gives_settings_or_a_clear_error(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "fuzzed.yaml"
    path.write_bytes("".join(pieces).encode(errors="replace"))
    try:
        config = Config.from_dict(gather(path, {}))
    except DisvaeError as error:
        assert str(error)
    else:
        assert Config.from_dict(config.to_dict()) == config


@pytest.mark.parametrize("words", ["--latents 1e9", "--image-size 100000", "--arch mlp --image-size 1024"])
def test_oversized_models_are_refused_under_a_memory_cap(words, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))

    status, _, err = finish(start("train", *words.split(), cwd=tmp_path, preexec_fn=cap))
    assert status == 2 and "Memory" not in err
