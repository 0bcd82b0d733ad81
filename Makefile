# Each target makes or updates .venv by itself.
PYTHON ?= python3
PORT ?= 8000
SEEDS ?= 100000
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
# Three processes, as many tests mostly wait. A test file stays in one of them, so that its servers start once.
PYTEST := $(BIN)/pytest --numprocesses=3 --dist=loadfile

# The tests start hundreds of processes, and each would compile the project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-sqlite test-postgres simulate lint
.NOTPARALLEL:

help:
	@echo "make demo [PORT=8000]  run Afterlog with a small shop and its agents"
	@echo "make test              run the tests on SQLite, then on PostgreSQL and Redis"
	@echo "make simulate          run the rules against 100,000 seeded histories of faults"
	@echo "make lint              run ruff, mypy and import-linter"

demo: .venv/.server
	@exec $(BIN)/afterlog demo --port $(PORT)

test: test-sqlite test-postgres

test-sqlite: .venv/.dev
	TEST_BACKEND=sqlite $(PYTEST)

test-postgres: .venv/.dev
	TEST_BACKEND=postgres $(PYTEST)

simulate: .venv/.server
	$(BIN)/python -m tests.simulation $(SEEDS)

# mypy loads the settings, which make a data folder: keep it out of the real one.
lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	AFTERLOG_HOME=.mypy_cache/home $(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Afterlog needs Python 3.11 or later: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv

.venv/.server: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Afterlog into .venv"
	@$(INSTALL) .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Afterlog and its development tools into .venv"
	@$(INSTALL) '.[dev,postgres,redis]'
	@touch $@ .venv/.server
