PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test lint bench install

demo: $(INSTALLED)
	mkdir -p runs
	$(BIN)/fnlhpc mock demo --fnl 150 --seed 7 --out runs/demo-sky.fits
	$(BIN)/mpiexec -n 2 $(BIN)/fnlhpc run demo --out runs/demo
	$(BIN)/fnlhpc estimate runs/demo runs/demo-sky.fits

test: $(INSTALLED)
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(BENCH_ARGS)

install: $(INSTALLED)

# Depends on ext/, so that an edited kernel never runs as its stale binary.
$(INSTALLED): pyproject.toml setup.py $(wildcard ext/*)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
