PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: run test lint check-gpu install

run: install
	.venv/bin/dvc repro
	@echo; cat build/summary.txt
	@echo "Report: $(CURDIR)/report.html"

test: install
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses=auto --maxprocesses=4

lint: install
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

check-gpu: install
	.venv/bin/python -m benchmarks.gpu

install: .venv/installed

.venv/installed: pyproject.toml
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/pip install --editable '.[dev]'
	touch $@
