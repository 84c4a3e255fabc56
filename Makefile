PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo test lint bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(INSTALLED)
	$(BIN)/colavision answer colavision/examples/questions.jsonl --out runs/demo.jsonl
	@$(BIN)/python examples/demo.py

# Two at a time, since the tests of Ray mostly wait for single processes to start.
test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# DATA holds questions/*.jsonl and the photos that they name. ONLY picks benchmarks by name.
DATA ?= ../shared/data
bench: $(INSTALLED)
	$(BIN)/python benchmarks/run_all.py $(DATA) $(ONLY)
