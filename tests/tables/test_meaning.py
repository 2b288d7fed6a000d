"""What a table's rows and columns are: ids, labels, coordinates, units and summaries."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import uapjax as ux
from tables.examples import CLEAN, X, Y, ids_of, lines_of
from uapjax.io import read_functions
from uapjax.spaces import Axis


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


@pytest.mark.parametrize("separator", [" ", ","])
def test_rs_row_names_are_ids(separator, curves, table):
    header = [[*(f'"V{i}"' for i in range(1, 6)), '"fat"']]
    rows = [[f'"{i}"', *row] for i, row in enumerate(curves, 1)]
    data = ux.read(table(lines_of(header, rows, separator)), target="fat")
    assert_array_equal(np.c_[data.x, data.y], curves)
    assert ids_of(read_functions("a.csv")) == {"": [str(i) for i in range(1, 13)]}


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


def test_ids_stay_text_far_from_the_start(table):
    ids = ["a"] * 10 + ["007"] * 300_000  # pandas finds types anew for each chunk
    table(lines_of([["id", "x1", "x2"]], [[name, 1, 2] for name in ids]))
    assert ids_of(read_functions("a.csv")) == {"id": ids}


def test_coordinates_after_the_samples_are_refused(curves, table):
    pd.DataFrame(curves.T).add_prefix("s").assign(nm=range(850, 856)).to_csv("a.csv", index=False)
    with pytest.raises(ux.InputError, match="'nm' starts what could be coordinates"):
        read_functions("a.csv", sample_axis="last")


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
