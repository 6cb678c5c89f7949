PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Pass CONSTRAINTS=constraints/ci.txt for the versions that CI pins.
PIP := $(BIN)/python -m pip install --quiet $(if $(CONSTRAINTS),--constraint $(CONSTRAINTS))

.PHONY: demo test lint bench gpu-check

demo: $(VENV)/.product
	$(BIN)/keras-gibbs demo --out demo

test: $(VENV)/.tests
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: $(VENV)/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.tests
	$(BIN)/python benchmarks/fused_ops.py
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/monte_carlo.py
	$(BIN)/python benchmarks/logger.py
	$(BIN)/python benchmarks/measures.py
	$(BIN)/python benchmarks/tables.py

# With the Python that has your GPU libraries and this package.
gpu-check:
	$(PYTHON) benchmarks/gpu_check.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml | $(BIN)/python
	$(PIP) --editable .
	touch $@

$(VENV)/.tests: pyproject.toml | $(BIN)/python
	$(PIP) --editable '.[test,lint]'
	touch $@ $(VENV)/.product
