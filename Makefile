PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo quick test lint intel

demo: .venv/installed
	$(BIN)/clwhy explain examples/smooth/smooth.toml

# The tests that need no device.
quick: .venv/installed
	$(BIN)/pytest -q -n 2 --dist worksteal tests/unit tests/golden

# The tests start hundreds of processes; where Python may not write bytecode, each would compile anew.
test: .venv/installed
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n 3 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Intel's CPU runtime, for the tests of device-side enqueue. Its own prefix hides it from the others.
intel: .venv/installed
	$(BIN)/pip install --quiet --prefix .venv/intel 'intel-opencl-rt>=2026' 'intel-cmplr-lib-rt>=2026'

.venv/installed: pyproject.toml hatch_build.py src/clwhy/runtime/pocl_target.c
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[cpu,dev]'
	touch $@
