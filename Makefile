PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
CPP = $(shell find kernels templates mxfp4_bundle tests -name '*.hip' -o -name '*.[ch]pp' -o -name '*.[ch]')

.PHONY: all test format benchmark clean

all: $(INSTALLED)
	$(BIN)/mxfp4-bundle build
	$(BIN)/mxfp4-bundle verify --strict

test: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@$(BIN)/clang-format --dry-run --Werror $(CPP)
	$(BIN)/mypy
	$(BIN)/mxfp4-bundle build --check
	$(BIN)/pytest -q -n auto

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(CPP)

benchmark: $(INSTALLED)
	$(BIN)/python benchmarks/tool_speed.py

# amd-aiter is read as data, for AMD's assembly kernels and their timings, so it needs no packages.
$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip install --quiet --no-deps --no-compile amd-aiter==0.1.7.post2.dev18
	touch $@

clean:
	rm -rf .venv build
