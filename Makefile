PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-lowest lint bench

demo: $(VENV)/.installed
	@echo "Running the demo, which writes into demo/." >&2
	$(BIN)/dtdask demo

# Two workers fill two cores, so BLAS's own threads would only get in their way.
test: $(VENV)/.test-installed
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

# The readers and the formats, on the oldest versions that pyproject.toml allows.
test-lowest:
	UV_PYTHON_DOWNLOADS=never uv venv --quiet --clear --python $(PYTHON) $(VENV)-lowest
	uv pip install --quiet --python $(VENV)-lowest --resolution lowest-direct --editable .
	uv pip install --quiet --python $(VENV)-lowest pytest pytest-timeout pytest-xdist scikit-image
	$(VENV)-lowest/bin/pytest -n 2 --dist loadfile tests/video tests/storage

lint: $(VENV)/.test-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.test-installed
	$(BIN)/python -m benchmarks $(ONLY)

$(VENV)/.installed: pyproject.toml
	@echo "Making a virtual environment in $(VENV)." >&2
	$(PYTHON) -m venv $(VENV)
	@echo "Downloading and installing dtdask's libraries. This takes a minute or two, the first time only." >&2
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test-installed: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable ".[test]"
	touch $@
