PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: install demo test test-gpu lint

install: $(READY)

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@

# Sweep the built-in shapes, train a network on them and write its report.
demo: $(READY)
	$(BIN)/python simulate.py task=builtin
	$(BIN)/python train.py model=rnn_feedback trainer.max_epochs=3 optimizer.lr=3e-3
	$(BIN)/python evaluate.py

# The manual's site, in build/docs/html. A page's code is run again only if it, or the product, has changed.
JOBS ?= 2
.PHONY: docs
docs: $(READY)
	$(BIN)/python -m sphinx --fresh-env --fail-on-warning --quiet -D manual_jobs=$(JOBS) docs build/docs/html

test: $(READY)
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

# Every family, loss and sensor on this machine's GPUs, against the CPU. With none, a stand-in takes their place.
test-gpu: $(READY)
	$(BIN)/python -m pytest tests/gpu --gpu

# The manual's scripts through a real one-node SLURM. It needs SLURM's packages and root: see docs/howto/cluster.md.
.PHONY: test-slurm
test-slurm: $(READY)
	$(BIN)/python -m tests.slurm

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
