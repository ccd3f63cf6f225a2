# BUILD.md describes each target.
VENV ?= .venv
# dm_control does not install on Python 3.13.
PYTHON ?= $(shell .ci/find-python 3.11 3.12 3.10)
BIN = $(VENV)/bin
CORE = -m pytest -q -n 2 --dist worksteal -m "not extras"
EXTRAS = arrays,atari,box2d,bsuite,control,hypothesis,images,jax,minari,minigrid,mujoco,openspiel,pettingzoo,plot,ray,render,retro,robotics,video,yaml
# The tests that reach the extras' packages, but for JAX and PyTorch.
SUITES = $(addprefix envkit_tests/,suites bridges recipes recording models wrappers transforms \
	config names core/test_resuming.py batch/workers/test_ray.py) -k "not jax and not cluster"
# Python 3.10's own pip can backtrack for hours.
NEW_PIP = -m pip install -q "pip>=23.1"

.PHONY: demo test test-core test-oldest test-floors test-newest test-engines lint docs benchmarks system-packages

demo: $(VENV)/has-control,bsuite
	$(BIN)/envkit run gym:CartPole-v1 --seed 0
	@echo
	$(BIN)/envkit run control:walker:walk --seed 0
	@echo
	$(BIN)/envkit run bsuite:catch/0 --seed 0

test: $(VENV)/has-dev system-packages
	@# Without kept bytecode, each of pytest's processes rewrites the tests and Hypothesis again.
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -q -n 2 --dist worksteal

test-core: $(VENV)/has-test
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -q -n 2 --dist worksteal -m "not extras and not slow"

test-oldest:
	$$(.ci/find-python 3.10) -m venv $(VENV)-oldest
	$(VENV)-oldest/bin/pip install -q -c .ci/oldest.txt -e ".[test]"
	PYTHONDONTWRITEBYTECODE= $(VENV)-oldest/bin/python $(CORE)

# Only what is imported gets compiled, and that must be kept.
test-floors: export PYTHONDONTWRITEBYTECODE =
test-floors: system-packages
	$$(.ci/find-python 3.10) -m venv $(VENV)-floors
	$(VENV)-floors/bin/python $(NEW_PIP)
	$(VENV)-floors/bin/pip install -q --no-compile -c .ci/oldest.txt -c .ci/floors.txt \
		-e ".[test,$(EXTRAS)]" gym==0.26.2 psutil pyarrow
	$(VENV)-floors/bin/python -m pytest -q -n 2 --dist worksteal -m "extras and not engines" $(SUITES)
	$(VENV)-floors/bin/python -m pytest -q -m engines envkit_tests/engines/test_from_jax.py
	@# The newest Minari for Python 3.10 is the one that cannot do without JPEG.
	$(VENV)-floors/bin/pip install -q --no-deps minari==0.5.3
	$(VENV)-floors/bin/python -m pytest -q envkit_tests/recording/test_minari.py

test-newest:
	$$(.ci/find-python 3.13) -m venv $(VENV)-newest
	$(VENV)-newest/bin/pip install -q --upgrade --upgrade-strategy eager -e ".[test]"
	PYTHONDONTWRITEBYTECODE= $(VENV)-newest/bin/python $(CORE)

# EnvPool needs Python 3.11 or later.
$(VENV)-engines/ready: setup.cfg
	$$(.ci/find-python 3.11 3.12) -m venv $(VENV)-engines
	$(VENV)-engines/bin/python $(NEW_PIP)
	$(VENV)-engines/bin/pip install -q -c .ci/engines.txt -e ".[test-engines]"
	touch $@

test-engines: $(VENV)-engines/ready system-packages
	$(VENV)-engines/bin/python -m pytest -q -n 2 --dist worksteal -m engines

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/has-dev-docs
	$(BIN)/python -m docs.site_pages
	$(BIN)/zensical build --clean --strict

benchmarks: $(VENV)/has-dev $(VENV)-engines/ready system-packages
	$(BIN)/python -m benchmarks --runs 3
	$(VENV)-engines/bin/python -m benchmarks --runs 3 peers engines

system-packages:
	.ci/system-packages

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "This needs Python 3.10 to 3.12. Name one: make PYTHON=..."; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$@ $(NEW_PIP)

$(VENV)/has-%: setup.cfg | $(BIN)/python
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
