PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
INSTALL := $(PIP) --no-build-isolation --editable

# Tests start hundreds of processes, which need not each compile what they import.
export PYTHONDONTWRITEBYTECODE =

LARGEST := kubernetes-validate matplotlib mypy pandas playwright polars scipy torch transformers

TEST_WORKERS ?= 3

LOWEST ?= .venv-lowest
QUICK_TESTS := tests/cli/test_commands.py tests/cli/test_python_api.py tests/models/engines \
	tests/offline/data/reading tests/released/test_answers.py tests/service/api tests/service/items \
	tests/service/events/test_event_store_contract.py tests/service/runtime/test_connections.py

CORE := compile_core.py $(shell find models -name '*.pyx' -o -name '*.pxd' -o -name '*.h')

.PHONY: demo test test-lowest lint install install-dev

demo: $(VENV)/.compiled
	$(BIN)/tigon demo

# Tests wait a lot, so it takes three workers to keep two cores busy. Left to reorder, xdist would
# end on the files of a few long tests, with a core idle.
test: $(VENV)/.collected $(VENV)/.compiled
	$(BIN)/pytest --numprocesses $(TEST_WORKERS) --dist loadfile --no-loadscope-reorder

test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/pytest $(QUICK_TESTS) --deselect tests/service/api/test_spec.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/cython-lint $(filter %.pyx %.pxd,$(CORE))
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.compiled

install-dev: $(VENV)/.installed-dev $(VENV)/.compiled

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Tigon needs Python 3.11 or later: make PYTHON=python3.11")'
	@$(PYTHON) -c 'import compile_core; compile_core.require_tools()'
	$(PYTHON) -m venv $(VENV)

# Installing compiles the core too, so this has work only after a change to it.
$(VENV)/.compiled: $(CORE) $(VENV)/.installed
	$(BIN)/python compile_core.py
	@touch $@

# An old pip takes twice as long. A build with a Cython of its own would leave the core looking
# stale to this one, which would compile it all again. PyTorch needs a recent setuptools, and must
# not replace it while the core compiles.
$(VENV)/.build-tools: constraints.txt | $(BIN)/python
	$(PIP) --no-compile 'pip>=26' cython editables hatchling 'setuptools>=77.0.3'
	@touch $@

$(VENV)/.installed: pyproject.toml $(VENV)/.build-tools
	@echo "Installing Tigon into $(VENV); PyTorch makes this take a few minutes."
	$(INSTALL) '.[cpu,train]'
	@touch $@

# pip leaves a processor idle, so the core is compiled meanwhile. Most modules are never imported.
$(VENV)/.installed-dev: pyproject.toml $(VENV)/.build-tools
	@echo "Installing Tigon and its development tools into $(VENV)."
	$(BIN)/python compile_core.py & $(PIP) --no-compile $(LARGEST); \
		status=$$?; wait $$! && exit $$status
	$(INSTALL) '.[cpu,train,dev]' --no-compile
	@touch $@ $(VENV)/.installed

# Once, so that the workers don't all compile the same modules side by side.
$(VENV)/.collected: $(VENV)/.installed-dev | $(VENV)/.compiled
	-$(BIN)/pytest --collect-only > /dev/null
	@touch $@

# Each `name>=version` in pyproject.toml becomes `name==version`; pip picks the rest.
$(LOWEST)/.installed: pyproject.toml $(CORE)
	$(PYTHON) -m venv $(LOWEST)
	grep -oE '"[a-z0-9-]+(\[[a-z,]+\])?>=[0-9.]+' pyproject.toml \
		| sed -E 's/"//; s/\[.*\]//; s/>=/==/' > $(LOWEST)/lowest.txt
	$(LOWEST)/bin/python -m pip install --quiet --no-compile --constraint $(LOWEST)/lowest.txt \
		--editable '.[cpu,train]' httpx hypothesis pandas psutil pytest xlsxwriter
	@touch $@
