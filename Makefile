PYTHON ?= python3
BIN := .venv/bin
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo demo-site demo-kueue demo-own test slow faults wheel lint docs reference guides bench studies lab

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev,docs,forecast]"
	touch $@

demo: install
	$(BIN)/schedfront run experiments/quickstart.yaml --out runs/quickstart

demo-site: install
	$(BIN)/schedfront run examples/site.yaml --out runs/demo-site

demo-kueue: install
	$(BIN)/schedfront run examples/kueue.yaml --out runs/demo-kueue

demo-own: install
	$(BIN)/schedfront run examples/rule.yaml --out runs/demo-own

# Each test process keeps to one core. There are three for two cores, since one is often waiting for another's compiling.
# Kernels are compiled with bounds checking here, and as users get them in `slow` and `faults`.
test: install
	NUMBA_BOUNDSCHECK=1 OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 3 --dist loadfile

slow: install
	$(BIN)/python -m pytest -m slow --numprocesses 2 --dist loadfile

faults: install
	$(BIN)/python -m pytest -m faults

wheel:
	PYTHON=$(PYTHON) scripts/check-install.sh
	PYTHON=$(PYTHON) scripts/check-install.sh "git+file://$(CURDIR)"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Builds the manual in build/docs. A broken link or anchor, or a page that mkdocs.yml does not list, is an error.
docs: install
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

# Writes docs/reference/commands.md and keys.md from the source.
reference: install
	$(BIN)/python -m scripts.reference

# Runs the commands of the quick start and the guides, and rewrites their output and pictures.
guides: install
	$(BIN)/python -m tests.guides

bench: install
	$(BIN)/python -m benchmarks

studies: install
	$(BIN)/python -m pip install --quiet --editable ".[studies]"
	$(BIN)/python -m benchmarks frontiers samplers standard coco noisy width decisions stopping gangs themis bbsched_study calibration recordings sites causes pending forecast kueue_study

SCENARIOS ?= mixed arrays owners licenses switches blocks budgets caps exempt gres sharing oversubscribe completing power suspend

lab: install
	nice -n -15 $(BIN)/python -m lab --out runs/lab $(SCENARIOS)
