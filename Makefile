PYTHON ?= python3
THALWEG_VENV ?= .venv
BIN := $(THALWEG_VENV)/bin
INSTALLED := $(THALWEG_VENV)/installed

.PHONY: demo test lint

demo: $(INSTALLED)
	$(BIN)/thalweg demo

test: $(INSTALLED)
	$(BIN)/pytest -q -n 2

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(THALWEG_VENV)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
