PYTHON ?= python3
VENV ?= .venv
PORT ?= 8000
BIN = $(VENV)/bin

.PHONY: demo test lint wheel bench

# Run the example shop and send it a few webhooks.
demo: $(VENV)/.demo
	@$(BIN)/python -m example_project.demo --port $(PORT)

# Run the tests on SQLite, and on real servers where their programs are installed. ARGS go to pytest,
# except --quick, which leaves out the provider cases and the real servers.
test: $(VENV)/.test
	$(BIN)/python -m tests $(ARGS)

# Check style, imports, types and the docs.
lint: $(VENV)/.lint $(VENV)/.types $(VENV)/.docs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/mkdocs build --strict

# Install the wheel, with no extras, in an empty environment, and use it as a newcomer would.
wheel: $(VENV)/created
	$(PYTHON) -m venv --clear --without-pip $(VENV)/wheel
	$(BIN)/python -m pip --python $(VENV)/wheel install --quiet --no-compile .
	$(VENV)/wheel/bin/python scripts/check_wheel.py

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

$(VENV)/created:
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.15 or later is needed: set PYTHON." if sys.version_info < (3, 15) else 0)'
	$(PYTHON) -m venv $(VENV)
	@touch $@

# $(VENV)/.NAME records that the dependency group NAME is installed.
$(VENV)/.%: pyproject.toml $(VENV)/created
	$(BIN)/python -m pip install --quiet --editable '.[all]' --group $*
	@touch $@
