PYTHON ?= python3
BIN := .conda/bin

.PHONY: env demo test lint

env: .conda/.ready

.conda/.ready: environment.yml setup.py
	$(PYTHON) -m pip install --quiet --upgrade --target build/bootstrap 'py-rattler==0.30.*' pyyaml
	PYTHONPATH=build/bootstrap $(PYTHON) tools/create_env.py environment.yml .conda
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

demo: env
	$(BIN)/python tools/demo.py output/demo

test: env
	$(BIN)/python -m pytest

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
