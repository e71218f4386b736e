import gzip
import re
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from disvae_cli import DisvaeError
from disvae_cli.config.data_options import IN_MEMORY, DataOptions
from disvae_cli.data.labels import choose_labels, join_labels, read_pairs
from disvae_cli.data.load import load_dataset
from disvae_cli.data.tables.sources import read_sheet
from disvae_cli.store.tables import write_csv

CLEAN = "id,kind,size,weight\n007,cat,1.5,1234.5\n008,dog,-2.25,20\n010,cat,0.5,31000.75\n011,dog,4,8\n"
SIZES, WEIGHTS = [1.5, -2.25, 0.5, 4], [1234.5, 20, 31000.75, 8]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def write(tmp_path):
    def written(text, name="a.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return str(tmp_path / name)

    return written


@pytest.fixture
def warned(caplog, monkeypatch):
    monkeypatch.setattr("disvae_cli.config.errors.notes.handlers", [caplog.handler])
    return caplog


def load(data, trained=None, **options):
    return load_dataset(DataOptions(data=data, **options), trained)


SAVED = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "grouped decimal commas": EUROPEAN.replace("1234", "1.234").replace("31000", "31.000"),
    "grouped by spaces": EUROPEAN.replace("31000", "31\u00a0000").replace("-", "\u2212"),
    "grouped and quoted": CLEAN.replace("1234.5", '"1,234.5"'),
    "spaces": CLEAN.replace(",", " , "),
    "blank rows": "\n" + CLEAN.replace("\n008", "\n\n,,,\n  \n008") + "\n\n",
    "title": "Animals, spring 2024\n\n" + CLEAN,
    "padded title": "Animals;;;\nExported;today;;\n" + EUROPEAN,
    "separator hint": "sep=;\n" + EUROPEAN,
    "empty last columns": CLEAN.replace("\n", ",,\n"),
    "unnamed index": CLEAN.removeprefix("id"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": ("Été à 20 °C\n" + CLEAN).encode("cp1252"),
    "R": '"kind" "size" "weight"\n' + CLEAN.partition("\n")[2].replace(",", " "),
    "R with tabs": CLEAN.removeprefix("id,").replace(",", "\t"),
    "aligned": CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "comments": "# made by a tool\n!Sample,a,b,c\n!begin\n" + CLEAN + "!end\n",
    "header in a comment": "# " + CLEAN,
    "dashes for units": CLEAN.replace("\n", "\n,,-,-\n", 1),
    "totals": CLEAN + "Total,,3.75,32263.25\n",
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_as_spreadsheets_save_it(write, way):
    dataset = load(write(SAVED[way]))
    assert dataset.names == ["007", "008", "010", "011"]
    assert dataset.preprocessing.columns == ("size", "weight")
    assert dataset.preprocessing.centre == (np.mean(SIZES), np.mean(WEIGHTS))
    assert (dataset.factors.values[:, 0].tolist(), dataset.factors.columns[0].levels) == ([0, 1, 0, 1], ("cat", "dog"))
    assert dataset.fingerprint == load(write(CLEAN, "clean.csv")).fingerprint


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        (b"a,b\n\0\0\x81,1\n", "not text"),
        (CLEAN.replace("weight", "size"), "more than one column named 'size'"),
        (CLEAN.replace("0.5", "about 1"), "line 4, column 'size': 'about 1' is not a number"),
        ("Title\n\n" + CLEAN.replace("0.5", "-9999"), "line 6, column 'size': -9999 .*--missing"),
        ("7157.5,672,1956\n" + "1.5,2,3\n2,1,1.5\n" * 4, "--header"),
        (CLEAN.replace("0.5", "1e999"), "line 4, column 'size'"),
        (CLEAN.replace("0.5", "1e300"), "line 4, column 'size': the number is too large"),
        (CLEAN.replace("0.5", "0,5"), "line 4: cell 5 has no name"),
        ("a,b\n" + "1,2\n" * 300 + "1,2,3\n", "line 302 has 3 cells"),
        ("a,b\n1,5,2,5\n3,5,4,5\n1,5,2,5\n", "line 2: cell 3 has no name"),
        ('a,b\n1,"1,234"\n2,"5,678"\n', "line 2, column 'b': cannot tell which mark"),
        ("a;b\n1;987\n2;1.234\n", "line 3, column 'b': cannot tell which mark"),
        ("a;b\n" + "1;2\n" * 300 + "2.5;1.234\n", "line 302, column 'b': cannot tell which mark"),
        ("a,b\n1,12%\n2,15%\n", "'12%' is not a number"),
        ("a,b\nkg,cm\n1,2\n3,4\n", "line 2, column 'a': 'kg' is not a number"),
        (CLEAN.replace("dog,4", '"dog,4'), "quotation mark"),
        ("a,b\nx,y\nx,z\n", "no column of numbers"),
    ],
)
def test_a_table_that_cannot_be_trusted_gets_its_cause(write, text, cause):
    with pytest.raises(DisvaeError, match=cause):
        load(write(text))


@pytest.mark.parametrize(
    ("rows", "value"),
    [("1;1,234", 1.234), ("1;1.234\n0.5;2", 1.234), ("1;1.234\n0,5;2", 1234), ("1;1,234\n2;?", 1.234)],
)
def test_three_digits_after_a_mark_follow_the_rest_of_the_file(write, rows, value):
    assert read_sheet(write(f"a;b\n{rows}\n")).numbers("b")[0] == value


def test_headers_that_are_missing_or_numbers(write):
    assert read_sheet(write("1.5,2\n3,4\n")).numbers("column_1").tolist() == [1.5, 3]
    assert read_sheet(write("0,1\n3,4\n")).numbers("1").tolist() == [4]
    assert read_sheet(write("id,400,410\na,3,4\n")).names == ("id", "400", "410")
    assert read_sheet(write("400,410,420,430\n3,4,1,9\n")).numbers("410").tolist() == [4]
    assert read_sheet(write("land,2023,2024\nPeru,3,7\n")).names == ("land", "2023", "2024")
    assert read_sheet(write("5.1,3.5,setosa\n4.9,3,setosa\n")).numbers("column_1").tolist() == [5.1, 4.9]
    assert read_sheet(write("height\n1.5\n2\n")).numbers("height").tolist() == [1.5, 2]


def test_constant_and_huge_columns_are_standardised(tmp_path):
    table = np.random.default_rng(0).normal(size=(500, 12))
    table[:, 3], table[:, 4] = 0.1, table[:, 4] * 1e9 + 1e15
    np.save(tmp_path / "a.npy", table)
    dataset = load(str(tmp_path / "a.npy"))
    assert dataset.items.dtype == np.float32 and not dataset.items[:, 3].any()
    np.testing.assert_allclose(np.delete(dataset.items.std(0), 3), 1, rtol=1e-5)
    np.testing.assert_allclose(dataset.preprocessing.from_stored(dataset.items), table, rtol=1e-6, atol=1e-6)


def test_an_arrays_columns_can_be_given_roles():
    table = np.arange(24.0).reshape(6, 4)
    options = DataOptions(data=IN_MEMORY, factor_columns=("column_1",), ignore_columns=("column_3",))
    trained = load_dataset(options, array=table)
    assert trained.preprocessing.columns == ("column_2", "column_4")
    again = load_dataset(DataOptions(data=IN_MEMORY), trained.preprocessing, table[4:])
    assert np.array_equal(again.items, trained.items[4:]) and again.factors.values.tolist() == [[16], [20]]
    with pytest.raises(DisvaeError, match="trained on 2"):
        load_dataset(DataOptions(data=IN_MEMORY), trained.preprocessing, np.zeros((3, 9)))


def test_new_rows_are_matched_by_column_name_and_keep_the_standardisation(write):
    options = {"factor_columns": ("kind",), "id_column": "id"}
    trained = load(write(CLEAN), **options)
    new = load(write("Weight,extra,size\n20,1,-2.25\n", "new.csv"), trained.preprocessing, **options)
    assert np.array_equal(new.items, trained.items[1:2]) and new.factors is None
    with pytest.raises(DisvaeError, match=r"lacks 1 .*'weight'"):
        load(write("size,wieght\n1,2\n", "new.csv"), trained.preprocessing)


def test_columns_are_named_by_the_user(write):
    path = write(CLEAN)
    dataset = load(path, factor_columns=("size",), ignore_columns=("kind",))
    assert (dataset.preprocessing.columns, dataset.factors.values[:, 0].tolist()) == (("weight",), SIZES)
    with pytest.raises(DisvaeError, match="Did you mean size"):
        load(path, ignore_columns=("sise",))
    with pytest.raises(DisvaeError, match="'dog' is blank or repeated"):
        load(path, id_column="kind")
    labels = write("id,age,junk\n11,4,x\n10,3,x\n8,2,x\n7,1,x\n", "labels.csv")
    joined = load(path, factors=labels, factor_columns=("kind",), ignore_columns=("junk",)).factors
    assert (joined.names, joined.values[:, 1].tolist()) == (("kind", "age"), [1, 2, 3, 4])


@pytest.mark.parametrize(
    "keys",
    [
        ("a/x.png", "b/x.png", "b/é.png"),
        ("./a/x.png", "b\\x.png", "b/e\u0301.png"),
        ("/data/photos/a/x.png", "photos/B/X.PNG", "é"),
    ],
)
def test_labels_join_by_name_in_any_order(write, keys):
    path = write("size,file\n" + "".join(f"{n},{key}\n" for n, key in reversed(list(enumerate(keys)))))
    assert join_labels(path, ["a/x.png", "b/x.png", "b/é.png"], DataOptions()).values.tolist() == [[0], [1], [2]]


def test_what_does_not_match_is_reported_and_never_guessed(write, warned):
    path = write("file,size\nx.png,1\nc/y.png,2\na/z.png,3\n")
    factors = join_labels(path, ["a/x.png", "b/x.png", "a/y.png", "a/z.png"], DataOptions())
    np.testing.assert_array_equal(factors.values[:, 0], [np.nan, np.nan, np.nan, 3])
    assert "2 of 3 rows" in warned.text and "3 of 4 items" in warned.text and "'c/y.png'" in warned.text


def test_labels_that_look_alike(write, warned):
    path = write("id,kind\n0,café\n1,cafe\u0301\n2,Café\n")
    assert join_labels(path, ["0", "1", "2"], DataOptions()).values[:, 0].tolist() == [1, 1, 0]
    assert "'café' and 'Café' count as different" in warned.text


def test_ids_stay_text(write):
    path = write("id,label\n7,1\n007,2\n'=sum,3\n'-1,4\nNA,5\n")
    assert join_labels(path, ["NA", "-1", "=sum", "007", "7"], DataOptions()).values[:, 0].tolist() == [5, 4, 3, 2, 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("size,shape\n0,1\n0,0\n", "never joined by position"),
        ("file,size\nq.png,1\n", "No row .* names an item"),
        ("id,size\n0,1\n0,2\n", "twice"),
        ("id\n0\n1\n", "no labels"),
        ("0.png,1\n1.png,2\n", "no header"),
    ],
)
def test_a_label_file_that_cannot_be_joined_gets_its_cause(write, text, cause):
    with pytest.raises(DisvaeError, match=cause):
        join_labels(write(text), ["0", "1"], DataOptions())


@pytest.mark.parametrize("header", ["first,second\n", "", "0,1\n"])
def test_pairs_become_rows(write, header):
    dataset = load(write(CLEAN))
    assert read_pairs(write(header + "007,011\n010,008\n", "pairs.csv"), dataset).tolist() == [[0, 3], [2, 1]]
    with pytest.raises(DisvaeError, match="no item is called '012'"):
        read_pairs(write(header + "007,011\n010,012\n", "pairs.csv"), dataset)


def test_a_first_pair_is_not_mistaken_for_a_header(write):
    assert read_pairs(write("0,1\n2,3\n"), load("square")).tolist() == [[0, 1], [2, 3]]


PIECES = [*",,,;\t|\"\n\n\r .-'\0", "1", "0", "2.5", "1,5", "1e400", "9" * 30, "nan", "id", "a", "é", "True", "Total"]


@given(st.integers(0, len(CLEAN)), st.lists(st.sampled_from(PIECES), max_size=25).map("".join), st.booleans())
@settings(max_examples=300)
def test_any_text_gives_a_table_or_a_clear_error(tmp_path_factory, at, junk, alone):
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    path.write_bytes((junk if alone else CLEAN[:at] + junk + CLEAN[at:]).encode())
    for read in (lambda: load(str(path)).items, lambda: join_labels(path, ["007", "1"], DataOptions()).values):
        try:
            assert not np.isinf(read()).any()
        except DisvaeError as error:
            assert "fuzz.csv" in str(error)


@given(st.sampled_from([text for text in SAVED.values() if isinstance(text, str)]), st.data())
@settings(max_examples=100)
def test_written_cells_lie_where_the_numbers_were_read(tmp_path_factory, text, data):
    at, junk = data.draw(st.integers(0, len(text))), data.draw(st.lists(st.sampled_from(PIECES), max_size=6))
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes((text[:at] + "".join(junk) + text[at:]).encode())
    try:
        sheet = read_sheet(path)
        texts = {name: sheet.text(name) for name in sheet.names}
    except DisvaeError:
        return
    written = sheet.written()
    for name, read in texts.items():
        cells = written.cells[written.rows, written.columns[name]]
        assert [re.sub(r"\W", "", cell or "") for cell in cells] == [re.sub(r"\W", "", one) for one in read]


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_a_small_file_takes_little_memory_and_a_large_one_is_refused(write, name, monkeypatch):
    content = (CLEAN + "\n" * 1000).encode()
    path = write(gzip.compress(content) if name.endswith(".gz") else content, name)
    read_sheet(path)  # so that imports are not counted
    tracemalloc.start()
    read_sheet(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 25
    monkeypatch.setattr("disvae_cli.data.tables.text_file.MOST_TABLE_BYTES", 1000)
    with pytest.raises(DisvaeError, match="over the limit"):
        read_sheet(path)


def test_na_is_a_missing_label_and_none_is_a_class(tmp_path):
    (tmp_path / "t.csv").write_text("x,drug\n" + "".join(f"{n}.5,{['NA', 'none', 'A'][n % 3]}\n" for n in range(12)))
    factors = load_dataset(DataOptions(data=str(tmp_path / "t.csv"))).factors
    assert factors.columns[0].levels == ("A", "none") and np.isnan(factors.values[::3]).all()


RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(40, 3)).round(3), columns=["a", "b °C", "c"], index=[f"s{n}" for n in range(40)])
FRAME["kind"] = ["x", "y"] * 20


def anndata(matrix, obs=FRAME[["kind"]], **parts):
    """Stands in for an AnnData object."""
    usual = {"X": matrix.to_numpy(), "var_names": matrix.columns, "layers": {}, "raw": None}
    return SimpleNamespace(obs=obs, obs_names=obs.index, **usual | parts)


def load_object(given, trained=None, **options):
    return load_dataset(DataOptions(data=IN_MEMORY, **options), trained, given)


CONTAINERS = {
    "a.csv.gz": FRAME.to_csv,
    "a.xlsx": lambda path: FRAME.to_excel(path, startrow=2),
    "a.parquet": FRAME.to_parquet,
    "a.h5ad": lambda path: AnnData(sparse.csc_array(FRAME.iloc[:, :3]), FRAME[["kind"]], FRAME.T[[]][:3]).write_h5ad(
        path
    ),
    "turned.csv": FRAME.T.to_csv,
    "frame": FRAME,
    "anndata": anndata(FRAME.iloc[:, :3]),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_same_table(name, tmp_path):
    if callable(given := CONTAINERS[name]):
        given(tmp_path / name)
        dataset = load(str(tmp_path / name), transpose=name == "turned.csv")
    else:
        dataset = load_dataset(DataOptions(data=IN_MEMORY), array=given)
    assert (dataset.preprocessing.columns, dataset.names) == (("a", "b °C", "c"), list(FRAME.index))
    np.testing.assert_allclose(
        dataset.preprocessing.from_stored(dataset.items[np.arange(40)]), FRAME.iloc[:, :3], atol=1e-6
    )
    assert dataset.factors.names == ("kind",) and dataset.factors.values[:, 0].tolist() == [0, 1] * 20


class SlicedMatrix(sparse.csr_matrix):
    """Like the X of a sliced AnnData, whose parts are views again."""

    def toarray(self, *_, **__):
        raise TypeError


def test_an_anndata_may_be_sliced_backed_or_raw(tmp_path, warned):
    genes, obs = FRAME.iloc[:, :3], pd.DataFrame({"depth": FRAME["a"] + 1, "id": ["p", "q"] * 20})
    expected = load_object(genes).preprocessing.centre
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["X"] = genes.to_numpy()
        for matrix in (file["X"], SlicedMatrix(genes.to_numpy())):
            assert load_object(anndata(genes, X=matrix)).preprocessing.centre == pytest.approx(expected)
    given = anndata(genes[["c"]], obs, raw=anndata(genes), layers={"twice": 2 * genes[["c"]].to_numpy()})
    raw = load_object(given, key="raw/X", factor_columns=("id",))
    assert raw.preprocessing.columns == tuple(genes) and raw.preprocessing.centre == pytest.approx(expected)
    assert raw.names == list(FRAME.index) and raw.factors.columns[0].levels == ("p", "q")
    assert "only its matrix is learnt: 'depth'" in warned.text
    assert load_object(given, key="twice").preprocessing.centre[0] == pytest.approx(2 * expected[2])
    with pytest.raises(DisvaeError, match=r"no matrix 'counts'.*layers/twice"):
        load_object(given, key="counts")


def test_genes_that_differ_in_letter_case_keep_their_names_and_values(tmp_path):
    genes = FRAME.iloc[:, :3].set_axis(["dl", "Dl", "c"], axis=1)
    trained = load_object(anndata(genes))
    form = trained.preprocessing
    assert form.columns == ("dl", "Dl", "c")
    assert np.array_equal(load_object(anndata(genes.iloc[:, ::-1]), form).items, trained.items)
    assert np.array_equal(load_object(anndata(genes), replace(form, columns=("dl", "Dl_2", "c"))).items, trained.items)
    with pytest.raises(DisvaeError, match=r"lacks 1 .*'Dl'"):
        load_object(genes[["dl", "c"]], form)
    write_csv(tmp_path / "a.csv", form.columns, [[["1"], ["2"], ["3"]]])
    assert read_sheet(tmp_path / "a.csv").names == form.columns
    assert choose_labels(form.columns, "", DataOptions(factor_columns=("dl", "C"))) == ["dl", "c"]


def test_an_index_keeps_its_name_and_is_no_input(write):
    frame, times = FRAME.iloc[:, :3], np.arange(40) / 4
    for name in ("time", None):
        dataset = load_object(frame.set_axis(pd.Index(times, name=name)))
        assert (dataset.preprocessing.id_column, dataset.preprocessing.columns) == (name or "id", tuple(frame))
        assert dataset.names == list(map(str, times))
    assert load(write(frame.set_axis(times).to_csv())).names == dataset.names
    nested = load_object(FRAME.rename_axis("sample").reset_index().set_index(["kind", "sample"]))
    assert (nested.names, nested.factors.names) == (list(FRAME.index), ("kind",))


@pytest.mark.parametrize(
    ("name", "values", "is_input"),
    [
        ("sales_to_date", 45000 + 7 * RNG.permutation(40), True),
        ("Cost to date", 45000.5 + 7 * RNG.permutation(40), True),
        ("date_yield", RNG.normal(50, 5, 40), True),
        ("sale_date", 45000 + 7 * RNG.permutation(40), False),
        ("photo_date", 1.7e9 + 7000 * RNG.permutation(40), False),
        ("timestamp", RNG.random(40), False),
    ],
)
def test_the_word_date_does_not_make_a_column_of_dates(name, values, is_input):
    assert (name in load_object(FRAME.assign(**{name: values})).preprocessing.columns) == is_input


def test_a_workbook_is_read_as_it_looks(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["old", "numbers"])
    book.active.sheet_state = "hidden"
    page = book.create_sheet("Results")
    rows = [["Spring trial"], ["kind", "size", "weight"], ["cat", 1.5, 2], [None, 2.5, 7], ["dog", 4.5], [None, 3.5, 9]]
    for row in rows:
        page.append([None, *row])
    for cells in ("B1:D1", "B3:B4", "B5:B6", "C5:D5", "F20:G21"):
        page.merge_cells(cells)
    book.active = page
    book.save(tmp_path / "a.xlsx")
    sheet = read_sheet(tmp_path / "a.xlsx")
    assert sheet.text("kind") == ["cat", "cat", "dog", "dog"] and sheet.numbers("weight").tolist() == [2, 7, 4.5, 9]


NOT_INPUTS = {
    "patient_id": np.arange(40) // 2 * 7,
    "PassengerId": RNG.permutation(40),
    "Unnamed: 0": np.arange(40) % 20,
    "n": np.arange(1, 41),
    "label": np.arange(40) * 7 % 3,
    "target": RNG.normal(size=40),
    "year": 2007 + np.arange(40) % 3,
    "taken": 20240101 + np.arange(40) * 3 % 28,
    "when": [f"{1 + n % 28}.{1 + n % 12}.2024" for n in range(40)],
    "dose": ["0h", "6h"] * 20,
    "ticket": [f"A/{n}" if n % 4 == 0 else str(1000 + n % 30) for n in range(40)],
}


@pytest.mark.parametrize("name", NOT_INPUTS)
def test_ids_dates_and_labels_are_not_trained_on_and_a_run_reads_its_own_file(name, write):
    frame = FRAME.iloc[:, :3].assign(
        **{"refractive index": FRAME["a"] + 5, "lipid": RNG.integers(9, size=40), name: NOT_INPUTS[name]}
    )
    dataset = load(path := write(frame.to_csv(index=False)))
    assert dataset.preprocessing.columns == tuple(frame.columns[:5])
    assert load(path, dataset.preprocessing).fingerprint == dataset.fingerprint
    if name in ("label", "year", "dose"):
        assert dataset.factors.names == (name,) and name in load(path, categorical=(name,)).preprocessing.columns
    bare = load(path := write(frame.to_csv(index=False, header=False)), header="no")
    assert load(path, bare.preprocessing, header="no").fingerprint == bare.fingerprint


def test_numbers_head_the_columns_only_where_the_file_shows_it(write):
    rows = pd.DataFrame(RNG.random((30, 12)).round(4))
    for names in (np.geomspace(400, 1800, 12).round(2), RNG.permutation(12) * 317 + 672):
        assert len(load(write(rows.set_axis(names, axis=1).to_csv(index=False)))) == 30
    assert len(load(write(rows.to_csv(index=False, header=False, sep=" ")))) == 30
    assert len(load(write(rows.to_csv(index=False, header=False)), header="yes")) == 29


def test_a_line_may_be_very_long(write):
    names = [f"ENSG{n:014}" for n in range(9000)]
    assert load(write(pd.DataFrame(RNG.poisson(2, (4, 9000)), columns=names).to_csv())).preprocessing.columns == tuple(
        names
    )


def test_missing_and_wild_cells_leave_their_column_whole(write):
    frame = FRAME.copy()
    frame.iloc[:3, 0] = np.nan, -9999, 1e6
    dataset = load(write(frame.to_csv(na_rep="NA")), missing=("-9999",))
    assert dataset.preprocessing.spread[0] == pytest.approx(FRAME["a"][3:].std(ddof=0))
    assert np.isnan(dataset.items[:2, 0]).all() and np.isfinite(dataset.items[2:]).all()


@pytest.mark.parametrize(
    ("values", "are_counts"),
    [
        (RNG.poisson(RNG.lognormal(size=40), (200, 40)), True),
        (RNG.integers(1, 6, (200, 40)), False),
        (RNG.poisson(3, (200, 4)), False),
        (16 * RNG.integers(2, size=(200, 40)), False),
    ],
)
def test_counts_are_told_from_ratings_and_pixels(values, are_counts):
    assert load_dataset(DataOptions(data=IN_MEMORY), array=values).preprocessing.has_counts == are_counts
