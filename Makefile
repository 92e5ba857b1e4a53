# Every target does its own set-up, in .venv and without root. CONTRIBUTING.md says what the
# slower test targets need on the machine.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := -m pip --disable-pip-version-check --quiet install
PYTEST := $(BIN)/python -m pytest $(ARGS)
CLUSTER_TESTS := $(PYTEST) --verbose --durations=10 tests/cluster
# Otherwise each of the many processes in the tests would compile what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint generate test-torch test-frameworks test-dask test-system test-faults \
	test-chart test-versions test-cluster test-cluster-shared test-cluster-timed test-cluster-long \
	simulate bench bench-stalls bench-frameworks bench-cluster bench-twins clean

demo: $(VENV)/.runtime
	$(BIN)/muster demo

test: $(VENV)/.dev
	$(PYTEST) -n 6 --dist worksteal -m "not (torch or frameworks or dask or system or cluster or faults)"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

generate: $(VENV)/.runtime
	$(BIN)/python -m tools.generate

test-torch: $(VENV)/.dev $(VENV)/.torch
	$(PYTEST) -n 3 --dist worksteal -m torch tests/commands tests/unit/stalls

FRAMEWORKS := $(VENV)/.dev $(VENV)/.torch $(VENV)/.frameworks

test-frameworks: $(FRAMEWORKS)
	$(PYTEST) -n 2 --durations=5 tests/frameworks

test-dask: $(VENV)/.dev $(VENV)/.dask
	$(PYTEST) -m dask tests/commands/recipes

test-system: $(VENV)/.dev
	$(PYTEST) -n 3 --dist loadfile -m system

test-cluster:
	$(MAKE) test-cluster-shared test-cluster-timed

test-cluster-shared: $(VENV)/.dev
	$(CLUSTER_TESTS) -n 4 --dist loadgroup -m "not (long or timed or alone)"

# The timed tests mostly wait, and they all start their pods before any of them measures.
test-cluster-timed: $(VENV)/.dev
	$(CLUSTER_TESTS) -n 8 --maxschedchunk 1 -m "timed and not long"
	$(CLUSTER_TESTS) -m "alone and not long"

test-cluster-long: $(VENV)/.dev
	$(CLUSTER_TESTS) -n 3 --dist loadgroup -m "long and not alone"
	$(CLUSTER_TESTS) -m "long and alone"

test-chart: $(VENV)/.dev
	$(PYTEST) -n 4 tests/chart

test-faults: $(VENV)/.dev
	$(PYTEST) -n 4 -m faults

LAUNCHES ?= 100000

simulate: $(VENV)/.dev
	$(MAKE) --jobs 2 --output-sync simulate-start simulate-restart simulate-hard simulate-stall

simulate-%:
	$(BIN)/python -m tests.promises.simulated $* $(LAUNCHES)

# These tests depend most on a library. They run at its lowest allowed version, and at its newest.
LIBRARY_TESTS := tests/api/test_bad_callers.py tests/api/test_hostile_text.py \
	tests/faults/test_bad_peers.py tests/unit/dns/test_wire.py tests/unit/requirements/test_checks.py \
	tests/unit/manifests/test_yaml.py

test-versions:
	$(MAKE) --jobs 2 --output-sync versions-lowest versions-newest

versions-%: $(VENV)/%/.ready
	$(VENV)/$*/bin/python -m pytest -q -p no:cacheprovider -m "not system" -k "not schema" \
		$(LIBRARY_TESTS) $(ARGS)
	rm $<  # so that the next run looks for newer versions

$(VENV)/lowest/.ready: PINS := --constraint requirements/lowest.txt
$(VENV)/lowest/.ready $(VENV)/newest/.ready: pyproject.toml requirements/lowest.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python $(INSTALL) --no-compile $(PINS) --constraint requirements/dev.txt \
		--editable . pytest pytest-timeout hypothesis
	touch $@

bench: $(VENV)/.dev
	$(BIN)/python -m tests.bench $(ARGS)

bench-stalls: $(VENV)/.dev $(VENV)/.torch
	$(BIN)/python -m tests.bench.hook
	$(BIN)/python -m tests.bench.hangs $(ARGS)

bench-frameworks: $(FRAMEWORKS)
	$(BIN)/python -m tests.frameworks.twins
	$(BIN)/python -m tests.frameworks.matrix $(ARGS)

bench-cluster: $(VENV)/.dev
	$(BIN)/python -m tests.cluster.bench $(ARGS)

bench-twins: $(VENV)/.dev
	$(BIN)/python -m tests.cluster.twins $(ARGS)

clean:
	rm -rf $(VENV) build dist .mypy_cache .ruff_cache .pytest_cache .hypothesis

include tools/release.mk

$(VENV)/.runtime: pyproject.toml requirements/runtime.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Muster needs Python 3.11 or later; name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python $(INSTALL) --requirement requirements/runtime.txt --editable .
	touch $@

# Compiling a large library takes longer than installing it, and tests import little of it.
# The constraint keeps a later install from replacing a library under tests that are running.
$(VENV)/.%: requirements/%.txt $(VENV)/.runtime
	$(BIN)/python $(INSTALL) --no-compile --constraint requirements/frameworks.txt --requirement $<
	touch $@

$(VENV)/.frameworks: $(VENV)/.torch
