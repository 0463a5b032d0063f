PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

# Each of the tests' many processes would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test check bench constraints

demo: .venv/installed
	$(BIN)/triage demo $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest $(ARGS)

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(if $(DATA),,$(error Name the data folder: make bench DATA=DIR. See docs/benchmarks.md))
	$(BIN)/python -m benchmarks $(DATA) $(ARGS)

constraints: .venv/installed-dev
	head -n 1 constraints.txt > .venv/constraints.txt
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+.*//' >> .venv/constraints.txt
	mv .venv/constraints.txt constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "Grayzone needs Python 3.15 or newer: make PYTHON=python3.15")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv. The first time takes a few minutes."
	$(INSTALL) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv. The first time takes a few minutes."
	$(INSTALL) --editable '.[dev,postgres,server]'
	@touch $@ .venv/installed
