"""Tables of parameters that go with mesh files."""

from pathlib import Path

import pytest
from numpy.testing import assert_array_equal
from plates import save_plates, save_table

import uapjax as ux

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


@pytest.mark.parametrize(
    ("column", "name"),
    [("file", "run{}"), ("path", r"C:\old\runs\RUN{}.vtu"), ("run", "{}"), ("id", "00{}")],
)
def test_rows_go_with_files_by_name(column, name, vtk):
    save_plates()
    save_table(name=name, column=column, count=6)
    assert_array_equal(ux.read("runs/*", input="load", target="u").x["load"], [1, 2, 3, 4])
    assert ux.read("runs/run2.vtu", input="load", target="u").x["load"] == 3


def test_a_table_elsewhere(vtk):
    save_plates()
    save_table("parameters.csv")
    with pytest.raises(ux.InputError, match=r"run0\.vtu has no 'load'"):
        ux.read("runs", input="load", target="u")  # it could be for another folder
    assert ux.read("runs", "parameters.csv", input="load", target="u").x["load"][2] == 3
    for i in range(4):
        Path(f"runs/case{i}").mkdir()
        Path(f"runs/run{i}.vtu").rename(f"runs/case{i}/out.vtu")
    save_table(name="case{}")
    Path("runs/case2/residuals.csv").write_text("step,residual\n1,0.1\n2,0.01")
    assert ux.read("runs/*/out.vtu", input="load", target="u").x["load"][2] == 3
    assert "--input load" in ux.io.inspect("runs/case[23]/out.vtu")
    assert "parameters.csv" in str(ux.io.companions(ux.io.list_files("runs/*/out.vtu")))


def test_a_number_stands_for_a_file_only_beyond_doubt(vtk):
    def load(path, **options):
        return ux.read(path, input="load", target="u", **options).x["load"].tolist()

    save_plates("batch1")
    Path("a.csv").write_text("id,load\n0,5\n1,6\n2,7\n3,8")
    with pytest.raises(ux.InputError, match="has no 'load'"):
        load("batch1/run3.vtu")
    Path("batch1/a.csv").write_text("id,name,load\n1,run0,5\n2,run1,6\n3,run2,7")
    with pytest.raises(ux.InputError, match="no row for"):
        load("batch1/run3.vtu")
    Path("batch1/a.csv").write_text("id,run,load\n0,3,8\n1,2,7\n2,1,6\n3,0,5")
    with pytest.raises(ux.InputError, match=r"'id' or 'run' .* --id"):
        load("batch1")
    assert load("batch1", id="run") == [5, 6, 7, 8]


def test_a_model_knows_its_names_in_any_case_and_order(vtk):
    save_plates()
    save_table()
    domain = ux.read("runs", input="load,drag", target="u").domain
    assert_array_equal(ux.io.read_inputs("runs", "Drag,Load", like=domain).values["load"][1], 2)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("load,drag\n1,2\n2,3\n3,4\n4,5", "no row for runs/run0.vtu.*never by order"),
        (",load\n0,1.5\n1,2\n2,3\n3,4", "no row for runs/run0.vtu"),
        ("file,load\nrun0,1\nrun1,2\nrun3,3", "no row for runs/run2.vtu"),
        ("file,load\nrun0,1\nrun1,2\nrun1,3", "2 rows for runs/run1.vtu"),
        ("file,load\nrun0,1\nrun1,2\nrun2,\nrun3,3", "run2"),
        ("file,load\nrun0,a\nrun1,b\nrun2,a\nrun3,b", "Meshes take numbers"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(table, message, vtk):
    save_plates()
    Path("runs/a.csv").write_text(table)
    with pytest.raises(ux.InputError, match=message):
        ux.read("runs", input="load", target="u")
