PYTHON ?= python3
device ?= cpu
BIN := .venv/bin
# The interpreter behind $(PYTHON), even where that is a virtual environment's.
BASE := $(shell $(PYTHON) -c 'import os, sys; print(os.path.realpath(sys._base_executable))')
BUILT_BY := .venv/.python-$(firstword $(shell (echo '$(BASE)'; '$(BASE)' --version) | cksum))
READY := .venv/.installed

.PHONY: demo test lint generate bench

demo: $(READY)
	@$(BIN)/hierfeat sweep demo store=demo/store >/dev/null
	@$(BIN)/hierfeat fit demo/store --metric test_mse --threshold 0.1 --figures demo

test: $(READY)
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadgroup

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python tools/generate.py --check

generate: $(READY)
	$(BIN)/python tools/generate.py

bench: $(READY)
	$(BIN)/python benchmarks/first_stage.py device=$(device)
	$(BIN)/python benchmarks/moment.py device=$(device)
	$(BIN)/python benchmarks/whole_cell.py device=$(device)
	$(BIN)/python benchmarks/infinite_width.py device=$(device)
	$(BIN)/python benchmarks/ntk_gram.py device=$(device)
	$(BIN)/python benchmarks/own_module.py device=$(device)
	$(BIN)/python benchmarks/stacks.py device=$(device)
	$(BIN)/python benchmarks/smaller_space.py device=$(device)
	$(BIN)/python benchmarks/online_step.py
	$(BIN)/python benchmarks/cost_estimates.py
	$(BIN)/python benchmarks/sweep_overhead.py
	$(BIN)/python benchmarks/trivial_cells.py
	$(BIN)/python benchmarks/fit_scaling.py
	$(BIN)/python benchmarks/coverage_of_k.py
	$(BIN)/python benchmarks/coverage_of_laws.py
	$(BIN)/python benchmarks/coverage_of_beta.py
	$(BIN)/python benchmarks/measure_designs.py
	$(BIN)/python benchmarks/many_workers.py
	$(BIN)/python benchmarks/tuning_against_scan.py
	$(BIN)/python benchmarks/measure_against_grid.py
	$(BIN)/python benchmarks/measure_in_stacks.py

$(BUILT_BY):
	'$(BASE)' -m venv --clear .venv
	@touch $@

$(READY): $(BUILT_BY) pyproject.toml constraints.txt
	@# pip refuses an unsupported Python here, before the large download.
	$(BIN)/pip install --quiet --no-deps --editable .
	@echo 'Installing into .venv. On Linux, torch and its CUDA libraries can be a download of 3 GB.'
	@echo 'For less, see "Installing" in docs/start.md.'
	@$(BIN)/pip install --constraint constraints.txt torch || \
		echo 'The tested torch has no build for this machine, so pip will choose another.'
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@
