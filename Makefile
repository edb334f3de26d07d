# Needs Rust, a C compiler and Python 3.10 or later; the Python tests and the benchmarks also need micromamba.
# The Python tests need Java 17 too, for Spark.
# Everything else is installed into .venv and ~/.cache/pilum.

# Outside the checkout, so that all clones share one build of the dependencies.
export CARGO_TARGET_DIR ?= $(HOME)/.cache/pilum/target
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PACKAGE := python-bindings/python
WHEELS := $(CARGO_TARGET_DIR)/wheels
LIBRARY := lib_pilum.$(if $(filter Darwin,$(shell uname)),dylib,so)
SEAWEEDFS := $(HOME)/.cache/pilum/seaweedfs-4.18
# The S3 server of the tests and benchmarks. Set it to use a SeaweedFS that you installed.
export PILUM_WEED ?= $(SEAWEEDFS)/bin/weed
# The virtual environment of the older Parquet readers that the tests use. Set it to install them elsewhere.
export PILUM_OLDER_READERS ?= $(HOME)/.cache/pilum/older-readers
# PyArrow 17 has no wheels for a Python after 3.12.
OLDER_PYTHON ?= $(PYTHON)

.PHONY: claim s3-server older-readers test lint test-rust test-python format wheel install demo bench bench-micro

# Every cargo command takes the whole workspace: a smaller choice has other features, and builds everything again.
test: lint test-rust test-python

lint: claim $(VENV)/python-bindings/requirements-dev.txt
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- --deny warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

test-rust: claim
	cargo test --workspace --locked

test-python: claim s3-server older-readers $(VENV)/python-bindings/requirements-dev.txt
	cargo build --workspace --lib --locked
	install $(CARGO_TARGET_DIR)/debug/$(LIBRARY) $(PACKAGE)/pilum/_pilum.so
	PYTHONPATH=$(CURDIR)/$(PACKAGE) $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

format: $(VENV)/python-bindings/requirements-dev.txt
	cargo fmt --all
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

wheel: claim $(VENV)/python-bindings/requirements-dev.txt
	rm -rf $(WHEELS)
	$(BIN)/maturin build --release --locked --interpreter $(BIN)/python --out $(WHEELS) $(FEATURES)

install: wheel
	$(BIN)/pip install --quiet --force-reinstall --no-deps $(WHEELS)/pilum-*.whl

# SOURCE and COLUMN reach the shell through the environment, so that no character in them is special.
export SOURCE COLUMN
# The demo has no SQL, so it leaves the DataFusion engine out.
demo: FEATURES = --no-default-features --config .cargo/demo.toml
demo: install $(VENV)/examples/requirements.txt
	$(BIN)/python examples/lookup.py $${COLUMN:+--column="$$COLUMN"} $(ARGS) $${SOURCE:+-- "$$SOURCE"}

# With no SUITES, it runs them all.
bench: install s3-server $(VENV)/benches/requirements.txt
	$(BIN)/python -m benches $(SUITES) $(ARGS)

bench-micro: claim
	cargo bench --workspace --locked --bench micro -- $(ARGS)

# Cargo goes by modification times, so it would take another clone's build of our own crates for this one's.
claim:
	@mkdir -p $(CARGO_TARGET_DIR)
	@if [ "$$(cat $(CARGO_TARGET_DIR)/checkout 2>/dev/null)" != "$(CURDIR)" ]; then \
		find rust python-bindings benches -name '*.rs' -exec touch {} +; \
		echo "$(CURDIR)" > $(CARGO_TARGET_DIR)/checkout; \
	fi

s3-server: $(PILUM_WEED)

$(SEAWEEDFS)/bin/weed:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or set PILUM_WEED to SeaweedFS's weed program."; exit 1; }
	rm -rf $(SEAWEEDFS)
	micromamba create --yes --quiet --prefix $(SEAWEEDFS) --override-channels --channel conda-forge seaweedfs=4.18

older-readers: $(PILUM_OLDER_READERS)/installed.txt

$(PILUM_OLDER_READERS)/installed.txt: python-bindings/requirements-older-readers.txt | $(PILUM_OLDER_READERS)/bin/pip
	$(@D)/bin/pip install --quiet --no-cache-dir --no-compile --requirement $<
	cp $< $@

$(PILUM_OLDER_READERS)/bin/pip:
	@$(OLDER_PYTHON) -c 'import sys; sys.exit(sys.version_info >= (3, 13) and "Set OLDER_PYTHON to Python 3.10, 3.11 or 3.12.")'
	$(OLDER_PYTHON) -m venv $(PILUM_OLDER_READERS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# A copy of a requirements file records that it is installed.
$(VENV)/%.txt: %.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --requirement $<
	mkdir -p $(@D) && cp $< $@
