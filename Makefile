PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PROJECT := setup.py pyproject.toml $(wildcard csrc/*/*)

.PHONY: demo test lint test-older clean

demo: $(VENV)/.installed
	$(BIN)/pgl-dist train deepwalk

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Paddle 2.6.2 on Python 3.10. The install is a plain one, so these tests also cover a clone that
# shadows the installed package.
PYTHON310 ?= python3.10
test-older: .venv-older/.installed
	.venv-older/bin/python -m pytest -m older_stack

.venv-older/.installed: $(PROJECT)
	$(PYTHON310) -m venv .venv-older
	PGL_DIST_PADDLE=none .venv-older/bin/python -m pip install --quiet \
		".[test]" paddlepaddle==2.6.2 "protobuf<7" "numpy<2.4"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: $(PROJECT) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: $(PROJECT) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $(VENV)/.installed $@

clean:
	rm -rf $(VENV) .venv-older build dist *.egg-info pgl_dist/_native/*.so
