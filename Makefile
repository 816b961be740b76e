# Each target builds what it needs in .venv, from the versions pinned in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/nextword demo

test: .venv/tools
	$(BIN)/pytest -q

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 --constraint constraints.txt
	$(BIN)/pip install --quiet --editable ".[serve]" --constraint constraints.txt
	touch $@

.venv/tools: .venv/installed
	$(BIN)/pip install --quiet --editable ".[cluster,dev,parquet]" --constraint constraints.txt
	touch $@
