PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo test lint bench

install: $(INSTALLED)

# Without --clear, an environment keeps the Python that first made it.
.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

# uv takes half as long as pip. Every Ray worker imports torch, so its bytecode is compiled beforehand.
$(INSTALLED): .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python .venv --system-certs --compile-bytecode --constraint constraints.txt --editable ".[dev]"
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
