PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/has-package
	$(BIN)/separatrix compare sample:breast-cancer

test: .venv/has-test
	$(BIN)/pytest -q -n auto --dist loadfile

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/has-package: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-%: .venv/has-package
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
