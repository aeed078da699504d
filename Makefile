PYTHON ?= python3
# Set EXTRAS=tubes to add the action detector, whose PyTorch is a download of several GB.
EXTRAS ?=
BIN := .venv/bin
# In their own order, the files that end the run are quick ones, so no worker waits for the other.
PYTEST := $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder
# Packages are installed without bytecode, and so must be allowed to cache what they import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test-flink test-flink-kill flink-worker
.PHONY: seaweedfs test-faults test-long test-install test-lowest demo test lint install

demo: install
	$(BIN)/motionbeam demo

test: .venv/installed-dev install
	$(PYTEST) -m "not long"

test-long: .venv/installed-dev install
	$(PYTEST) -m long

# Installs a wheel, and then the committed source by URL, outside the checkout, and runs the demo.
test-install: .venv/installed-dev
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(BIN)/python -m build --quiet --no-isolation --outdir "$$scratch"; \
	$(PYTHON) -m venv "$$scratch/venv"; cd "$$scratch"; \
	for package in "$$scratch"/*.whl "git+file://$(CURDIR)"; do \
		venv/bin/pip install --quiet --no-compile "$$package"; \
		venv/bin/motionbeam demo; \
		venv/bin/pip uninstall --quiet --yes motionbeam; rm -r demo-run; \
	done

# Runs a part of the tests with the lowest versions that pyproject.toml allows. PyTorch's extras are
# too large for CI; EXTRAS adds them. Numba's cache is kept apart, as another version would spoil it.
LOWEST := .cache/lowest
LOWEST_TESTS ?= tests/results/test_queries.py tests/results/test_draw.py tests/classify \
	tests/encoding/test_estimators.py tests/store tests/schemas tests/cli/test_configuration.py \
	tests/cli/test_commands.py::test_help_loads_no_heavy_library tests/video/test_tiff.py

test-lowest: .venv/installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)/venv
	$(BIN)/uv pip install --quiet --python $(LOWEST)/venv --resolution lowest-direct \
		--only-binary :all: --requirements pyproject.toml $(EXTRAS:%=--extra %) \
		'pytest>=8' 'pytest-xdist>=3.5'
	PYTHONPATH="$(CURDIR)" NUMBA_CACHE_DIR="$(CURDIR)/$(LOWEST)/numba" \
		$(LOWEST)/venv/bin/pytest -n 2 --dist loadfile $(LOWEST_TESTS)

# Kills every kind of job at random moments. Set FAULT_SEED to repeat a run's moments.
test-faults: .venv/installed-dev install
	$(BIN)/pytest tests/faults/long_kills.py

# The S3 server that the tests of object storage start. They also need EXTRAS=s3.
seaweedfs: .venv/seaweedfs/bin/weed

.venv/seaweedfs/bin/weed: | .venv/installed
	micromamba create --quiet --yes --prefix .venv/seaweedfs --channel conda-forge seaweedfs

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed $(EXTRAS:%=.venv/installed-%)

.venv/installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/pip install --quiet --no-compile --editable '.[$*]'
	touch $@

# Flink's tests need a JDK (17 is tested) and Maven. What they download stays in $(FLINK).
FLINK := .cache/flink
FLINK_PARTS := $(FLINK)/beam $(FLINK)/dist $(FLINK)/classes flink-worker

test-flink: $(FLINK_PARTS) seaweedfs .venv/installed-s3
	$(BIN)/pytest tests/runners/on_flink.py

test-flink-kill: $(FLINK_PARTS)
	$(BIN)/pytest tests/runners/on_failing_flink.py

$(FLINK)/beam: tests/runners/pom.xml
	rm -rf $@ $@.partial
	mvn --batch-mode --quiet --file $< dependency:copy-dependencies \
		-DincludeScope=runtime -DoutputDirectory="$(CURDIR)/$@.partial"
	mv $@.partial $@

$(FLINK)/dist: | .venv/installed
	$(BIN)/pip install --quiet --no-deps --target $@ apache-flink-libraries==1.19.3

$(FLINK)/classes: $(wildcard tests/runners/*.java) $(FLINK)/beam
	javac -proc:none -cp '$(FLINK)/beam/*' -d $@ $(filter %.java,$^)
	touch $@

# The workers' Python has the built wheel, and borrows only other packages from .venv: a path in
# a .pth file does not bring along that folder's own .pth files, which lead to the checkout.
flink-worker: .venv/installed-dev .venv/installed-tubes
	rm -rf $(FLINK)/worker $(FLINK)/wheel
	$(BIN)/python -m build --quiet --no-isolation --outdir $(FLINK)/wheel
	$(BIN)/python -m venv --without-pip $(FLINK)/worker
	$(BIN)/pip --python $(FLINK)/worker/bin/python install --quiet --no-deps $(FLINK)/wheel/*.whl
	echo "$(CURDIR)"/.venv/lib/python*/site-packages \
		> "$$(echo $(FLINK)/worker/lib/python*/site-packages)/borrowed.pth"
