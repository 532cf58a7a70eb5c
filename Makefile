# `make demo` and `make test` first install what a Debian or Ubuntu machine lacks, through sudo unless run as root.

PROFILE ?= release
TARGET := $(or $(CARGO_TARGET_DIR),target)
CUFO := $(TARGET)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))/cufo
VENV := target/venv
TOOLS := target/tools
STUBS := target/python-stubs
PYTHON_FOLDERS := $(wildcard examples bench cli/tests/system/ci)

.PHONY: build deb tools demo packages setup test-tools test-programs test chaos lint

build: packages
	cargo build --locked --profile $(PROFILE) --package cufo

# It installs nothing. With BINARY=FILE it packs that cufo, and builds none.
deb:
	$(if $(BINARY),,cargo build --locked --profile $(PROFILE) --package cufo)
	deploy/debian/build $(or $(BINARY),$(CUFO)) $(TARGET)/debian

demo: build
	$(CUFO) setup
	scripts/demo $(CUFO)

packages:
	scripts/install-packages

# What the tests need. They use two toolkits side by side, one with nvcc and nvdisasm and one without.
setup: packages
	$(MAKE) --jobs=2 test-tools test-programs
	$(TARGET)/debug/cufo setup --toolkit 13.0 --with nvcc,nvdisasm
	$(TARGET)/debug/cufo setup --toolkit 12.9

test-tools: tools $(VENV)/ready
	scripts/install-slurm
	scripts/install-packages --browser

test-programs:
	MAKEFLAGS= cargo test --locked --workspace --no-run

# Many tests wait for other processes, so more run at once than there are cores.
test: setup
	RUST_TEST_THREADS=$${RUST_TEST_THREADS:-$$(($$(nproc) + 2))} cargo test --locked --workspace --no-fail-fast

# The long form of the test that kills workers, replicas and PostgreSQL: jobs, kills and the seed.
CHAOS ?= 1000,60,1
chaos: setup
	CHAOS=$(CHAOS) cargo test --locked --workspace --test system -- chaos:: --nocapture

lint: packages tools $(VENV)/ready
	PATH="$(abspath $(TOOLS))/bin:$$PATH" actionlint $$(grep -rl '^jobs:' .github deploy/ci)
	$(TOOLS)/bin/shellcheck deploy/debian/build deploy/debian/postinst deploy/debian/prerm
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(VENV)/bin/ruff check $(PYTHON_FOLDERS)
	$(VENV)/bin/ruff format --check $(PYTHON_FOLDERS)
	mkdir -p $(STUBS)
	PATH="$(abspath $(VENV))/bin:$$PATH" python -m grpc_tools.protoc -I proto \
	    --mypy_out=quiet:$(STUBS) --mypy_grpc_out=quiet:$(STUBS) proto/cufo/v1/*.proto
	MYPYPATH=$(STUBS) $(VENV)/bin/mypy --strict --cache-dir target/mypy $(PYTHON_FOLDERS)

# What checks the files in deploy/. Debian has too few of them, so they come from conda-forge.
tools: $(TOOLS)/ready
$(TOOLS)/ready: scripts/tools.txt
	@command -v micromamba >/dev/null || { echo "The tests need micromamba: see https://mamba.readthedocs.io" >&2; exit 1; }
	rm -rf $(TOOLS)
	micromamba create --yes --quiet --prefix $(abspath $(TOOLS)) --override-channels --channel conda-forge --file $<
	touch $@

$(VENV)/ready: scripts/requirements.txt | packages
	python3 -m venv --clear $(VENV)
	$(VENV)/bin/pip install --quiet --requirement $<
	touch $@
