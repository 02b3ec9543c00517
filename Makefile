# Each target makes the virtual environment that it needs.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/has-core
	@$(BIN)/patchspark demo --overwrite

test: .venv/has-all
	$(BIN)/pytest $(TESTS)

lint: .venv/has-all
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/has-all: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[aspect,bench,dev]'
	@touch $@ .venv/has-core
