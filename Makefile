# BUILD.md describes each target.
VENV ?= .venv
# dm_control does not install on Python 3.13.
PYTHON ?= $(shell .ci/find-python 3.11 3.12 3.10)
BIN = $(VENV)/bin
CORE = -m pytest -q -n 2 --dist worksteal -m "not extras"

.PHONY: demo test test-core test-oldest test-newest lint benchmarks system-packages

demo: $(VENV)/has-control,bsuite
	$(BIN)/envkit run gym:CartPole-v1 --seed 0
	@echo
	$(BIN)/envkit run control:walker:walk --seed 0
	@echo
	$(BIN)/envkit run bsuite:catch/0 --seed 0

test: $(VENV)/has-dev system-packages
	$(BIN)/python -m pytest -q -n 2 --dist worksteal

test-core: $(VENV)/has-test
	$(BIN)/python $(CORE)

test-oldest:
	$$(.ci/find-python 3.10) -m venv $(VENV)-oldest
	$(VENV)-oldest/bin/pip install -q -c .ci/oldest.txt -e ".[test]"
	$(VENV)-oldest/bin/python $(CORE)

test-newest:
	$$(.ci/find-python 3.13) -m venv $(VENV)-newest
	$(VENV)-newest/bin/pip install -q --upgrade --upgrade-strategy eager -e ".[test]"
	$(VENV)-newest/bin/python $(CORE)

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmarks: $(VENV)/has-dev system-packages
	$(BIN)/python -m benchmarks

system-packages:
	.ci/system-packages

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "This needs Python 3.10 to 3.12. Name one: make PYTHON=..."; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: setup.cfg | $(BIN)/python
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
