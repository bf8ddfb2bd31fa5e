PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
OLLAMA := .cache/ollama/program
POSTGRES := .cache/postgres
SHELLS := .cache/shells
RCLONE := .cache/rclone
EDITORS := .cache/editors
FRAMEWORKS := .cache/frameworks
# The markers of tests that run only under a target of their own.
APART := large_models or ollama or schema or browser or tui or indexes or sandbox or install or shells or editors \
	or carriers or frameworks
IN_THE_SUITE := not ($(APART) or long or wiki_processes or postgres)
CHECKS ?= check test-install
WORKERS ?= auto

# Models and packages are cached in the checkout, so that nothing here touches your own Memex.
export MEMEX_MODELS ?= $(CURDIR)/.cache/models
export UV_CACHE_DIR ?= $(CURDIR)/.cache/uv
# Or every run would compile Memex and the tests anew.
unexport PYTHONDONTWRITEBYTECODE
SCRATCH := MEMEX_HOME="$(CURDIR)/.cache/home"
# Further BLAS threads would only spin, in every process that a test starts.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q
WITH_FRAMEWORKS := OPENBLAS_NUM_THREADS=1 $(FRAMEWORKS)/bin/pytest -q
# The tests with a marker. Collecting only the files that name it saves seconds.
marked = -m $(1) $(shell grep -rlw --include='test_*.py' $(1) tests | sort)
# A backup in the background would disturb the timings.
BENCH := $(SCRATCH) MEMEX_BACKUP_MIB=0 $(BIN)/python -m benchmarks
WITH_NODE := PATH="$(CURDIR)/$(EDITORS)/node/bin:$$PATH:/usr/sbin"

AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo)
apt = { $(AS_ROOT) apt-get update -qq && $(AS_ROOT) apt-get install -qq --yes $(1); }
offline = $(WITH_NODE) unshare $(if $(AS_ROOT),--map-root-user) --net sh -c 'ip link set lo up && $(1)'
conda = micromamba create --quiet --yes --root-prefix "$(CURDIR)/.cache/mamba" --prefix "$(CURDIR)/$(1)" \
	--override-channels --channel conda-forge

# Every target with a plain name is a command, not a file.
.PHONY: $(shell sed -n 's/^\([a-z-]*\):.*/\1/p' Makefile)

help: ## List the targets
	@awk -F ':.*## ' '/^#: / { print "\n" substr($$0, 4) } /^[a-z-]+:.*## / { printf "  %-17s%s\n", $$1, $$2 }' Makefile

#: Every day

demo: $(INSTALLED) ## Take the tour
	$(SCRATCH) $(BIN)/memex demo

check: lint types test ## Lint, types and the suite

test-fast: $(INSTALLED) ## The tests that need no model and no child process
	$(PYTEST) -n $(WORKERS) --dist worksteal --fast -m '$(IN_THE_SUITE)'

test: $(INSTALLED) ## The suite
	$(PYTEST) -n $(WORKERS) -m '$(IN_THE_SUITE)'

lint: $(INSTALLED) ## ruff, and the order of the layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-logo

types: $(INSTALLED) ## mypy, also as Windows would see the code
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .cache/mypy-win32

format: $(INSTALLED) ## Mend what ruff can
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

docs: $(INSTALLED) ## Write the CLI, MCP and settings references from the code
	$(BIN)/python -m scripts.references

surface: $(INSTALLED) ## Record the names, flags, tools, routes and settings that are new in the docs
	$(BIN)/python -m scripts.surface

#: Slower tests

test-long: $(INSTALLED) ## Those that take many seconds each
	$(PYTEST) -n $(WORKERS) $(call marked,long)

test-postgres: $(INSTALLED) get-postgres ## The suite on a throwaway PostgreSQL, or on POSTGRES_URL
	$(PYTEST) -n $(WORKERS) --postgres -m 'not ($(APART))'

test-schema: $(INSTALLED) ## The HTTP API against its OpenAPI schema
	$(PYTEST) $(call marked,schema)

test-indexes: $(INSTALLED) ## sqlite-vec and Chroma
	$(PYTEST) $(call marked,indexes)

test-frameworks: get-frameworks get-postgres ## The adapters and examples with real agent frameworks
	$(WITH_FRAMEWORKS) $(call marked,frameworks)
	$(WITH_FRAMEWORKS) --postgres tests/integrations/test_adk.py tests/integrations/test_langgraph.py

test-models: $(INSTALLED) ## Those that need further models
	$(PYTEST) $(call marked,large_models)

test-ollama: $(INSTALLED) get-ollama ## A real Ollama
	$(PYTEST) $(call marked,ollama)

test-browser: $(INSTALLED) get-chromium ## The web UI in Chromium
	$(PYTEST) $(call marked,browser)

test-tui: $(INSTALLED) ## The terminal UI
	$(PYTEST) $(call marked,tui)

test-wiki: $(INSTALLED) ## Wikis with agents, workers and servers in processes of their own
	$(PYTEST) -n $(WORKERS) -m wiki_processes tests/wiki

test-sandbox: $(INSTALLED) get-bubblewrap ## Wikis under bubblewrap; it needs root or sudo
	$(AS_ROOT) $(BIN)/python -B -m pytest -q -p no:cacheprovider -m sandbox tests/wiki

test-shells: $(INSTALLED) get-tmux get-shells ## Completion in bash, zsh and fish
	$(PYTEST) -m shells tests/project

test-carriers: $(INSTALLED) get-rclone ## Sync through git and rclone, and in the background
	$(PYTEST) $(call marked,carriers)

test-editors: $(INSTALLED) get-ip get-editors ## Real editors on a stand-in model, with no network
	$(call offline,$(PYTEST) -n $(WORKERS) -m editors tests/editors)

editor-samples: $(INSTALLED) get-ip get-editors ## Record what those editors send, for the suite to replay
	$(call offline,$(BIN)/python -m tests.editors.recording)

test-install: $(INSTALLED) get-tmux get-pythons ## Fresh installs of the wheel and the git URL
	$(PYTEST) -n $(WORKERS) -m install tests/project

test-stress: $(INSTALLED) ## A little of the kills, the disks and the soak
	$(BIN)/python -m stress --short kills full-disk read-only soak

stress: $(INSTALLED) ## Kills, full disks, damage, a soak and long fuzzing
	$(PYTEST) --hypothesis-profile thorough tests/fuzz tests/api/test_against_a_model.py
	$(BIN)/python -m stress

#: Releasing

dist: $(INSTALLED) ## Build the sdist and the wheel
	$(BIN)/uv build --clear

release: $(INSTALLED) ## Bump to VERSION (X.Y.Z, major, minor or patch), check, build and tag
	$(BIN)/python -m scripts.release '$(VERSION)' $(CHECKS)

#: Benchmarks; DATA is the folder of the data sets

bench: bench-recall bench-languages bench-replay bench-speed bench-scale bench-hooks ## The next six

bench-recall: $(INSTALLED) ## Retrieval quality, beside PEERS
	$(BENCH).retrieval "$(DATA)" --peers $(PEERS)
	$(BENCH).search_cost "$(DATA)"

bench-languages: $(INSTALLED) ## Search and reminders in other languages
	$(BENCH).languages "$(DATA)"
	$(BENCH).languages "$(DATA)" --model multilingual

bench-replay: $(INSTALLED) ## What hooks say and keep on real conversations
	$(BENCH).replay "$(DATA)"

bench-speed: $(INSTALLED) ## Commands, searches and the encoder
	$(BENCH).speed "$(DATA)"
	$(BENCH).servers "$(DATA)"
	$(BENCH).encoder "$(DATA)"
	$(BENCH).growth "$(DATA)"
	$(if $(BASELINE),$(BENCH).throughput "$(DATA)" "$(BASELINE)")

bench-web: $(INSTALLED) ## Each page of the web UI, at 1,000 records and at 100,000
	$(BENCH).web "$(DATA)"

bench-scale: $(INSTALLED) ## Large knowledge bases, and the vector indexes
	$(BENCH).scale "$(DATA)"
	$(BENCH).indexes "$(DATA)"

bench-hooks: $(INSTALLED) ## What hooks cost
	$(BIN)/python -m benchmarks.hooks --data "$(DATA)"

bench-graph: $(INSTALLED) ## Extraction and walks
	$(BIN)/python -m benchmarks.statements tests/graph/*.jsonl
	$(BENCH).relations "$(DATA)"
	$(BENCH).graph_samples "$(DATA)"
	$(BENCH).graph_cost "$(DATA)"

bench-changes: $(INSTALLED) ## Whether a later statement wins over what it replaced
	$(BENCH).changes "$(DATA)"

bench-factcheck: $(INSTALLED) ## Verdicts
	$(BENCH).factcheck "$(DATA)" --check

bench-vault: $(INSTALLED) ## Indexing and renames
	$(BENCH).renames "$(DATA)"
	$(BENCH).vault "$(DATA)"

bench-upkeep: $(INSTALLED) ## A simulated year, and what upkeep costs
	$(BENCH).year
	$(BENCH).upkeep_recall "$(DATA)"
	$(BENCH).upkeep_cost

bench-sync: $(INSTALLED) ## A sync of a small and of a large memory
	$(BENCH).sync "$(DATA)"

bench-wiki: $(INSTALLED) ## A large wiki
	$(BENCH).wiki

bench-http: $(INSTALLED) ## The server under load
	$(BENCH).http_load "$(DATA)"

bench-postgres: $(INSTALLED) get-postgres ## PostgreSQL beside SQLite
	$(BENCH).postgres "$(DATA)"

bench-scopes: $(INSTALLED) get-postgres ## One user's search among 100 users and 10,000
	$(BIN)/python -m benchmarks.scopes

bench-floors: $(INSTALLED) ## Fail if quality is under its floor
	$(BENCH).relations "$(DATA)" --check
	$(BENCH).retrieval "$(DATA)" --check

fit: $(INSTALLED) ## Fit the ranking's weights, and when hooks speak
	$(BENCH).fit "$(DATA)"
	$(BENCH).replay "$(DATA)" --write

train: $(INSTALLED) ## Train the judge's adapter again, which takes most of an hour
	$(BIN)/python -m pip install --quiet --editable '.[train]'
	$(BIN)/python -m training.judge

train-foreign: $(INSTALLED) ## Fit what tells English from other languages, on three packages' translations
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target .cache/catalogs django sphinx wagtail
	$(BIN)/python -m training.foreign .cache/catalogs "$(DATA)"

train-news: $(INSTALLED) ## Fit what spares the judge a conversation's small talk
	$(BIN)/python -m training.news "$(DATA)"

# What the targets install: inside the checkout, but for what comes from apt. `.ci/run` asks for each ahead.

get-venv: $(INSTALLED)
get-from-apt: get-chromium get-bubblewrap get-tmux get-ip
get-from-conda: get-postgres get-pythons get-shells get-ollama get-rclone
get-postgres: $(if $(POSTGRES_URL),,$(POSTGRES)/bin/postgres)
get-shells: $(SHELLS)/bin/zsh
get-editors: $(EDITORS)/.installed
get-frameworks: $(FRAMEWORKS)/.installed
get-pythons: .cache/python-oldest/bin/python .cache/python-newest/bin/python

get-models: $(INSTALLED)
	$(SCRATCH) $(BIN)/python -c 'import memex; list(map(memex.open().pull_model, [None, "judge", "minilm", "reranker"]))'

get-ollama:
	command -v ollama || test -x $(OLLAMA)/bin/ollama || $(call conda,$(OLLAMA)) 'ollama>=0.24,<1' 'ollama=*=cpu*'

get-rclone:
	command -v rclone || test -x $(RCLONE)/bin/rclone || $(call conda,$(RCLONE)) 'rclone>=1.66,<2'

get-chromium:
	command -v chromium || command -v chromium-browser || command -v google-chrome || $(call apt,chromium)

get-bubblewrap:
	command -v bwrap && test -x /usr/bin/python3 || $(call apt,bubblewrap python3)

get-tmux:
	command -v tmux || $(call apt,tmux)

get-ip:
	$(WITH_NODE) sh -c 'command -v ip' || $(call apt,iproute2)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) --editable '.[dev]'
	touch $@

$(POSTGRES)/bin/postgres:
	$(call conda,$(POSTGRES)) 'postgresql>=16,<19' 'pgvector>=0.8,<1'

$(SHELLS)/bin/zsh:
	$(call conda,$(SHELLS)) zsh fish

$(EDITORS)/.installed: tests/editors/package.json
	$(WITH_NODE) node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' \
		|| $(call conda,$(EDITORS)/node) 'nodejs>=20,<25'
	mkdir -p $(EDITORS) && cp $< $(EDITORS)
	$(WITH_NODE) npm install --prefix $(EDITORS) --cache .cache/npm --no-package-lock --ignore-scripts \
		--no-audit --no-fund --no-update-notifier --loglevel error
	touch $@

$(FRAMEWORKS)/.installed: tests/integrations/requirements.txt $(INSTALLED)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(FRAMEWORKS)
	$(BIN)/uv pip install --quiet --python $(FRAMEWORKS) --editable '.[adk,langgraph,postgres]' --requirement $<
	touch $@

.cache/python-oldest/bin/python:
	$(call conda,.cache/python-oldest) 'python=3.11'

.cache/python-newest/bin/python:
	$(call conda,.cache/python-newest) 'python>=3.15'
