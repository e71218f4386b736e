"""`disvae decode`."""

import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from disvae_cli import decode, encode, train
from disvae_cli.api import decode as decoding
from disvae_cli.store.images import file_names
from tests.small_runs import COLUMNS, PHOTOS, read_csv


def pixels(path):
    with Image.open(path) as picture:
        return np.asarray(picture).astype(int)


def test_codes_decode_to_their_own_pictures(disvae, photos, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_VALUES", 3 * 12 * 20 * 3)
    disvae("encode", photos / "run", "-o", "codes.csv")
    disvae("decode", photos / "run", "codes.csv", "-o", "out.v2/")
    names = {path.name for path in Path("out.v2").iterdir()}
    assert names == {"2.png", "10.png", "a_x.png", "b_x.png", "b_x_2.png", "=1+1.png", "é [b]_i_.png"}
    black, white = pixels("out.v2/2.png"), pixels("out.v2/é [b]_i_.png")
    assert black.shape == (12, 20, 3)
    assert black.mean() < 15
    assert white.mean() > 240
    assert abs(pixels("out.v2/a_x.png")[..., 0].mean() - 85) < 20


@given(st.lists(st.text(max_size=300) | st.sampled_from(["../x", "/x", "X", "x", "x_2", "..", "", "CON", "é" * 300])))
def test_file_names_are_distinct_and_stay_in_the_folder(ids):
    names = file_names(ids)
    assert len({name.casefold() for name in names}) == len(ids)
    for name in names:
        assert Path(name).name == name
        assert not name.startswith((".", "-", "CON."))
        assert len(name.encode()) <= 255


def test_force_replaces_only_its_own_pictures(disvae, photos):
    disvae("decode", photos / "run", "--count", 3, "-o", "out")
    Path("out/notes.txt").write_text("mine")
    before = pixels("out/sample-0.png")
    assert "--force" in disvae("decode", photos / "run", "-o", "out", status=2).err
    disvae("decode", photos / "run", "--count", 2, "--seed", 1, "-o", "out", "--force")
    assert sorted(path.name for path in Path("out").iterdir()) == ["notes.txt", *(f"sample-{n}.png" for n in range(3))]
    assert (pixels("out/sample-0.png") != before).any()

    Image.new("L", (1, 1)).save("out/sample-1.png")
    assert "sample-1.png" in disvae("decode", photos / "run", "--count", 2, "-o", "out", "--force", status=2).err
    assert pixels("out/sample-1.png").shape == (1, 1)
    refusal = disvae("decode", photos / "run", "--reconstruct", "-o", photos / "photos", "--force", status=2)
    assert "would replace the input" in refusal.err


def test_inputs_stand_beside_their_reconstructions(photos, tmp_path):
    result = decode(photos / "run", reconstruct=True, output=tmp_path / "pairs")
    assert sorted(result.ids) == sorted(PHOTOS)
    pair, place = pixels(tmp_path / "pairs/10.png"), result.ids.index("10.png")
    np.testing.assert_array_equal(pair[:, :20], pixels(photos / "photos/10.png"))
    np.testing.assert_allclose(pair[:, -20:], 255 * result.values[place], atol=0.501)


def test_the_prior_needs_only_a_checkpoint(disvae, quantised):
    shutil.copy(quantised / "checkpoint.h5", "model.h5")
    assert "64 images from the prior to model-samples.png" in disvae("decode", "model.h5").out
    assert Path("model-samples.png").exists()
    first, again, other = (decode("model.h5", count=9, seed=seed).values for seed in (0, 0, 1))
    assert first.shape == (9, 8, 8, 2)
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()


def test_decoded_hdf5_is_data(disvae, photos):
    codes = encode(photos / "run")
    result = decode(photos / "run", codes, output="images.h5")
    with h5py.File("images.h5") as file:
        assert file["images"].dtype == np.uint8
        np.testing.assert_allclose(file["images"], 255 * result.values, atol=0.501)
    assert encode(photos / "run", data="images.h5").ids == codes.ids


def test_a_table_comes_back_in_its_own_units(disvae, usual_table):
    shutil.copytree(usual_table / "run", "runs/one")
    disvae("encode", "-o", "codes.h5")
    disvae("decode", "codes.h5", "-o", "rows.csv")
    (header, *rows), (_, *originals) = read_csv("rows.csv"), read_csv(usual_table / "table.csv")
    assert header == ["id", "mass", "'=length", *COLUMNS[2:]]
    assert [row[0] for row in rows] == ["'" + row[0] for row in originals]
    decoded, inputs = (np.array([row[1:5] for row in part], float) for part in (rows, originals))
    assert (np.abs(decoded - inputs).mean(0) < [1e5, 0.1, 0.1, 0.1]).all()

    disvae("decode", "--reconstruct", "--count", 300, "-o", "pairs.csv")
    header, *pairs = read_csv("pairs.csv")
    assert header[:3] == ["id", "mass", "mass_decoded"]
    np.testing.assert_array_equal(np.array([row[1::2] for row in pairs], float), inputs)
    np.testing.assert_array_equal(np.array([row[2::2] for row in pairs], float), decoded)


SPARE = """\
# Exported on Monday
,size,mass,still,zip,ok,kind,stamp,phone,depth
007,1.50,123456.789012,7,01234,TRUE,+a,1700000000123456789,+00 1234,-9999
008, 2e0,<GAP>,8,09876,<GAP>,"b c",1700000000123456790,=1+1,

009,<GAP>,0.000001234,<GAP>,<GAP>,FALSE,<GAP>,1700000000123456791,"é, ""x""
y",NA
010,0.5,-9999,7,01234,TRUE,+a,1700000000123456792,'@home,3
"""


@pytest.fixture(scope="module")
def spare(tmp_path_factory):
    """A run on a table with the columns of SPARE, in which `still` is constant."""
    folder, rng = tmp_path_factory.mktemp("spare"), np.random.default_rng(0)
    classes = {"zip": ["01234", "09876"], "ok": ["TRUE", "FALSE"], "kind": ["+a", "b c"]}
    table = pd.DataFrame({"size": rng.normal(1, 1, 60), "mass": rng.normal(0, 1e5, 60), "still": 7})
    table.assign(**{name: rng.choice(two, 60) for name, two in classes.items()}).to_csv(folder / "table.csv")
    return train(data=folder / "table.csv", categorical="zip,kind", missing="-9999", steps=2, out=folder / "run")


@pytest.mark.parametrize(
    ("separator", "mark", "newline", "encoding", "gap"),
    [(",", ".", "\n", "utf-8", ""), (";", ",", "\r\n", "cp1252", "NA"), ("\t", ".", "\n", "utf-8-sig", "?")],
)
def test_filling_changes_only_the_empty_cells(spare, tmp_path, separator, mark, newline, encoding, gap):
    text = SPARE.replace(",", separator).replace(".", mark).replace("\n", newline)
    (tmp_path / "gaps.txt").write_bytes(text.replace("<GAP>", gap).encode(encoding))
    decode(spare, data=tmp_path / "gaps.txt", fill=True, allow_foreign=True, output=tmp_path / "filled.txt")
    number = rf"-?\d+(?:[{mark}]\d+)?"
    pattern = re.escape(text).replace("<GAP>", "{}").replace(re.escape(f"5{separator}-9999"), f"5{separator}{{}}")
    pattern = pattern.format(number, "(TRUE|FALSE)", number, "7", "(01234|09876)", r'(\+a|"b c")', f"(?!-9999){number}")
    content = (tmp_path / "filled.txt").read_bytes()
    assert re.fullmatch(pattern, content.decode(encoding))
    assert content.startswith("#".encode(encoding))


def test_filled_arrays_hold_the_given_values_exactly_and_items_can_be_chosen(disvae, spare):
    Path("gaps.csv").write_text(SPARE.replace("<GAP>", "").replace("+a", "new", 1), encoding="utf-8")
    options = {"data": "gaps.csv", "fill": True, "allow_foreign": True}
    values = decode(spare, output="filled.h5", **options).values
    np.testing.assert_array_equal(values[0], [1.5, 123456.789012, 7, 1234, 1, np.nan])  # "new" has no number
    assert (values[1, 2], values[2, 1]) == (8, 0.000001234) and np.isfinite(values[1:]).all()
    with h5py.File("filled.h5") as file:
        np.testing.assert_array_equal(file["rows"], values)
    decode(spare, output="all.csv", **options)
    decode(spare, items="010,007", output="two.csv", **options)
    whole, two = read_csv("all.csv"), read_csv("two.csv")
    assert two[:2] == whole[:2] and two[3:] == [whole[2]] and two[2][3:] == whole[-1][3:]
    assert float(two[2][2]) == pytest.approx(values[3, 1], abs=2)


def test_a_transposed_table_and_a_data_frame_are_filled_as_they_came(disvae, spare):
    lines = ["gene,a,b", "size,1.50,", "mass,1e3,2", "still,7,7", "zip,01234,01234", "ok,1,0", "kind,+a,+a"]
    Path("turned.csv").write_text("\n".join(lines))
    decode(spare, data="turned.csv", transpose=True, fill=True, allow_foreign=True, output="filled.csv")
    filled = Path("filled.csv").read_text().splitlines()
    assert re.fullmatch(r"size,1.50,-?[\d.]+", filled.pop(1)) and filled == [lines[0], *lines[2:]]

    given = {
        "size": np.float32(0.1),
        "mass": None,
        "still": 7,
        "zip": "01234",
        "ok": True,
        "kind": "+a",
        "n": 2**60 + 1,
    }
    frame = pd.DataFrame([given]).astype({"size": "f4"})
    decode(spare, data=frame, fill=True, allow_foreign=True, output="frame.csv")
    header, row = read_csv("frame.csv")
    assert header == list(given) and np.isfinite(float(row.pop(1)))
    assert row == ["0.1", "7", "01234", "True", "+a", str(2**60 + 1)]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["wide.npy"], "4 latents"),
        (["wide.npy", "--reconstruct"], "cannot be given latents"),
        (["--data", "sprites"], "Add --reconstruct"),
        (["--count", 5000, "-o", "sheet.png"], "do not fit on one sheet"),
        (["-o", "rows.csv"], ".png"),
    ],
)
def test_wrong_calls(disvae, photos, words, cause):
    np.save("wide.npy", np.zeros((2, 4)))
    assert cause in disvae("decode", photos / "run", *words, status=2).err
