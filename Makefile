PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
OLLAMA := .cache/ollama/program
POSTGRES := .cache/postgres
POSTGRES_UNLESS_GIVEN := $(if $(POSTGRES_URL),,$(POSTGRES)/bin/postgres)
# The markers of tests that run only under a target of their own.
APART := large_models or ollama or schema or browser or tui or indexes or sandbox
AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo)

# Models are cached in the checkout, so that nothing here touches your own Memex.
export MEMEX_MODELS ?= $(CURDIR)/.cache/models
SCRATCH := MEMEX_HOME="$(CURDIR)/.cache/home"

.PHONY: demo test test-models test-ollama test-schema test-browser test-tui lint types check format
.PHONY: stress test-indexes test-wiki test-sandbox bench-recall bench-speed bench-scale bench-wiki
.PHONY: test-long test-postgres bench-postgres
.PHONY: bench fit bench-graph bench-factcheck bench-hooks bench-http bench-vault bench-upkeep bench-floors

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(SCRATCH) $(BIN)/memex demo

test: $(INSTALLED)
	$(BIN)/pytest -q -n auto -m 'not ($(APART) or long or wiki_processes or postgres)'

test-models: $(INSTALLED)
	$(BIN)/pytest -q -m large_models

test-ollama: $(INSTALLED)
	command -v ollama || test -x $(OLLAMA)/bin/ollama || micromamba create --quiet --yes \
		--root-prefix "$(CURDIR)/.cache/mamba" --prefix "$(CURDIR)/$(OLLAMA)" \
		--override-channels --channel conda-forge 'ollama>=0.24,<1' 'ollama=*=cpu*'
	$(BIN)/pytest -q -m ollama

test-long: $(INSTALLED)
	$(BIN)/pytest -q -n auto -m long

test-indexes: $(INSTALLED)
	$(BIN)/pytest -q -m indexes

$(POSTGRES)/bin/postgres:
	micromamba create --quiet --yes --root-prefix "$(CURDIR)/.cache/mamba" --prefix "$(CURDIR)/$(POSTGRES)" \
		--override-channels --channel conda-forge 'postgresql>=16,<19' 'pgvector>=0.8,<1'

# It starts a throwaway server, or uses the one at POSTGRES_URL.
test-postgres: $(INSTALLED) $(POSTGRES_UNLESS_GIVEN)
	$(BIN)/pytest -q -n auto --postgres -m 'not ($(APART))'

test-schema: $(INSTALLED)
	$(BIN)/pytest -q -m schema

test-browser: $(INSTALLED)
	command -v chromium || command -v chromium-browser || command -v google-chrome || \
		{ $(AS_ROOT) apt-get update -qq && $(AS_ROOT) apt-get install -qq --yes chromium; }
	$(BIN)/pytest -q -m browser

test-tui: $(INSTALLED)
	$(BIN)/pytest -q -m tui

test-wiki: $(INSTALLED)
	$(BIN)/pytest -q -n auto -m wiki_processes tests/wiki

test-sandbox: $(INSTALLED)
	command -v bwrap && test -x /usr/bin/python3 || \
		{ $(AS_ROOT) apt-get update -qq && $(AS_ROOT) apt-get install -qq --yes bubblewrap python3; }
	$(AS_ROOT) $(BIN)/python -B -m pytest -q -p no:cacheprovider -m sandbox tests/wiki

stress: $(INSTALLED)
	$(BIN)/pytest -q --hypothesis-profile thorough tests/fuzz tests/api/test_against_a_model.py
	$(BIN)/python -m stress

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-logo

types: $(INSTALLED)
	$(BIN)/mypy

check: lint types test

format: $(INSTALLED)
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

bench: bench-recall bench-speed bench-scale bench-hooks

bench-recall: $(INSTALLED)
	$(SCRATCH) $(BIN)/python -m benchmarks.retrieval "$(DATA)" --peers $(PEERS)
	$(SCRATCH) $(BIN)/python -m benchmarks.search_cost "$(DATA)"

bench-speed: $(INSTALLED)
	$(SCRATCH) $(BIN)/python -m benchmarks.speed "$(DATA)"
	$(SCRATCH) $(BIN)/python -m benchmarks.encoder "$(DATA)"

bench-scale: $(INSTALLED)
	$(SCRATCH) $(BIN)/python -m benchmarks.scale "$(DATA)"
	$(SCRATCH) $(BIN)/python -m benchmarks.indexes "$(DATA)"

fit: $(INSTALLED)
	$(SCRATCH) $(BIN)/python -m benchmarks.fit "$(DATA)"

bench-graph: $(INSTALLED)
	$(BIN)/python -m benchmarks.statements tests/graph/*.jsonl
	$(SCRATCH) $(BIN)/python -m benchmarks.relations "$(DATA)"
	$(SCRATCH) $(BIN)/python -m benchmarks.graph_cost "$(DATA)"

bench-factcheck: $(INSTALLED)
	$(SCRATCH) $(BIN)/python -m benchmarks.factcheck "$(DATA)" --check

bench-vault: $(INSTALLED)
	$(SCRATCH) $(BIN)/python -m benchmarks.renames "$(DATA)"
	$(SCRATCH) $(BIN)/python -m benchmarks.vault "$(DATA)"

bench-upkeep: $(INSTALLED)
	$(SCRATCH) $(BIN)/python -m benchmarks.year
	$(SCRATCH) $(BIN)/python -m benchmarks.upkeep_recall "$(DATA)"
	$(SCRATCH) $(BIN)/python -m benchmarks.upkeep_cost

bench-wiki: $(INSTALLED)
	$(SCRATCH) $(BIN)/python -m benchmarks.wiki

bench-hooks: $(INSTALLED)
	$(BIN)/python -m benchmarks.hooks --data "$(DATA)"

bench-http: $(INSTALLED)
	$(SCRATCH) $(BIN)/python -m benchmarks.http_load "$(DATA)"

bench-postgres: $(INSTALLED) $(POSTGRES_UNLESS_GIVEN)
	$(SCRATCH) $(BIN)/python -m benchmarks.postgres "$(DATA)"

bench-floors: $(INSTALLED)
	$(SCRATCH) $(BIN)/python -m benchmarks.relations "$(DATA)" --check
	$(SCRATCH) $(BIN)/python -m benchmarks.retrieval "$(DATA)" --check
