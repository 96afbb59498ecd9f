PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
ENGINES := build/engines
CPP = $(shell find kernels templates mxfp4_bundle tests -name '*.hip' -o -name '*.[ch]pp' -o -name '*.[ch]')

.PHONY: all test engines test-engines format benchmark clean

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

engines: $(ENGINES)/.installed

test-engines: engines
	$(BIN)/pytest -q -n auto tests/engines/test_engines.py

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

$(ENGINES)/.installed: tests/engines/requirements.txt $(INSTALLED)
	rm -rf $(ENGINES)
	$(BIN)/pip install --quiet --no-deps --target $(ENGINES) --requirement $<
	touch $@

clean:
	rm -rf .venv build
