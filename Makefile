PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: study test lab

study: $(READY)
	$(BIN)/sonolex reproduce $(if $(PROFILE),--profile "$(PROFILE)") $(if $(DATA),--data "$(DATA)") $(if $(filter-out 0,$(DOWNLOAD)),--download)

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy
	OMP_NUM_THREADS=1 OPENCV_FOR_THREADS_NUM=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

lab: $(READY)
	$(if $(DATA),SONOLEX_DATA="$(abspath $(DATA))") $(BIN)/jupyter lab notebooks

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[study,dev]"
	touch $@
