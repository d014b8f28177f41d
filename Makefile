PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test differential lint wheel platforms

# The oracles' BLAS threads would else spin against the other test process.
test differential: export OPENBLAS_THREAD_TIMEOUT := 4

demo: .venv/has-package
	$(BIN)/separatrix compare sample:breast-cancer

test: .venv/has-test
	$(BIN)/pytest -q -n auto --dist loadfile

differential: .venv/has-test
	SEPARATRIX_DIFFERENTIAL=whole $(BIN)/pytest -q -n auto tests/differential

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: .venv/has-package
	$(BIN)/python tools/build_wheel.py

platforms:
	tools/platforms.sh

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-package: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
