# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PYTEST := $(BIN)/pytest --numprocesses=2 --dist=loadfile
READY := .venv/ready

.PHONY: demo test test-all lint bench notebooks browser

$(READY): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements-dev.txt --editable .
	touch $@

demo: $(READY)
	PATH="$(BIN):$$PATH" jupyter lab $(if $(filter 0,$(shell id -u)),--allow-root) \
		demo_notebooks/quickstart.ipynb

test: lint browser
	$(PYTEST) -m "not slow"

test-all: lint browser
	$(PYTEST)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/pip install --quiet memray
	$(BIN)/python -m benchmarks.overhead

# Saves the demo notebooks with fresh outputs.
notebooks: $(READY)
	PATH="$(BIN):$$PATH" jupyter nbconvert --execute --inplace \
		--ExecutePreprocessor.record_timing=False demo_notebooks/*.ipynb

# The tests use a Chromium from PATH, else Debian's, else Playwright's own.
browser: $(READY)
	@command -v chromium || command -v chromium-browser || command -v google-chrome || \
		(apt-get update -qq && apt-get install -y -qq chromium fonts-liberation) || \
		$(BIN)/playwright install chromium
