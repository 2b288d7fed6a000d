import csv
import datetime
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import uapjax as ux
from uapjax.io import read_functions
from uapjax.spaces import Arrangement, Axis, Space

CLEAN = "id,0.5,1,2.5,fat\na,1.5,-2,1234.5,7\nb,4,,6.25,8\nc,9,3,5,1\n"
X, Y = [[1.5, -2, 1234.5], [4, np.nan, 6.25], [9, 3, 5]], [7, 8, 1]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def table(text, name="a.csv"):
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return name

    return table


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        EUROPEAN,
        EUROPEAN.replace("1234", "1.234"),
        "sep=;\n" + EUROPEAN,
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Spectra; second run\n\n" + CLEAN,
        "Spectra,,,,\n,,,,\n" + CLEAN,
        CLEAN.replace("\n", "\n\n,,,,\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("id", "ID").replace("fat", "Fat"),
        CLEAN.replace("id", '""').replace(",,", ",NA,").replace("-", "−"),
        CLEAN.replace("0.5", "０．５"),
        CLEAN.replace("0.5,1,2.5", "t_0.5,T_1,t_2.5"),
        CLEAN.replace("b,", "id,0.5,1,2.5,fat\nb,"),
        "fat,2.5,id,0.5,1\n7,1234.5,a,1.5,-2\n8,6.25,b,4,\n1,5,c,9,3",
    ],
)
def test_untidy_tables_give_the_clean_result(text, table):
    data = ux.read(table(text), target="fat")
    assert_array_equal(data.x, X)
    assert_array_equal(data.y, Y)
    assert data.domain.grid.axes == (Axis.at([0.5, 1, 2.5]),)
    assert [list(ids) for ids in read_functions("a.csv").ids.values()] == [["a", "b", "c"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("6.25", "6.2x"), "line 3: '6.2x' is not a number"),
        (CLEAN.replace("6.25", '"6,25"'), "line 3: '6,25' has another decimal mark"),
        ("id;1;2;fat\na;1,234;5;7\nb;3;4;8\n", "line 2: '1,234' could be thousands"),
        ("id;1;2;fat\na;1.234;5;7\nb;3;4;8\n", "line 2: '1.234' could be thousands"),
        (CLEAN.replace("0.5", "#REF!"), "'#REF!' in the header of column 2, which needs a name"),
        (CLEAN[:-5], "line 4: 3 cells"),
        (CLEAN + "Source: the lab\n", "line 5: 1 cells from 'Source: the lab' on"),
        (CLEAN.replace("fat", "fat (g)"), r"no array 'fat'. It holds 'curve', 'fat \(g\)'"),
        (CLEAN + "Total,14.5,1,1245.75,16\n", "line 5: 'Total' starts a summary"),
        (CLEAN.replace("2.5,fat", "fat,fat"), "two columns named 'fat'"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.replace("fat", "oil"), "no array 'fat'. It holds 'curve', 'oil'"),
        ("Jan,Feb,fat\n1,2,3\n4,5,6\n", "'fat' is both input and target"),
        ("id,t,x,fat\na,0,1,5\na,1,2,5\nb,0,3,6\nb,1,4,6\n", "--id id --coordinates t"),
        ("1,2,4\n1,3,4\n2,3,7\n", "--header or --no-header"),
        ("", "no rows"),
    ],
)
def test_doubt_gets_a_message(text, message, table):
    with pytest.raises(ux.InputError, match=message):
        ux.read(table(text), target="fat")


def test_options_settle_doubt(table):
    table("1;2;4\n1,234;3;4\n2;3;7\n")
    for header, decimal, first in [(True, ",", [1.234, 2]), (False, ".", [1, 1234, 2])]:
        assert_array_equal(
            read_functions("a.csv", header=header, decimal=decimal).values[:, 0], first
        )


def test_tables_without_coordinates(table, rng):
    np.savetxt("a.csv", u := rng.normal(size=(9, 6)), delimiter=",")
    assert_array_equal(read_functions("a.csv").values, u)
    data = ux.read("a.csv", input="1..4", target="5,6")
    assert_array_equal(np.c_[data.x, data.y], u)
    data = ux.read(table("Jan,Feb,Mar,kind\n1,2,3,u\n4,5,6,v\n7,8,9,u\n"), target="kind")
    assert (data.x[1].tolist(), data.words.tolist()) == ([4, 5, 6], ["u", "v", "u"])
    with pytest.raises(ux.InputError, match="the model's were Jan, Feb, Mar"):
        read_functions(table("Jan,Mar\n1,2\n"), like=data.domain)


def test_labels_that_look_alike(table):
    table("x1,x2,y\n1,2,café\n3,4,cafe\u0301\n5,6,tea\n7,8,Tea.\n")
    with pytest.warns(UserWarning, match="'tea' and 'Tea.'"):
        assert ux.read("a.csv").codebook.labels == ("Tea.", "café", "tea")
    assert read_functions(table("y\nｔｅａ\ntea\n"), header=True).values.tolist() == ["tea", "tea"]


def test_two_files_are_matched_by_id(table):
    targets = table("ID,fat\nc,1\na,7\nb,8\n", "b.csv")
    assert_array_equal(ux.read(table(CLEAN), targets).y, Y)
    assert_array_equal(ux.read("a.csv", targets, limit=2).y, Y[:2])
    with pytest.raises(ux.InputError, match="such as 'c'"):
        ux.read("a.csv", table("id,fat\nd,1\na,7\nb,8\n", "b.csv"))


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


def ids_of(found):
    return {name: column.tolist() for name, column in found.ids.items()}


def lines_of(header, rows, separator=","):
    return "\n".join(separator.join(map(str, row)) for row in [*header, *rows]) + "\n"


@pytest.fixture
def curves(rng):
    return rng.normal(size=(12, 6))


@pytest.mark.parametrize("delimiter", [" ", "   ", "\t"])
@pytest.mark.parametrize("header", ["", "Run 3 of 4\nexported today", "1 2 3 4 5 6"])
def test_what_numpy_saves_is_read_exactly(delimiter, header, curves, table):
    header = header.replace(" ", delimiter) if header[:1] == "1" else header
    np.savetxt("a.txt", curves, "%25.17e", delimiter, header=header)
    assert_array_equal(read_functions("a.txt").values, curves)


@pytest.mark.parametrize("separator", [" ", ","])
def test_rs_row_names_are_ids(separator, curves, table):
    header = [[*(f'"V{i}"' for i in range(1, 6)), '"fat"']]
    rows = [[f'"{i}"', *row] for i, row in enumerate(curves, 1)]
    data = ux.read(table(lines_of(header, rows, separator)), target="fat")
    assert_array_equal(np.c_[data.x, data.y], curves)
    assert ids_of(read_functions("a.csv")) == {"": [str(i) for i in range(1, 13)]}


def test_one_column_with_decimal_commas(table):
    assert read_functions(table("fat\n12,5\n7\n3,25\n")).values.tolist() == [12.5, 7, 3.25]


def test_spaces_with_decimal_commas_and_labels_with_spaces(table):
    table("a b c\n1,5 2,25 3,5\n\n4,5 NA 6,5\n")
    assert_array_equal(read_functions("a.csv").values, [[1.5, 2.25, 3.5], [4.5, np.nan, 6.5]])
    for labels in (["class 1", "class 2", "class 1"], ["very fat", "quite lean", "a bit; fat"]):
        assert read_functions(table("\n".join(["kind", *labels]))).values.tolist() == labels


def test_the_index_that_pandas_writes_is_no_value(curves, table):
    pd.Series(curves[:, 0]).to_csv("a.csv")
    assert_array_equal(read_functions("a.csv").values, curves[:, 0])
    pd.DataFrame(curves).to_csv("a.csv", header=False)
    assert_array_equal(read_functions("a.csv").values, curves)
    pd.DataFrame(curves)[::-1].to_csv("a.csv", header=False)
    with pytest.warns(UserWarning, match="If they are ids, give --id 1"):
        assert read_functions("a.csv").values.shape == (12, 7)
    assert_array_equal(read_functions("a.csv", id="1").values, curves[::-1])


@pytest.mark.parametrize("words", [["Mean", "SD"], ["min", "max"], ["Std. Dev.", "n"], ["TOTAL:"]])
@pytest.mark.parametrize("has_ids", [True, False])
def test_summary_rows_are_refused(words, has_ids, curves, table):
    rows = [[f"s{i}" if has_ids else row[0], *row[1:]] for i, row in enumerate(curves)]
    rows += [[word, *curves[0, 1:]] for word in words]
    table(lines_of([["id" if has_ids else 0, 1, 2, 3, 4, "fat"]], rows))
    with pytest.raises(ux.InputError, match=r"line 1[45]: .* starts a summary"):
        ux.read("a.csv", target="fat")


def test_samples_and_classes_may_be_named_like_summaries(table):
    table("name,x1,x2,y\nMax,1,2,low\nSD,3,4,low\n'Total,5,6,average\n")
    assert ux.read("a.csv").words.tolist() == ["low", "low", "average"]
    assert ids_of(read_functions("a.csv")) == {"name": ["Max", "SD", "Total"]}
    table("name,x1,x2\nMin,1,2\nstd,3,4\n")
    assert ids_of(read_functions("a.csv")) == {"name": ["Min", "std"]}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["12.5%", "13%", "7%"], "line 2: '12.5%' is not a number. Write it with no unit or %"),
        (["12.5 kg", "3 kg", "7 kg"], "line 2: '12.5 kg' is not a number"),
        (["$12", "$3", "$7"], r"line 2: '\$12' is not a number"),
        (["up", "NA", "down"], "line 3: 'NA' stands for a missing value"),
        (["up", "", "down"], "line 3: '' stands for a missing value"),
    ],
)
def test_targets_that_are_neither_numbers_nor_labels(cells, message, table):
    table(lines_of([["x1", "x2", "fat"]], [[1, 2, cell] for cell in cells]))
    with pytest.raises(ux.InputError, match=message):
        ux.read("a.csv", target="fat")


@pytest.mark.parametrize(
    "labels", [["None", "mild"], ["True", "False"], ["+", "-"], ["1 mg", "5 mg"]]
)
def test_labels_stay_as_they_are_written(labels, table):
    table(lines_of([["x1", "x2", "y"]], [[1, 2, label] for label in labels * 3]))
    assert ux.read("a.csv").words.tolist() == labels * 3


@pytest.mark.parametrize(
    "name", ["{} cm-1", "{}cm^-1", "{} 1/cm", "A_{} (m2/s)", "{} [nm]", "{} m2"]
)
def test_units_in_names(name, table):
    table(CLEAN.replace("0.5,1,2.5,fat", ",".join([*map(name.format, (5, 6, 8)), "Fat (%)"])))
    data = ux.read("a.csv", target="fat (%)")
    assert_array_equal(data.x, X)
    assert (data.y.tolist(), data.domain.grid.axes) == (Y, (Axis.at([5, 6, 8]),))


def test_units_in_a_long_table(table):
    table("id,age [years],height (cm)\na,1,70\na,2,80\nb,1,75\nb,2,90\n")
    found = read_functions("a.csv", "height (cm)", coordinates="age [years]")
    assert found.values.tolist() == [[70, 80], [75, 90]]


@pytest.mark.parametrize("unit", ["nm", "-"])
def test_a_row_of_units_is_refused(unit, table):
    with pytest.raises(ux.InputError, match=f"line 2: '{unit}' is not a number.* units"):
        ux.read(table(CLEAN.replace("fat\n", "fat\n" + f",{unit}" * 4 + "\n")), target="fat")


@pytest.mark.parametrize(
    ("times", "hours", "values"),
    [
        (["22:00", "23:30", "00:00", "02:00"], [22, 23.5, 24, 26], [5, 1, 7, 2]),
        (["02:00", "00:00", "23:30", "22:00"], [22, 23.5, 24, 26], [2, 7, 1, 5]),
        (["06:00", "12:00", "18:00", "00:00"], [6, 12, 18, 24], [5, 1, 7, 2]),
        (["06:00", "22:00", "02:00", "05:00"], [6, 22, 26, 29], [5, 1, 7, 2]),
        (["20:00", "15:00", "10:00", "01:00"], [1, 10, 15, 20], [2, 7, 1, 5]),
    ],
)
def test_times_of_day_pass_midnight(times, hours, values, table):
    wide = lines_of([["id", *times]], [[name, 5, 1, 7, 2] for name in "ab"])
    rows = [[name, *cells] for name in "ab" for cells in zip(times, [5, 1, 7, 2], strict=True)]
    for text, options in [(wide, {}), (lines_of([["id", "t", "u"]], rows), {"coordinates": "t"})]:
        found = read_functions(table(text), **options)
        assert found.values.tolist() == [values] * 2
        np.testing.assert_allclose(found.space.grid.axes[0].points, hours)


def test_samples_with_their_own_times_are_refused_before_allocation(rng, table):
    times = rng.random(4000)
    pd.DataFrame({"id": np.arange(4000) // 10, "t": times, "u": times}).to_csv("a.csv")
    with pytest.raises(ux.InputError, match=r"own coordinates.*\(400, 4000\).*Round"):
        read_functions("a.csv", coordinates="t")


def test_a_row_of_gaps_is_still_a_sample(table):
    assert_array_equal(read_functions(table("y\n1.5\nNA\n\n2\n")).values, [1.5, np.nan, 2])


@pytest.mark.parametrize(
    ("first", "late", "expected"),
    [
        ("a,1,2", "z,3", "line 30002: 2 cells"),
        ("a,1,2", "z,3,4,5", "line 30002: 4 cells"),
        ("a,1,2", "z,3,4,,", "extra separators.* line 30002"),
        ("a,1,2", "z,3,", [3, np.nan]),
        ("a,1,2", "z,3,4x", "line 30002: '4x' is not a number"),
        ("a,1,2", "id,x1,x2", [1, 2]),
        ("a;1;2", "z;1.234;2,5", [1234, 2.5]),
        ("a;1;2", "z;1.234;2", "line 30002: '1.234' could be thousands"),
        ("a;0,5;1,234", "z;-;1.234,5", [np.nan, 1234.5]),
    ],
)
def test_lines_far_from_the_start(first, late, expected, table):
    table("\n".join([first[1].join(["id", "x1", "x2"]), *[first] * 30_000, late]))
    if isinstance(expected, str):
        with pytest.raises(ux.InputError, match=expected):
            read_functions("a.csv")
    else:
        assert_array_equal(read_functions("a.csv").values[-1], expected)


def test_a_column_of_both_numbers_and_text():
    frame = pd.DataFrame({"x1": [1.234, "2,5", None], "x2": [1, 2, 3]})
    assert_array_equal(read_functions(frame, decimal=",").values[:, 0], [1.234, 2.5, np.nan])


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
    ("text", "values"),
    [
        ("x0\tx1\n-7,5\t2,25\n\t-4,5\n6,5\t\n", [[-7.5, 2.25], [np.nan, -4.5], [6.5, np.nan]]),
        ("id,x0,x1\na;b,1,2\nc;d,3,4\ne;f,5,6\n", [[1, 2], [3, 4], [5, 6]]),
        ("a,1,NA,7,2\nb,4,NA,3,9\n", [[1, np.nan, 7, 2], [4, np.nan, 3, 9]]),
        ("# id,x0,x1\n# 1,1,2\n# 2,3,4\n", [[1, 2], [3, 4]]),
        ("id,fat\na,-\nb,4\nc,5\n", [np.nan, 4, 5]),
    ],
)
def test_gaps_and_ids_do_not_change_how_a_table_is_split(text, values, table):
    assert_array_equal(read_functions(table(text)).values, values)


@pytest.mark.parametrize("seed", range(40))
def test_any_dialect_gives_the_values_that_were_saved(seed, table):
    rng = np.random.default_rng(seed)

    def choose(*options):
        return options[rng.integers(len(options))]

    count, size = choose(3, 8, 400), choose(3, 9)
    values = (rng.normal(size=(count, size)) * choose(1, 1e4)).round(choose(1, 2, 5))
    values[1:][rng.random((count - 1, size)) < 0.1] = np.nan
    ids = [choose("s{}", "{}", "00{}", "run {}, a").format(i) for i in range(count)]
    name, points = choose("{}", "X{}", "{} nm", "{:02}:00"), range(3, 3 + size)
    frame = pd.DataFrame(values, pd.Index(ids, name="id"), map(name.format, points))
    sample_axis, separator = choose("first", "last"), choose(",", ";", "\t", "|")
    text = (
        (frame if sample_axis == "first" else frame.T.rename_axis("id"))
        .to_csv(
            sep=separator,
            decimal=choose(".", ","),
            na_rep=choose("", "NA", "nan", "-", "n/a"),
            lineterminator="\n",
        )
        .replace("\n", choose("", separator) + choose("\n", "\r\n"))
    )
    title = choose("", "\ufeff", "Spectra of March 2021\n\n")
    found = read_functions(table(title + text), sample_axis=sample_axis)
    assert_array_equal(found.values, values)
    assert ids_of(found) == {"id": ids}
    assert found.space.grid.axes[0].points == pytest.approx(points)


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


def test_ids_stay_text_far_from_the_start(table):
    ids = ["a"] * 10 + ["007"] * 300_000  # pandas finds types anew for each chunk
    table(lines_of([["id", "x1", "x2"]], [[name, 1, 2] for name in ids]))
    assert ids_of(read_functions("a.csv")) == {"id": ids}


def test_one_column_with_spaces_between_thousands(table):
    table("fat\n16 004.5\n-1 200\n3.5\n")
    assert read_functions("a.csv").values.tolist() == [16004.5, -1200, 3.5]


def test_coordinates_after_the_samples_are_refused(curves, table):
    pd.DataFrame(curves.T).add_prefix("s").assign(nm=range(850, 856)).to_csv("a.csv", index=False)
    with pytest.raises(ux.InputError, match="'nm' starts what could be coordinates"):
        read_functions("a.csv", sample_axis="last")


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


@pytest.mark.parametrize("word", ["Mean value", "Mean ± SD", "Total (n=12)", "Overall"])
def test_a_summary_may_say_more(word, curves, table):
    rows = [[f"s{i}", *row] for i, row in enumerate(curves)] + [[word, *curves[0]]]
    with pytest.raises(ux.InputError, match=r"line 14: .* starts a summary"):
        read_functions(table(lines_of([["id", *range(6)]], rows)))


@pytest.mark.parametrize("word", ["", "Mittelwert"])
@pytest.mark.parametrize("summary", [np.mean, np.sum])
def test_a_summary_is_known_by_its_values(word, summary, curves, table):
    rows = [[f"s{i}", *row] for i, row in enumerate(curves)]
    rows += [[word, *summary(curves, axis=0).round(3)], ["s", *curves.std(axis=0)]]
    with pytest.warns(UserWarning, match=f"line 14 is the {summary.__name__} of the samples"):
        read_functions(table(lines_of([["id", *range(6)]], rows)))


@pytest.mark.parametrize("form", ["+{}.5%", "{}kg", "{}€", "{}°C", "{}.2 ± 0.3", "<{}%"])
def test_quantities_are_not_labels(form, table):
    table(lines_of([["x1", "x2", "fat"]], [[1, 2, form.format(i)] for i in range(8)]))
    with pytest.raises(ux.InputError, match=r"line 2: .* is not a number"):
        ux.read("a.csv", target="fat")


def test_percentages_that_repeat_are_not_labels(table):
    table(lines_of([["x1", "x2", "fat"]], [[1, 2, cell] for cell in ["10%", "20%"] * 9]))
    with pytest.raises(ux.InputError, match="line 2: '10%' is not a number"):
        ux.read("a.csv", target="fat")


@pytest.mark.parametrize("name", ["No", "#"])
def test_an_index_may_have_any_name(name, curves, table):
    rows = [[i, *row[:3]] for i, row in enumerate(curves, 1)]
    found = read_functions(table(lines_of([[name, "Jan", "Feb", "Mar"]], rows)))
    assert_array_equal(found.values, curves[:, :3])
    assert_array_equal(read_functions("a.csv", name).values, np.arange(1, 13))


def test_hours_pass_midnight(table):
    found = read_functions(table("id,22h,23h,0h,1h\na,5,1,7,2\n" + "b,5,1,7,2\n"))
    assert found.values[0].tolist() == [5, 1, 7, 2]
    assert found.space.grid.axes[0].points.tolist() == [22, 23, 24, 25]


def test_a_separator_may_end_every_row_but_the_header(table):
    header, body = CLEAN.split("\n", 1)
    assert_array_equal(read_functions(table(header + "\n" + body.replace("\n", ",\n"))).values, X)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,t,u,y\na,1,5,up\na,2,6,down\nb,1,7,up\n", "line 3: 'down' is not the label in its"),
        ("id,t,u,y\na,18:00,5,1\na,06:00,6,1\na,18:00,7,1\n", "line 4: .* different days"),
        ("t,u,id,y\n-,-,,\n1,5,a,up\n2,6,a,up\n", "line 2: '-' is not a number.* units"),
    ],
)
def test_a_long_table_is_refused_for_its_cause(text, message, table):
    with pytest.raises(ux.InputError, match=message):
        ux.read(table(text), input="u", coordinates="t")


def test_a_formula_with_no_saved_value_is_no_gap(table):
    book = openpyxl.Workbook()
    for row in [["id", 1, 2], ["a", 1.5, None], ["b", 2.5, "=B3*2"]]:
        book.active.append(row)
    book.save("a.xlsx")
    with pytest.raises(ux.InputError, match="cell C3: the formula has no saved value"):
        read_functions("a.xlsx")


@pytest.mark.parametrize(
    ("word", "statistic"), [("SD", "std"), ("s.d.", "std"), ("Max", "max"), ("SEM", "sem")]
)
def test_a_lone_statistic_is_known_by_its_name_and_its_values(word, statistic, curves, table):
    rows = [[f"s{i}", *row] for i, row in enumerate(curves)]
    summary = pd.DataFrame(curves).agg(statistic).round(2).tolist()
    with pytest.raises(ux.InputError, match=r"line 14: .* starts a summary"):
        read_functions(table(lines_of([["id", *range(6)]], [*rows, [word, *summary]])))
    found = read_functions(table(lines_of([["id", *range(6)]], [*rows, [word, *-abs(curves[0])]])))
    assert ids_of(found)["id"][-1] == word
    ux.io.write("b.csv", {"x": np.array([*curves, summary])}, found.space, found.ids)
    assert ids_of(read_functions("b.csv")) == ids_of(found)


@pytest.mark.parametrize("separator", [",", "  "])
def test_fortrans_doubles_are_numbers(separator, table):
    rows = [["1.5D+00", "-0.25D-01", "3.0d+02"], ["0.1D+01", "2.0D+00", ".5D+00"]]
    found = read_functions(table(lines_of([], rows, separator)), header=False)
    assert_array_equal(found.values, [[1.5, -0.025, 300], [1, 2, 0.5]])
