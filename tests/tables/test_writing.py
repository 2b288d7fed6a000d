"""Tables are read back as they were written."""

import csv
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import uapjax as ux
from tables.examples import X, Y, ids_of, lines_of
from uapjax.io import read_functions
from uapjax.spaces import Arrangement, Axis, Space


def test_long_tables_are_read_and_written(table):
    rows = [
        f"{name},{t},{u},{y}"
        for name, curve, y in zip("abc", X, Y, strict=True)
        for t, u in reversed(list(zip([0.5, 1, 2.5], curve, strict=True)))
        if u == u
    ]
    options = {"input": "u", "target": "fat", "coordinates": "t"}
    data = ux.read(table("\n".join(["id,t,u,fat", *rows])), **options)
    assert_array_equal(data.x, X)
    assert_array_equal(data.y, Y)
    found = read_functions("a.csv", like=data.domain)
    ux.io.write("b.csv", {"u": found.values}, found.space, found.ids)
    assert Path("b.csv").read_text().split()[::5] == ["id,t,u", "b,1.0,"]
    assert_array_equal(read_functions("b.csv", like=data.domain).values, X)
    short = read_functions(table("id,t,u\nz,0.5,3\nz,1,4\n", "c.csv"), like=data.domain)
    assert_array_equal(short.values, [[3, 4, np.nan]])
    with pytest.raises(ux.InputError, match="line 10: 'a' already has a row"):
        ux.read(table("\n".join(["id,t,u,fat", *rows, rows[0]])), **options)


@pytest.mark.parametrize(
    ("text", "options", "first"),
    [
        (
            "date,00:30,01:00,02:00\n2001-02-03,1.0,2.5,\n2001-02-04,4.0,3.0,1.0\n",
            {},
            [1, 2.5, np.nan],
        ),
        ("id,900,800,700\na,1.0,2.5,2.0\nb,4.0,3.0,5.0\n", {}, [2, 2.5, 1]),
        ("nm,a,b\n700,1.0,4.0\n800,2.5,3.0\n900,2.0,5.0\n", {"sample_axis": "last"}, [1, 2.5, 2]),
    ],
)
def test_a_wide_table_is_written_as_it_was_read(text, options, first, table):
    found = read_functions(table(text), **options)
    assert_array_equal(found.values[0], first)
    ux.io.write("b.csv", {"x": found.values}, found.space, found.ids)
    assert Path("b.csv").read_text() == text


def test_text_stays_text_in_a_spreadsheet(table):
    ux.io.write("a.csv", {"=y": np.array(["@a", "b"])}, ids={"id": np.array(["=1+1", "-3"])})
    rows = list(csv.reader(Path("a.csv").read_text().splitlines()))
    assert rows == [["id", "'=y"], ["'=1+1", "'@a"], ["-3", "b"]]


@pytest.mark.parametrize(
    "labels", [["None", "mild"], ["True", "False"], ["+", "-"], ["1 mg", "5 mg"]]
)
def test_labels_stay_as_they_are_written(labels, table):
    table(lines_of([["x1", "x2", "y"]], [[1, 2, label] for label in labels * 3]))
    assert ux.read("a.csv").words.tolist() == labels * 3


WRITTEN = ["b.csv", "b.tsv", "b.xlsx", "b.parquet"]


AWKWARD_IDS = [
    ["-A1", "=1+1", "'=2", "@b", "'quoted", "+49 30"],
    ["007", "1e5", "1.50", "-3", "1700000000123456789", "1700000000123456790"],
    ["NA", "Total", "a;b", 'c,"d"', "e\nf", "Max"],
    [f"2021-03-10 0{hour}:00:00.123456" for hour in range(6)],
]


@pytest.mark.parametrize("name", WRITTEN)
@pytest.mark.parametrize("ids", AWKWARD_IDS)
@pytest.mark.parametrize("options", [{}, {"sample_axis": "last"}, {"coordinates": ("t",)}])
def test_ids_and_values_are_read_back(name, ids, options, curves, table):
    values = curves[:6]
    values[1, 2] = np.nan
    space = Space(ux.Grid(6), name="u", arrangement=Arrangement(**options))
    ux.io.write(name, {"u": values}, space, {"id": np.array(ids)})
    found = read_functions(name, **options)
    assert_array_equal(found.values, values)
    assert (ids_of(found), found.space.grid) == ({"id": ids}, space.grid)


@pytest.mark.parametrize("name", WRITTEN)
@pytest.mark.parametrize("header", [None, False])
@pytest.mark.parametrize("sample_axis", ["first", "last"])
def test_tables_without_ids_are_read_back(name, header, sample_axis, table):
    arrangement = Arrangement(header=header, sample_axis=sample_axis, decimal=",")
    rising = np.array([[0.125, 1.234, 2.345], [0.25, 1.5, 3.456]])
    for space, values in [
        (Space(ux.Grid(Axis.at([0, 1, 3])), arrangement=arrangement), rising),
        (Space(ux.Grid(), name="5", arrangement=arrangement), rising[0]),
    ]:
        ux.io.write(name, {space.name: values}, space)
        found = read_functions(name, sample_axis=sample_axis, header=header, decimal=",")
        assert_array_equal(found.values, values)


@pytest.mark.parametrize("name", WRITTEN)
def test_labels_are_read_back(name, table):
    labels = ["NA", "average", "-", "=a", "None", "NA"]
    ux.io.write(name, {"y": np.array(labels)})
    assert read_functions(name).values.tolist() == labels


@pytest.mark.parametrize("name", WRITTEN)
@pytest.mark.parametrize(
    "times",
    [
        ["2021-03-10", "2021-03-11", "2021-03-14"],
        ["2021-03-10 01:00:00", "2021-03-13 02:00:00", "2021-03-16 03:00:00"],
        ["2021-03-10 01:00:00.250", "2021-03-10 01:00:00.500", "2021-03-10 01:00:01.000"],
        ["23:00", "23:20", "01:00"],
        ["00:00", "10:00", "24:00"],
        [1700000000123, 1700000000124, 1700000000126],
        [1700000000.25, 1700000000.5, 1700000001.5],
    ],
)
def test_a_long_tables_times_are_written_as_they_were_read(name, times, table):
    rows = [[sample, t, i] for sample in "ab" for i, t in enumerate(times)]
    found = read_functions(table(lines_of([["id", "t", "u"]], rows)), coordinates="t")
    ux.io.write(name, {"u": found.values}, found.space, found.ids)
    readers = {"b.xlsx": pd.read_excel, "b.parquet": pd.read_parquet, "b.tsv": pd.read_table}
    assert readers.get(name, pd.read_csv)(name)["t"].tolist() == times * 2
    assert read_functions(name, coordinates="t").space.grid == found.space.grid


@pytest.mark.parametrize("name", ["b.csv", "b.parquet"])
def test_fields_are_written_in_parts(name, rng, table, monkeypatch):
    monkeypatch.setattr("uapjax.io._tables._frames._CELLS_PER_FRAME", 60)
    u, y = rng.normal(size=(5, 3, 4, 2)), np.array(list("ababa"))
    spaces = {"u": Space(ux.Grid(3, 4), 2, "last", "u"), "y": Space(ux.Grid(), name="y")}
    ux.io.write(name, {"u": u, "y": y}, spaces)
    data = ux.read(name, input="u_1,u_2", coordinates="axis_1,axis_2")
    assert_array_equal(data.x, u)
    assert_array_equal(data.words, y)


def test_text_stays_text_in_a_workbook(table):
    ux.io.write("a.xlsx", {"=y": np.array([1.5, np.nan])}, ids={"id": np.array(["=1+1", "007"])})
    cells = [cell for row in openpyxl.load_workbook("a.xlsx").active for cell in row]
    assert [cell.value for cell in cells] == ["id", "=y", "=1+1", 1.5, "007", None]
    assert "".join(cell.data_type for cell in cells) == "sssnsn"
    with pytest.raises(ux.InputError, match="16,384 columns"):
        ux.io.write("a.xlsx", {"x": np.zeros((1, 2**14 + 1))})
    with pytest.raises(ux.InputError, match="control characters"):
        ux.io.write("a.xlsx", {"y": np.array(["a\x07"])})


@pytest.mark.parametrize("seed", range(16))
def test_any_ids_and_values_are_read_back(seed, table):
    rng = np.random.default_rng(seed)
    pieces = [*"=+-@'\",;|#.é01", "NA", "Total", "a b", "2021-03-10 00:00:00"]
    ids = sorted({"".join(rng.choice(pieces, rng.integers(1, 3))) for _ in range(20)})
    values = rng.normal(size=(len(ids), 5)) * 10.0 ** rng.integers(-30, 30, (len(ids), 5))
    options = [{}, {"sample_axis": "last"}, {"coordinates": ("t",)}][seed % 3]
    space = Space(ux.Grid(5), name="u", arrangement=Arrangement(**options))
    ux.io.write(name := WRITTEN[seed % 4], {"u": values}, space, {"id": np.array(ids)})
    found = read_functions(name, **options)
    assert_array_equal(found.values, values)
    assert ids_of(found) == {"id": ids}
    if name == "b.csv":
        cells = [cell for row in csv.reader(Path(name).read_text().splitlines()) for cell in row]
        assert all(float(cell) <= np.inf for cell in cells if cell.startswith(tuple("=+-@")))
