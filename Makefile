PYTHON ?= python3
BIN := .venv/bin
NATIVE := $(shell find kernels ipu_kernels -type f \( -name '*.?pp' -o -name '*.cu*' -o -name '*.py' -o -name CMakeLists.txt \) 2>/dev/null)
CXX_SOURCES := $(shell find kernels ipu_kernels tests benchmarks \( -name '*.?pp' -o -name '*.cu' -o -name '*.cuh' \) 2>/dev/null)
BUILT_FROM := pyproject.toml CMakeLists.txt $(NATIVE) sdk/spikepod/equations.py \
	$(wildcard engine/spikepod_engine/equations/*.py)
PIP := $(BIN)/pip --disable-pip-version-check

.PHONY: run test lint format install

run: .venv/runnable
	$(BIN)/spikepod demo

test: install
	$(BIN)/pytest -q -n 2 -m "not slow"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(CXX_SOURCES)

format: install
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .
	$(BIN)/clang-format -i $(CXX_SOURCES)

install: .venv/installed

.venv/runnable: $(BUILT_FROM)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"spikepod needs Python 3.11 or newer. Name one with: make PYTHON=python3.12")'
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo "==> Compiling the kernels. The first time, this takes a few minutes."
	@$(PIP) install --no-deps --editable .
	@echo "==> Installing the libraries that spikepod runs on."
	@$(PIP) install --quiet spikepod
	@touch $@

# Asked for by name, pip reads the needs of the spikepod that is installed, and builds nothing.
.venv/installed: $(BUILT_FROM)
	@$(MAKE) --no-print-directory --silent .venv/runnable
	@echo "==> Installing the test tools and the linters."
	@$(PIP) install --quiet 'spikepod[dev]'
	@touch $@
