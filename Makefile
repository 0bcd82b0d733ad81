# Each target makes or updates .venv by itself.
PYTHON ?= python3
PORT ?= 8000
WORKERS ?= 2
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
# A test file stays in one process, so that its servers start once. tests/conftest.py sets the order of the files.
PYTEST := $(BIN)/pytest --quiet --dist=loadfile --no-loadscope-reorder --numprocesses=$(WORKERS)

# The tests start hundreds of processes, and each would compile the project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-all test-extended test-postgres drills simulate differential fuzz bench chaos packages lint

help:
	@echo "make demo [PORT=8000]          run Afterlog with a small shop and its agents"
	@echo "make test [WORKERS=2]          run the quick tests, on SQLite; they need no other service"
	@echo "make test-all                  run make test, make test-extended and make test-postgres"
	@echo "make test-extended             run the tests that make test leaves out for their length, on SQLite"
	@echo "make test-postgres             run every test that uses a database or a server, on PostgreSQL and Redis"
	@echo "make lint                      run ruff, mypy and import-linter"
	@echo "make packages                  install the server and the client elsewhere, on Python 3.11 and 3.13, and use them"
	@echo "make drills                    kill the example agents at every boundary, where make test-all takes a sample"
	@echo "make simulate [SEEDS=100000]   run the rules against seeded histories of faults"
	@echo "make differential [SEEDS=...]  compare 10,000 random programs bare, guarded, and guarded with crashes"
	@echo "make fuzz [SEED=1] [SCALE=10]  try awkward input on the API, the pages and the log readers, at length"
	@echo "make chaos [CHAOS=...]         kill, restart and cut off a busy Afterlog, and check that nothing is lost or repeated"
	@echo "make bench [BENCH=...]         time the write path on PostgreSQL, beside DBOS and COPY"

demo: .venv/.server
	@exec $(BIN)/afterlog demo --port $(PORT)

test: .venv/.dev
	TEST_BACKEND=sqlite $(PYTEST) -m "not extended"

test-all: test test-extended test-postgres

test-extended: .venv/.dev
	TEST_BACKEND=sqlite $(PYTEST) -m extended

test-postgres: .venv/.dev
	TEST_BACKEND=postgres $(PYTEST)

drills: .venv/.dev
	DRILLS=all $(BIN)/pytest --timeout=0 tests/afterlog/demo/test_drills.py

simulate: .venv/.server
	$(BIN)/python -m tests.simulation $(or $(SEEDS),100000)
	$(BIN)/python -m tests.simulation $(or $(SEEDS),100000) --rollbacks

differential: .venv/.dev
	$(BIN)/python -m tests.differential $(or $(SEEDS),10000)
	$(BIN)/python -m tests.differential 60 --kind pydantic

# Without the suite's own fixtures: nothing here may lean on the checkout's server.
packages: .venv/.dev
	$(BIN)/pytest --quiet --confcutdir=tests/packages tests/packages

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(BENCH)

chaos: .venv/.dev
	$(BIN)/python -m tests.chaos $(CHAOS)

fuzz: export FUZZ_SCALE = $(or $(SCALE),10)
fuzz: export FUZZ_SEED = $(or $(SEED),1)
fuzz: .venv/.dev
	TEST_BACKEND=sqlite $(BIN)/pytest --quiet --timeout=0 -rP --show-capture=stdout tests/fuzz
	TEST_BACKEND=postgres $(BIN)/pytest --quiet --timeout=0 -rP --show-capture=stdout tests/fuzz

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

# Most of what the tools bring is never imported, so Python compiles each module on first use.
.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Afterlog and its development tools into .venv"
	@$(INSTALL) '.[dev,postgres,redis]' --no-compile
	@touch $@ .venv/.server

.venv/.bench: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Afterlog and DBOS into .venv"
	@$(INSTALL) '.[bench,postgres,redis]'
	@touch $@ .venv/.server
