import operator
import re
from pathlib import Path

import pytest

import uapjax as ux
from benchmarks.page import with_tables

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These train for thousands of steps.
LONG = {"composition.md"}
# These show realistic budgets, which the test cuts short. That leaves poor models, which warn.
SHORTENED = {"examples.md"}


def case(page):
    marks = []
    if page.name in LONG:
        marks.append(pytest.mark.optimised)
    if page.name in SHORTENED:
        marks.append(pytest.mark.filterwarnings("ignore::UserWarning"))
    return pytest.param(page, marks=marks)


@pytest.mark.long
@pytest.mark.parametrize("page", list(map(case, PAGES)), ids=lambda page: page.name)
def test_examples_run_and_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "example"}
    if page.name in SHORTENED:
        text = re.sub(r"steps=\d{4,}", "steps=10", text)
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, namespace)
    links = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_each_result_of_the_papers_names_a_function_and_a_test():
    text = (ROOT / "docs/papers.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (?!Result)(.+) \| (.+) \| (.+) \|$", text, re.MULTILINE)
    assert len(rows) == text.count("\n| ") - text.count("\n| Result") > 0
    for result, *cells in rows:
        functions, tests = (re.findall(r"`(.+?)`", cell) for cell in cells)
        assert functions and tests, result
        assert all(callable(operator.attrgetter(name)(ux)) for name in functions), result
        for file, name in (test.split("::") for test in tests):
            assert f"\ndef {name}(" in (ROOT / "tests" / file).read_text(encoding="utf-8"), result


def test_the_tables_of_performance_are_those_of_the_recorded_runs():
    text = (ROOT / "docs" / "performance.md").read_text(encoding="utf-8")
    assert text.count("<!-- generated") == 7
    assert with_tables(text) == text


def test_the_reference_has_a_page_for_each_package():
    packages = {path.parent.name for path in ROOT.glob("uapjax/*/__init__.py")} - {"cli", "_host"}
    assert {page.stem for page in ROOT.glob("docs/api/*.md")} == packages | {"index"}
