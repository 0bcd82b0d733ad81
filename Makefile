# Each target makes or updates .venv by itself.
PYTHON ?= python3
PORT ?= 8000
SLOW ?= never
SEEDS ?= 100000
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
# A test file stays in one process, so that its servers start once. tests/conftest.py sets the order of the files.
PYTEST := $(BIN)/pytest --quiet --dist=loadfile --no-loadscope-reorder --slow=$(SLOW)

# The tests start hundreds of processes, and each would compile the project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-sqlite test-postgres test-slow drills simulate fuzz bench chaos packages lint

help:
	@echo "make demo [PORT=8000]          run Afterlog with a small shop and its agents"
	@echo "make test                      run the tests on SQLite (test-sqlite), and on PostgreSQL and Redis (test-postgres)"
	@echo "make test-slow                 run the tests that make test leaves out for their length"
	@echo "make lint                      run ruff, mypy and import-linter"
	@echo "make packages                  install the server and the client elsewhere, on Python 3.11 and 3.13, and use them"
	@echo "make drills                    kill the example agents at every boundary, where make test-slow takes a sample"
	@echo "make simulate [SEEDS=100000]   run the rules against seeded histories of faults"
	@echo "make fuzz [SEED=1] [SCALE=10]  try awkward input on the API, the pages and the log readers, at length"
	@echo "make chaos [CHAOS=...]         kill, restart and cut off a busy Afterlog, and check that nothing is lost or repeated"
	@echo "make bench [BENCH=...]         time the write path on PostgreSQL, beside DBOS and COPY"

demo: .venv/.server
	@exec $(BIN)/afterlog demo --port $(PORT)

# Side by side, in more processes than cores, as many tests mostly wait.
test: .venv/.dev
	@$(MAKE) --no-print-directory --keep-going --jobs=2 test-sqlite test-postgres

test-slow:
	@$(MAKE) --no-print-directory test SLOW=only

test-sqlite: .venv/.dev
	TEST_BACKEND=sqlite $(PYTEST) --numprocesses=2

test-postgres: .venv/.dev
	TEST_BACKEND=postgres $(PYTEST) --numprocesses=1

drills: .venv/.dev
	DRILLS=all $(BIN)/pytest tests/afterlog/demo/test_drills.py

simulate: .venv/.server
	$(BIN)/python -m tests.simulation $(SEEDS)

# Without the suite's own fixtures: nothing here may lean on the checkout's server.
packages: .venv/.dev
	$(BIN)/pytest --quiet --confcutdir=tests/packages tests/packages

bench: .venv/.bench
	$(BIN)/python -m tests.bench $(BENCH)

chaos: .venv/.dev
	$(BIN)/python -m tests.chaos $(CHAOS)

fuzz: export FUZZ_SCALE = $(or $(SCALE),10)
fuzz: export FUZZ_SEED = $(or $(SEED),1)
fuzz: .venv/.dev
	TEST_BACKEND=sqlite $(BIN)/pytest --quiet -rP --show-capture=stdout tests/fuzz
	TEST_BACKEND=postgres $(BIN)/pytest --quiet -rP --show-capture=stdout tests/fuzz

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
