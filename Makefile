PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-all lint docs bench

demo: $(VENV)/.demo
	$(BIN)/python jobs/flights_demo.py

test: $(VENV)/.test $(BIN)/redis-server
	$(BIN)/python -m pytest -n 2 --dist loadgroup $(ARGS)

test-all: $(VENV)/.peers
	$(MAKE) test ARGS="-m '' --dist worksteal $(ARGS)"

lint: $(VENV)/.lint $(VENV)/.demo
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

docs: $(VENV)/.docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/site
	@echo "Open build/site/index.html"

bench: $(VENV)/.bench $(BIN)/redis-server
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(BIN)/redis-server: | $(BIN)/python
	tests/support/get_redis.sh $(VENV)

# One stamp for each extra that is installed.
$(VENV)/.%: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
