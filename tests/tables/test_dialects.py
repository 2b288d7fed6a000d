"""Separators, decimal marks, gaps and other ways to spell the same table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import uapjax as ux
from tables.examples import CLEAN, EUROPEAN, X, Y, ids_of, lines_of
from uapjax.io import read_functions
from uapjax.spaces import Axis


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
        (CLEAN + "Source: the lab\n", "line 5: 1 cells, starting with 'Source: the lab'"),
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


@pytest.mark.parametrize("delimiter", [" ", "   ", "\t"])
@pytest.mark.parametrize("header", ["", "Run 3 of 4\nexported today", "1 2 3 4 5 6"])
def test_what_numpy_saves_is_read_exactly(delimiter, header, curves, table):
    header = header.replace(" ", delimiter) if header[:1] == "1" else header
    np.savetxt("a.txt", curves, "%25.17e", delimiter, header=header)
    assert_array_equal(read_functions("a.txt").values, curves)


def test_one_column_with_decimal_commas(table):
    assert read_functions(table("fat\n12,5\n7\n3,25\n")).values.tolist() == [12.5, 7, 3.25]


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


def test_one_column_with_spaces_between_thousands(table):
    table("fat\n16 004.5\n-1 200\n3.5\n")
    assert read_functions("a.csv").values.tolist() == [16004.5, -1200, 3.5]


def test_a_separator_may_end_every_row_but_the_header(table):
    header, body = CLEAN.split("\n", 1)
    assert_array_equal(read_functions(table(header + "\n" + body.replace("\n", ",\n"))).values, X)


@pytest.mark.parametrize("separator", [",", "  "])
def test_fortrans_doubles_are_numbers(separator, table):
    rows = [["1.5D+00", "-0.25D-01", "3.0d+02"], ["0.1D+01", "2.0d0", "5D-01"]]
    found = read_functions(table(lines_of([], rows, separator)), header=False)
    assert_array_equal(found.values, [[1.5, -0.025, 300], [1, 2, 0.5]])
