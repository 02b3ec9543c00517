# Each target makes the virtual environment that it needs.
PYTHON ?= python3
BIN := .venv/bin
# The tests start hundreds of Pythons, each of which would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint

demo: .venv/has-core
	@$(BIN)/patchspark demo --overwrite

test: .venv/has-all
	$(BIN)/pytest $(TESTS)

# YARN, Kerberos, and the oldest and newest versions of everything.
test-slow: .venv/has-all
	$(BIN)/pytest -m slow $(or $(TESTS),tests/clusters)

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

# uv is quicker than pip, and the tests' other environments share its downloads.
.venv/has-all: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[aspect,bench,dev]'
	@touch $@ .venv/has-core
