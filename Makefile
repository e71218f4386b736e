PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo test test-all test-gpu check docs bench bench-gpu

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/disvae train --beta 4
	$(BIN)/disvae traverse
	$(BIN)/disvae evaluate

test: $(INSTALLED)
	$(BIN)/pytest -n auto --maxprocesses 8

# Adds the slow tests: 50 kills, clean installs, and a real Slurm where one is installed.
test-all: $(INSTALLED)
	$(BIN)/pytest -n auto --maxprocesses 8 -m ''

test-gpu: $(INSTALLED)
	$(BIN)/pytest tests/training/test_gpu.py

check: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(INSTALLED)
	$(BIN)/python docs/write_commands.py

# The peers get an environment of their own, with the same torch. Two of them pin packages that they can do without.
.venv-bench/installed: pyproject.toml benchmarks/peers.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --editable '.[dev]' --requirement benchmarks/peers.txt
	-.venv-bench/bin/pip install --quiet --no-deps disent==0.8.0 pyroved==0.3.0
	touch $@

bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks.peers
	.venv-bench/bin/python -m benchmarks.commands

bench-gpu: $(INSTALLED)
	$(BIN)/python -m benchmarks.gpu
