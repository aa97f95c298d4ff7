PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PEERS := .venv-peers

# uv is several times as fast as pip, but does not read pip's settings, so it is told pip's index.
INDEX = $$($(BIN)/pip config list | sed -n "s/.*[.]index-url='\(.*\)'/UV_DEFAULT_INDEX=\1/p")
INSTALL = env $(INDEX) $(BIN)/uv pip install --quiet --system-certs --compile-bytecode \
	--python $(BIN)/python -c constraints.txt -e

# The tests start many processes, and each would compile the project's source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install test test-cluster test-portable lint benchmark benchmark-accuracy clean

demo: install
	$(BIN)/normdnn demo

install: $(VENV)/.installed

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

# Dask, S3 and parameter servers, on loopback. It needs micromamba.
test-cluster: $(VENV)/.installed-dask build/seaweedfs/bin/weed
	$(BIN)/pytest -n 2 --dist loadfile tests/cluster

# The pipeline on Beam's portable runner, with workers that have only the wheel.
test-portable: $(VENV)/.installed-dev
	$(BIN)/pytest tests/portable

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# For example: make benchmark ARGS="train serve --runs 5"
benchmark: $(VENV)/.installed-dev $(PEERS)/.installed
	$(BIN)/python -m benchmarks.speed --peers $(PEERS)/bin/python $(ARGS)

# For example: make benchmark-accuracy ARGS="path/to/data --sets criteo"
benchmark-accuracy: $(VENV)/.installed-dev $(PEERS)/.installed
	$(BIN)/python -m benchmarks.accuracy --peers $(PEERS)/bin/python $(ARGS)

clean:
	rm -rf $(VENV) $(PEERS) build dist *.egg-info

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -c constraints.txt uv

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/.installed

$(VENV)/.installed-dask: $(VENV)/.installed-dev
	$(INSTALL) '.[dask]'
	touch $@

build/seaweedfs/bin/weed:
	micromamba create --yes --quiet --prefix $(CURDIR)/build/seaweedfs --channel conda-forge seaweedfs

$(PEERS)/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet -r $<
	touch $@
