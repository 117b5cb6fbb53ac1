# A thin front for CMake.
#
#   make          builds build/tenlo and the libraries
#   make run      compiles a small model, runs it and times it
#   make install  installs the command, the libraries and the headers under PREFIX
#   make test     runs every test under the sanitizers; PYTEST="-k cache" picks some
#   make lint     checks format, likely faults, Python's types and the layers
#   make bench    compares speed with ONNX Runtime and OpenVINO; MODELS=minilm picks some
#   make symbols  adds new public functions to the list that guards compatibility
#
# OPTIONS goes to CMake, as in OPTIONS=-DTENLO_ISL=ON.

JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
PYTHON ?= python3
PREFIX ?= /usr/local
MAKEFLAGS += --no-print-directory

VENV = build/venv
BENCH_VENV = build/bench-venv
CHECKED = build/sanitized
EXAMPLE = examples/classifier.onnx
C_FILES = $(shell find bench cli examples include runtime src tests -name silero -prune -o \
  \( -name '*.[ch]' -o -name '*.cpp' \) -print)

.PHONY: all run install test lint bench symbols clean

all:
	@cmake -S . -B build --log-level=WARNING $(OPTIONS)
	@cmake --build build --parallel $(JOBS)

run: export TENLO_CACHE = build/cache
run: all
	build/tenlo shapes $(EXAMPLE)
	build/tenlo run $(EXAMPLE) --input 'tokens=[[3, 1, 4, 1, 5], [9, 2, 6, 5, 3]]'
	build/tenlo bench $(EXAMPLE) --seconds 0.5

install: all
	@cmake --install build --prefix $(PREFIX)

$(VENV)/ready: requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --no-compile -r $<
	touch $@

# The docs and the installed files are tested with the plain build, as users have it.
test: $(VENV)/ready
	@$(MAKE) all OPTIONS=
	@cmake -S . -B $(CHECKED) --log-level=WARNING -DTENLO_SANITIZE=ON -DTENLO_TESTS=ON $(OPTIONS)
	@cmake --build $(CHECKED) --parallel $(JOBS)
	cd $(CHECKED) && ctest --output-on-failure --parallel $(JOBS)
	TENLO=$(CHECKED)/tenlo TENLO_CC="'$(CURDIR)/tests/sanitized-cc'" \
	  $(VENV)/bin/pytest --numprocesses $(JOBS) --dist worksteal $(PYTEST)

# Some tests include the header of a compiled model. The voice detector's would need a download.
TIDY_FILES = $(filter-out examples/vad/%,$(filter %.c,$(C_FILES)))
TIDY = clang-tidy --quiet --extra-arg=-fno-caret-diagnostics --extra-arg=-I$(CURDIR) \
  --extra-arg=-I$(CURDIR)/build/lint/model

lint: all $(VENV)/ready
	@echo clang-format; clang-format --dry-run --Werror $(C_FILES)
	@cmake -S . -B build/lint --log-level=WARNING -DTENLO_TESTS=ON $(OPTIONS)
	@for name in model classify negate; do \
	  build/tenlo compile $(EXAMPLE) -o build/lint/model --name $$name --assume 'batch <= 8'; done
	@echo clang-tidy; echo $(TIDY_FILES) | xargs -n 8 -P $(JOBS) $(TIDY) -p build/lint
	@$(TIDY) $(filter %.cpp,$(C_FILES)) -- -std=c++17
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/python tools/layers.py

# PyTorch, which exports two of the models, takes some gigabytes. OpenVINO brings a reporting tool.
$(BENCH_VENV)/ready: bench/requirements.txt
	$(PYTHON) -m venv $(BENCH_VENV)
	$(BENCH_VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	$(BENCH_VENV)/bin/pip uninstall --quiet --yes openvino-telemetry
	touch $@

bench: all $(BENCH_VENV)/ready
	$(BENCH_VENV)/bin/python bench/models.py $(MODELS)

symbols: all
	nm -D --defined-only --format=just-symbols build/libtenlo.so | LC_ALL=C sort > tests/symbols.txt

clean:
	rm -rf build
