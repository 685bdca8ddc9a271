PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PROJECT := setup.py pyproject.toml $(wildcard csrc/*/*)
NATIVE_SOURCES := $(wildcard csrc/*/* tests/*/*.h tests/*/*.cpp tests/*/*.cu)

.PHONY: demo test test-quick test-cuda lint test-older test-lowest test-sanitized test-install bench gpu gpu-bundle docs clean

demo: $(VENV)/.installed
	$(BIN)/pgl-dist train fast

# Some tests start several ranks, so more workers than this gain little and cost much memory.
WORKERS ?= 2
test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest --numprocesses $(WORKERS) --dist loadfile --ignore tests/cuda

test-quick: $(VENV)/.installed-dev
	$(BIN)/python -m pytest --numprocesses $(WORKERS) --dist loadfile --ignore tests/cuda -m "not slow"

# The kernels' tests, on a build with sanitizers.
test-sanitized: $(VENV)/.installed-dev
	.ci/sanitize

# Installs the wheel, the sdist and the last commit, and trains with each from an empty folder.
test-install: $(VENV)/.installed-dev
	$(BIN)/python scripts/check_install.py

# OPTIONS go to the script: make bench OPTIONS=--help
bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks $(OPTIONS)

# Compiles the CUDA kernels for real cards, and runs them on an emulator. It needs no GPU.
test-cuda: $(VENV)/.installed-dev
	PYTHON=$(BIN)/python .ci/cuda

# Packs the wheels and graphs that `make gpu` needs on a host with no network.
gpu-bundle: $(VENV)/.installed
	$(BIN)/python scripts/bundle_gpu.py $(OPTIONS)

# For a host with a GPU. GPU_PYTHON must have CuPy, and what the bundle does not bring.
GPU_PYTHON ?= $(PYTHON)
gpu:
	$(GPU_PYTHON) scripts/check_gpu.py $(OPTIONS)

docs: $(VENV)/.installed-dev
	$(BIN)/python scripts/write_keys.py
	$(BIN)/python scripts/write_api.py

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

# The quick tests, with each dependency at the floor that setup.py gives it.
test-lowest: .venv-lowest/.installed
	.venv-lowest/bin/python -m pytest --numprocesses $(WORKERS) --dist loadfile \
		--ignore tests/cuda -m "not slow"

.venv-lowest/.installed: $(PROJECT)
	$(PYTHON310) -m venv --clear .venv-lowest
	sed -n 's/^    "\([a-z-]*\)>=\([0-9.]*\)",$$/\1==\2/p' setup.py > .venv-lowest/floors.txt
	.venv-lowest/bin/python -m pip install --quiet --constraint .venv-lowest/floors.txt ".[test]"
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
	rm -rf $(VENV) .venv-older .venv-lowest gpu-bundle build dist *.egg-info pgl_dist/_native/*.so
