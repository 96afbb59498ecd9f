PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
ENGINES := build/engines
ROCM := build/rocm
# Leave it empty to use pip's own sources alone.
TORCH_CPU_INDEX ?= https://download.pytorch.org/whl/cpu
CPP = $(shell find kernels templates mxfp4_bundle tests -name '*.hip' -o -name '*.[ch]pp' -o -name '*.[ch]')

.PHONY: all experts rocm test engines test-engines test-peers format docs benchmark clean

all: $(INSTALLED)
	$(BIN)/mxfp4-bundle build
	$(BIN)/mxfp4-bundle verify --strict

experts: $(INSTALLED)
	$(BIN)/mxfp4-bundle build --shapes templates/starter/amd-moe-mxfp4.yaml -o build/experts/submission.py
	$(BIN)/mxfp4-bundle verify --strict build/experts/submission.py

test: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@$(BIN)/clang-format --dry-run --Werror $(CPP)
	$(BIN)/mypy
	$(BIN)/mxfp4-bundle build --check
	@# The tests start hundreds of processes, and some machines let none of them keep bytecode.
	$(BIN)/python -m compileall -q mxfp4_bundle
	$(BIN)/pytest -q -n auto --dist worksteal

rocm: $(ROCM)/include/hip/hip_runtime.h

engines: $(ENGINES)/.installed

test-engines: engines
	$(BIN)/pytest -q -n auto $(wildcard tests/engines/test_*.py)

test-peers: $(INSTALLED)
	$(BIN)/pytest -q -n auto tests/peers/test_peers.py

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(CPP)

docs: $(INSTALLED)
	$(BIN)/python docs/commands.py

benchmark: $(INSTALLED)
	$(BIN)/python benchmarks/tool_speed.py

# torch's CPU build is small, and goes with any Triton. Each of PyPI's builds brings CUDA and insists
# on one Triton, so there we take the runner's own torch, which insists on the runner's Triton.
CPU_TORCH := $(BIN)/pip install --quiet --no-deps --retries 1 --timeout 20 torch==2.13.0+cpu
PYPI_TORCH := $(BIN)/pip install --quiet torch==2.10.0

# amd-aiter is read as data, for AMD's assembly kernels and their timings, so it needs no packages.
$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	@$(CPU_TORCH) 2>/dev/null \
	  $(if $(TORCH_CPU_INDEX),|| $(CPU_TORCH) --index-url $(TORCH_CPU_INDEX) 2>/dev/null) \
	  || { echo "torch's CPU build is out of reach; taking PyPI's, a download of 4 GB"; $(PYPI_TORCH); }
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip install --quiet --no-deps --no-compile amd-aiter==0.1.7.post2.dev18
	touch $@

# On a system that is not Debian, give DEBIAN_MIRROR=URL.
$(ROCM)/include/hip/hip_runtime.h: | $(INSTALLED)
	$(BIN)/mxfp4-bundle rocm $(ROCM) $(if $(DEBIAN_MIRROR),--mirror $(DEBIAN_MIRROR))

$(ENGINES)/.installed: tests/engines/requirements.txt $(INSTALLED)
	rm -rf $(ENGINES)
	$(BIN)/pip install --quiet --no-deps --target $(ENGINES) --requirement $<
	touch $@

clean:
	rm -rf .venv build
