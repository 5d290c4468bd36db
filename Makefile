PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PACKAGES ?= --editable '.[dev]'
VARIANTS := test-gcc8 test-openmpi test-oldest

.PHONY: demo test test-slow $(VARIANTS) lint docs bench install

demo: $(INSTALLED)
	mkdir -p runs
	$(BIN)/fnlhpc mock demo --fnl 150 --seed 7 --out runs/demo-sky.fits
	$(BIN)/fnlhpc init demo | sed 's/^# map = "sky/map = "demo-sky/' > runs/demo.toml
	$(BIN)/mpiexec -n 2 $(BIN)/fnlhpc run runs/demo.toml --out runs/demo
	@echo "The true f_NL is 150. The report is runs/demo/report.html."

# Each worker takes whole files, whose tests share costly fixtures, and keeps to one core.
test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile $(PYTEST_ARGS)

test-slow:
	$(MAKE) test PYTEST_ARGS="-m slow $(PYTEST_ARGS)"

$(VARIANTS): test-%:
	bash .ci/variant $*

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A fresh environment each time, so that a warning cannot hide in a page that has not changed.
docs: $(INSTALLED)
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(BENCH_ARGS)

install: $(INSTALLED)

# Depends on ext/, so that an edited kernel never runs as its stale binary.
$(INSTALLED): pyproject.toml setup.py $(wildcard ext/*)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(PACKAGES)
	touch $@
