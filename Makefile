PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PROJECT := setup.py pyproject.toml $(wildcard csrc/*/*)
NATIVE_SOURCES := $(wildcard csrc/*/* tests/*/*.h tests/*/*.cpp tests/*/*.cu)

.PHONY: demo test lint test-older test-sanitized test-install bench gpu keys clean

demo: $(VENV)/.installed
	$(BIN)/pgl-dist train deepwalk

# Some tests start several ranks, so more workers than this gain little and cost much memory.
WORKERS ?= 2
test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest --numprocesses $(WORKERS) --dist loadfile

# The kernels' tests, on a build with sanitizers.
test-sanitized: $(VENV)/.installed-dev
	.ci/sanitize

# Installs the wheel, the sdist and the last commit, and trains with each from an empty folder.
test-install: $(VENV)/.installed-dev
	$(BIN)/python scripts/check_install.py

# OPTIONS go to the script: make bench OPTIONS=--help
bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks $(OPTIONS)

# For a host with a GPU. It has an environment of its own, since Paddle's CPU and GPU wheels
# overwrite each other. For one that has a GPU build already: make gpu GPU_PYTHON=path/to/python
GPU_PYTHON ?= .venv-gpu/bin/python
gpu: $(if $(filter .venv-gpu/%,$(GPU_PYTHON)),.venv-gpu/.installed)
	PGL_DIST_PADDLE=none $(GPU_PYTHON) -m pip install --quiet --editable ".[bench,test]"
	$(GPU_PYTHON) -c "from pgl_dist.devices.paddle_runtime import choose_device; choose_device('gpu')"
	$(GPU_PYTHON) -m pytest -m gpu
	$(GPU_PYTHON) -m benchmarks.program_step

.venv-gpu/.installed:
	$(PYTHON) -m venv .venv-gpu
	.venv-gpu/bin/python -m pip install --quiet \
		"paddlepaddle-gpu==2.6.2" "protobuf<7" "numpy<2.4" setuptools
	touch $@

keys: $(VENV)/.installed-dev
	$(BIN)/python scripts/write_keys.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(NATIVE_SOURCES)
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

# Paddle 2.6.2 and pgl on Python 3.10. The install is a plain one, so these tests also cover a clone
# that shadows the installed package.
PYTHON310 ?= python3.10
test-older: .venv-older/.installed
	.venv-older/bin/python -m pytest --numprocesses $(WORKERS) --dist loadfile -m older_stack

.venv-older/.installed: $(PROJECT)
	$(PYTHON310) -m venv .venv-older
	PGL_DIST_PADDLE=none .venv-older/bin/python -m pip install --quiet \
		".[pgl,test]" paddlepaddle==2.6.2 "protobuf<7" "numpy<2.4"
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
	rm -rf $(VENV) .venv-older .venv-gpu build dist *.egg-info pgl_dist/_native/*.so
