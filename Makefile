# TensorFlow has no build for the latest Python, so use the one in .python-version if it is installed.
PINNED := python$(shell cat .python-version)
PYTHON ?= $(shell $(PINNED) -c "" 2>/dev/null && echo $(PINNED) || echo python3)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet
PROJECT := pyproject.toml $(wildcard labels/*)

.PHONY: demo install test lint

demo: .venv/has-demo
	$(BIN)/vgg16-classify examples/cat.jpg

install: .venv/has-all

test: .venv/has-dev
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-demo: $(PROJECT) | $(BIN)/python
	sed -n 's/^ *"\(.*\)", *# demo.*/\1/p' pyproject.toml > .venv/demo.txt
	$(INSTALL) --no-compile --requirement .venv/demo.txt
	$(INSTALL) --no-deps --editable .
	touch $@

.venv/has-all: $(PROJECT) | $(BIN)/python
	$(INSTALL) --editable .
	touch .venv/has-demo $@

.venv/has-dev: $(PROJECT) | $(BIN)/python
	$(INSTALL) --editable ".[dev]"
	touch .venv/has-demo .venv/has-all $@
