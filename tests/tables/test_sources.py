"""Workbooks, Parquet, data frames and public tables."""

import datetime
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import uapjax as ux
from tables.examples import X, Y, ids_of
from uapjax.io import read_functions
from uapjax.spaces import Axis


@pytest.fixture
def frame():
    return pd.DataFrame(X, pd.Index(list("abc"), name="id"), [0.5, 1, 2.5]).assign(fat=Y)


@pytest.mark.parametrize("kind", ["frame", "nullable", "xlsx", "parquet"])
@pytest.mark.parametrize("sample_axis", ["first", "last"])
def test_other_sources_give_the_csv_files_result(kind, sample_axis, frame, table):
    source = frame if sample_axis == "first" else frame.T.rename(index=str).rename_axis("id")
    if kind == "xlsx":
        source.to_excel("a.xlsx", startrow=2, startcol=1)
    elif kind == "parquet":
        source.rename(columns=str).to_parquet("a.parquet")
    source = {"frame": source, "nullable": source.convert_dtypes()}.get(kind, f"a.{kind}")
    data = ux.read(source, target="fat", sample_axis=sample_axis)
    assert_array_equal(data.x, X)
    assert (data.y.tolist(), data.domain.grid.axes) == (Y, (Axis.at([0.5, 1, 2.5]),))
    assert ids_of(read_functions(source, sample_axis=sample_axis)) == {"id": ["a", "b", "c"]}


def test_frames_of_arrays_and_times(curves):
    assert_array_equal(read_functions(pd.DataFrame(curves)).values, curves)
    by_column = pd.DataFrame(curves.T)
    assert_array_equal(
        read_functions(by_column.rename_axis("t"), sample_axis="last").values, curves
    )
    with pytest.raises(ux.InputError, match="index must have the coordinates"):
        read_functions(by_column, sample_axis="last")
    labelled = pd.DataFrame(curves).assign(y=pd.Categorical(["up", "down"] * 6))
    assert ux.read(labelled).words.tolist() == ["up", "down"] * 6
    with pytest.raises(ux.InputError, match="one value in each cell"):
        read_functions(pd.DataFrame({"u": list(curves)}))
    for times, points in [
        (pd.to_datetime(["1970-01-02 00:00", "1970-01-03 12:00"]), [1, 2.5]),
        (pd.to_timedelta(["30min", "125h"]), [0.5, 125]),
    ]:
        long = pd.DataFrame({"id": [7.0, 7, 8, 8], "t": times[[0, 1, 0, 1]], "u": [1, 2, 3, 4]})
        found = read_functions(long.set_index(["id", "t"]), coordinates="t")
        assert (found.values.tolist(), ids_of(found)) == ([[1, 2], [3, 4]], {"id": ["7", "8"]})
        assert found.space.grid.axes[0].points.tolist() == points


def test_inputs_and_targets_may_be_two_frames(frame):
    data = ux.read(frame.drop(columns="fat"), frame["fat"][::-1])
    assert_array_equal(data.x, X)
    assert_array_equal(data.y, Y)


def test_a_workbook_gives_its_saved_values(table):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the run"])
    sheet = book.create_sheet("data")
    sheet.append(["date", datetime.time(6), datetime.time(12, 30), "fat"])
    for day, fat in [(1, 0.07), (2, 0.125)]:
        sheet.append([datetime.date(2021, 3, day), day, 1.234, fat])
        sheet.cell(day + 1, 4).number_format = "0.0%"
    book.save("a.xlsx")
    data = ux.read("a.xlsx", target="fat")
    assert (data.x.tolist(), data.y.tolist()) == ([[1, 1.234], [2, 1.234]], [0.07, 0.125])
    assert data.domain.grid.axes[0].points.tolist() == [6, 12.5]
    assert ids_of(read_functions("a.xlsx")) == {"date": ["2021-03-01", "2021-03-02"]}
    sheet["B3"] = "#DIV/0!"
    book.save("a.xlsx")
    with pytest.raises(ux.InputError, match="line 3: '#DIV/0!' is not a number"):
        read_functions("a.xlsx")
    book.copy_worksheet(sheet)
    book.save("a.xlsx")
    with pytest.raises(ux.InputError, match="sheets 'data', 'data Copy'"):
        read_functions("a.xlsx")


@pytest.mark.parametrize(
    ("name", "library", "extra"),
    [("a.xlsx", "openpyxl", "excel"), ("a.parquet", "pyarrow", "parquet")],
)
def test_a_missing_library_names_its_extra(name, library, extra, table, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ux.InputError, match=rf"uapjax\[{extra}\]"):
        ux.read(table("x", name))
    with pytest.raises(ux.InputError, match=rf"uapjax\[{extra}\]"):
        ux.io.write(name, {"y": np.ones(3)})


def test_pandas_is_imported_only_for_tables(tmp_path):
    script = """
import sys, numpy as np, uapjax as ux
ux.io.write(sys.argv[1], {"x": np.eye(3), "y": np.eye(3)})
ux.read(sys.argv[1])
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.npz"], check=True)


@pytest.mark.parametrize(
    ("name", "has_ids", "singles"),
    [
        ("adelaide/demand.csv", True, []),
        ("adelaide/temperature.csv", True, []),
        ("aemet/aemet.csv", True, []),
        ("growth/heights.csv", False, ["sex"]),
        ("tecator/train.csv", False, ["fat", "water", "protein"]),
        ("tecator/test.csv", False, ["fat", "water", "protein"]),
    ],
)
def test_public_tables_have_pandass_values(name, has_ids, singles, public_data):
    frame = pd.read_csv(public_data / name, index_col=0 if has_ids else None)
    found, curves = read_functions(public_data / name), frame.drop(columns=singles)
    assert_array_equal(found.values, curves)
    points = curves.columns.str.lstrip("X").astype(float)
    assert found.space.grid.axes[0].points == pytest.approx(points, rel=1e-4)
    assert list(ids_of(found).values()) == ([list(map(str, frame.index))] if has_ids else [])
    for single in singles:
        assert read_functions(public_data / name, single).values.tolist() == frame[single].tolist()


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_the_commands_read_and_write_other_tables(suffix, rng, run):
    x = rng.normal(size=(30, 4)).cumsum(axis=1)
    frame = pd.DataFrame(x, [f"-A{i}" for i in range(30)], ["850", "860", "870", "880"])
    frame = frame.assign(fat=x.sum(axis=1)).rename_axis("id")
    (frame.to_excel if suffix == "xlsx" else frame.to_parquet)(f"a.{suffix}")
    run(f"fit a.{suffix} --target fat --model linear --out m.uap")
    run(f"predict m.uap a.{suffix} --out p.{suffix}")
    found = (pd.read_excel if suffix == "xlsx" else pd.read_parquet)(f"p.{suffix}")
    assert found["id"].tolist() == frame.index.tolist()
    np.testing.assert_allclose(found["fat"], frame["fat"], atol=0.02)


def test_a_formula_with_no_saved_value_is_no_gap(table):
    book = openpyxl.Workbook()
    for row in [["id", 1, 2], ["a", 1.5, None], ["b", 2.5, "=B3*2"]]:
        book.active.append(row)
    book.save("a.xlsx")
    with pytest.raises(ux.InputError, match="cell C3: the formula has no saved value"):
        read_functions("a.xlsx")
