PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint leaderboard

# All six methods on the embedded digits, beside the batch-norm control, and then reports/index.html.
demo: .venv/installed
	$(BIN)/mudabench run --protocol source-combine --method source-only,bn-only,dan,d-coral,revgrad --workers 2
	$(BIN)/mudabench run --protocol multi-source --method source-only,bn-only,mfsan,dctn --workers 2
	$(BIN)/mudabench report --format html --dataset digits-mini

# Two processes of one thread each: the tests' tensors are tiny, and more threads would only wait for one another.
test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2

test-slow: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile -m slow

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

LEADERBOARD := $(BIN)/mudabench report --leaderboard results/leaderboard.toml --results-dir results/published --force

leaderboard: .venv/installed
	$(LEADERBOARD) -o reports/leaderboard.html
	$(LEADERBOARD) -o reports/leaderboard.md
	$(BIN)/python -m scripts.leaderboard

.venv/installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -e ".[dev]"
	touch $@
