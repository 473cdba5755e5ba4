PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv
INSTALLED := .venv/.installed

.PHONY: install demo test airflow benchmark lock

install: $(INSTALLED)

demo: install
	$(BIN)/recsys-spark demo

test: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python -m pytest

airflow: install
	$(BIN)/python -m recsys_spark.airflow.local

benchmark: install
	$(UV) pip install --python $(BIN)/python --quiet --constraint requirements.txt --editable '.[peers]'
	$(BIN)/python -m benchmarks $(ARGS)

lock: | $(UV)
	$(UV) pip compile pyproject.toml --extra airflow --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.txt

$(UV):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

$(INSTALLED): pyproject.toml requirements.txt | $(UV)
	$(UV) pip install --python $(BIN)/python --quiet --requirement requirements.txt --editable .
	$(BIN)/python -m recsys_spark.runtime
	touch $@
