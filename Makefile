# Every target first builds the environment that it needs. VENV=path uses another folder, PYTHON=... another interpreter.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.treewright-installed

# `mlflow models serve` and `mlflow run` look for their programs on PATH.
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: help install demo test test-cluster lint format bench constraints

help:
	@echo "make install      build $(VENV) from the tested versions in constraints.txt"
	@echo "make demo         run the whole pipeline on the bundled corpus"
	@echo "make test         run the tests; ARGS='-k beam' goes to pytest"
	@echo "make test-cluster start a two-node cluster with S3, PostgreSQL and Dask, and test on it; needs root"
	@echo "make lint         check style, types and the direction of imports"
	@echo "make format       fix what ruff can fix"
	@echo "make bench        measure speed and memory; ARGS goes to the benchmark"
	@echo "make constraints  pin the versions now in $(VENV)"

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@test -x $(BIN)/pip || $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"treewright needs Python 3.11 or later: name one, as in `make PYTHON=python3.12 $(MAKECMDGOALS)`")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: export TREEWRIGHT_HOME ?= $(CURDIR)/.demo
demo: $(INSTALLED)
	$(BIN)/treewright prepare demo/graph2tree
	$(BIN)/treewright train demo/graph2tree
	$(BIN)/treewright train demo/tranx train.workers=2 --register demo
	$(BIN)/treewright sweep demo/hops-and-cuts --register demo-graph
	$(BIN)/treewright evaluate models:/demo-graph@champion
	$(BIN)/treewright evaluate models:/demo@champion
	$(BIN)/treewright predict models:/demo@champion "how many novels by wharton were published after 1900"

# A file's tests share costly fixtures, such as a trained model or a Ray cluster, so a file stays with one worker.
test: $(INSTALLED)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

test-cluster: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[cluster]'
	$(BIN)/pytest tests/cluster --verbose $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: $(INSTALLED)
	$(BIN)/ruff check --fix --exit-zero
	$(BIN)/ruff format

bench: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks $(ARGS)

# Without a local tag such as +cpu, a pin holds for every build of that release.
constraints:
	pins=$$($(BIN)/python -m pip list --format freeze --exclude-editable --exclude pip) && \
	printf '%s\n' '# The tested versions, written by `make constraints`.' "$$pins" | sed 's/+.*//' > constraints.txt
