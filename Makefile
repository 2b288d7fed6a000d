PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# Python compiles each module when it is first imported, and most never are.
INSTALL := $(BIN)/pip install --quiet --no-compile --editable
unexport PYTHONDONTWRITEBYTECODE
# The tests that lean most on other libraries.
VERSIONED := checkpoints cli data_files export labelled layouts many_files released

.PHONY: install demo test test-all lint docs benchmark notebooks gpu lowest

demo: .venv/has-test
	$(BIN)/uapjax demo

install: | $(BIN)/python
	$(INSTALL) ".[lint,test]"
	touch .venv/has-lint .venv/has-test

test: .venv/has-test
	$(BIN)/pytest -q -n auto --dist worksteal -m "not long"

test-all: .venv/has-test
	$(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/has-lint .venv/annotations
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PYTHONPATH=.venv/annotations $(BIN)/pyright --pythonpath $(BIN)/python
	$(BIN)/lint-imports

docs: .venv/has-lint
	$(BIN)/mkdocs build --strict

benchmark: .venv/has-benchmark .venv/has-well
	$(BIN)/python -m benchmarks $(ARGS)

notebooks: .venv/has-notebooks
	. $(BIN)/activate && jupyter execute notebooks/*.ipynb

gpu: .venv/has-cuda .venv/has-test .venv/has-benchmark
	$(BIN)/python -c "import jax; print(jax.devices('cuda'))"
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(BIN)/pytest -q -n 4
	$(BIN)/python -m benchmarks accelerator $(ARGS)

# The lowest versions that pyproject.toml admits; the other targets install the newest.
lowest: | $(BIN)/python
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/$@
	$(BIN)/uv pip install --quiet --python .venv/$@ --resolution lowest-direct --editable ".[all]"
	$(BIN)/uv pip install --quiet --python .venv/$@ beartype hypothesis netCDF4 pytest pytest-xdist
	.venv/$@/bin/pytest -q -n auto $(patsubst %,tests/test_%.py,$(VERSIONED)) tests/tables

$(BIN)/python:
	$(PYTHON) -m venv .venv

# For pyright alone, which takes several times as long over the many overloads of NumPy 2.6.
.venv/annotations: | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --target $@ "numpy<2.6"

# Its own requirements pin old versions of other packages.
.venv/has-well: | $(BIN)/python
	$(BIN)/pip install --quiet --no-deps the_well
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@
