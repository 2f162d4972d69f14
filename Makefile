PYTHON ?= python3
VENV ?= .venv
LOWEST ?= .venv-lowest
BIN := $(VENV)/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-slow test-all test-lowest docs benchmarks gpu-check

demo: $(VENV)/.installed
	$(BIN)/shiftproof demo

test: docs
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(PYTEST) -m 'not slow'

test-slow: $(VENV)/.installed
	$(PYTEST) -m slow

test-all: test test-slow

# In an environment of its own, with every dependency at its lower bound. It downloads about 4 GB.
test-lowest:
	$(PYTHON) -m venv $(LOWEST)
	$(PYTHON) scripts/lowest_versions.py > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/python -m pip install --constraint $(LOWEST)/constraints.txt --editable '.[dev]'
	OMP_NUM_THREADS=1 $(LOWEST)/bin/pytest -q $(TESTS)

docs: $(VENV)/.installed
	$(BIN)/mkdocs build

benchmarks: $(VENV)/.installed
	$(BIN)/python -m benchmarks

gpu-check: $(VENV)/.installed
	$(BIN)/python -m benchmarks.gpu_check

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
