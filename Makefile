# Each target installs what it needs into .venv, and compiles once, in build/make.
PYTHON ?= python3
VENV := $(CURDIR)/.venv
BUILD := build/make
WERROR := $(if $(CI),ON,OFF)
export PATH := $(VENV)/bin:$(PATH)
PIP := @"$(VENV)/bin/python" -m pip install --quiet --disable-pip-version-check

.PHONY: demo test test-gpu test-sanitized test-packages test-lower-bounds lint format stubs docs \
  install clean
.NOTPARALLEL:

TESTS := OFF
test test-gpu lint: TESTS := ON

# The demo needs code only for this machine's instruction set and devices. It reuses a full build.
NATIVE := OFF
demo: NATIVE := $(shell grep -qs '^FEMTOBARN_NATIVE:BOOL=OFF' $(BUILD)/CMakeCache.txt && echo OFF || echo ON)

demo: install
	@"$(VENV)/bin/femtobarn" demo --plot build/demo.png --force

# Tests run in parallel processes, so an idle OpenMP thread must not spin.
test test-sanitized: export OMP_WAIT_POLICY := passive
CTEST := @"$(VENV)/bin/ctest" --parallel 2 --output-on-failure --no-tests=error

test: .venv/has-test .venv/has-googletest install
	$(CTEST) --test-dir $(BUILD)
	@"$(VENV)/bin/pytest" --numprocesses=logical --maxprocesses=4 --dist=loadfile

# For a machine with a card: the whole suite, then compute-sanitizer's checks.
test-gpu: .venv/has-gpu test
	tools/check-gpu $(BUILD)/tests/cpp

# The C++ tests under AddressSanitizer and UndefinedBehaviorSanitizer, on each instruction set.
# NATIVE=ON narrows it to this machine's best, and ENGINES="tracks;calo" to those engines.
ENGINES := stats;tracks;calo
test-sanitized: .venv/has-build .venv/has-googletest
	@"$(VENV)/bin/cmake" -G Ninja -B build/sanitized --log-level=warning -DFEMTOBARN_SANITIZE=ON \
	  -DFEMTOBARN_TESTS=ON -DFEMTOBARN_CUDA=OFF -DFEMTOBARN_NATIVE=$(NATIVE) \
	  -DFEMTOBARN_ENGINES="$(ENGINES)" -DGTest_ROOT="$(VENV)/system/usr"
	@"$(VENV)/bin/cmake" --build build/sanitized -- --quiet
	$(CTEST) --test-dir build/sanitized

# ROUTES="wheel" narrows it.
ROUTES := wheel sdist git
test-packages: .venv/has-build .venv/has-test
	tools/check-packages $(ROUTES)

# The tests of the code that calls other packages, with their oldest versions that pyproject.toml
# allows. PYTEST_ARGS="tests/python/app" replaces the selection.
PYTEST_ARGS :=
test-lower-bounds: install
	"$(VENV)/bin/python" tools/check_lower_bounds.py build/lower-bounds $(PYTEST_ARGS)

# FILES="src/tracks python/femtobarn/cli/tracks.py" narrows these two.
lint: .venv/has-lint .venv/has-googletest install
	@"$(VENV)/bin/python" tools/lint.py --build $(BUILD) $(FILES)
	@"$(VENV)/bin/python" tools/generate_stubs.py --check

format: .venv/has-lint
	@"$(VENV)/bin/python" tools/lint.py --fix --no-tidy $(FILES)

# The type stubs of the compiled module, after a change to python/bindings.
stubs: .venv/has-lint install
	@"$(VENV)/bin/python" tools/generate_stubs.py

# The manual with the Python and C++ references, in build/docs.
docs: TESTS := $(shell grep -qs '^FEMTOBARN_TESTS:BOOL=ON' $(BUILD)/CMakeCache.txt && echo ON || echo OFF)
docs: .venv/has-docs .venv/has-doxygen install
	@"$(VENV)/bin/sphinx-build" --quiet --fail-on-warning --doctree-dir build/doctrees docs build/docs
	@PATH="$$PATH:$(VENV)/system/usr/bin" \
	  LD_LIBRARY_PATH="$(VENV)/system/usr/lib/$$(uname -m)-linux-gnu" doxygen docs/Doxyfile
	@echo "The manual is in build/docs/index.html."

install: .venv/has-build
	@echo "Building femtobarn; the first time takes a few minutes."
	$(PIP) --no-build-isolation --editable . -Cbuild-dir=$(BUILD) \
	  -Ccmake.define.FEMTOBARN_TESTS=$(TESTS) -Ccmake.define.FEMTOBARN_WERROR=$(WERROR) \
	  -Ccmake.define.FEMTOBARN_NATIVE=$(NATIVE) -Ccmake.define.GTest_ROOT="$(VENV)/system/usr"

clean:
	rm -rf build .venv

.venv/has-pip:
	@echo "Making a Python environment in .venv."
	@$(PYTHON) -m venv .venv
	$(PIP) "pip>=25.1"
	@touch $@

.venv/has-googletest: .venv/has-pip
	@$(CXX) -std=c++20 -x c++ -E -include gtest/gtest.h -include benchmark/benchmark.h /dev/null \
	  >/dev/null 2>&1 || tools/get-system-packages .venv/system libgtest-dev libgmock-dev libbenchmark-dev
	@touch $@

.venv/has-doxygen: .venv/has-pip
	@command -v doxygen >/dev/null || tools/get-system-packages .venv/system doxygen
	@touch $@

# A dependency group of pyproject.toml.
.venv/has-build .venv/has-test .venv/has-gpu .venv/has-lint .venv/has-docs: pyproject.toml .venv/has-pip
	$(PIP) --group $(@:.venv/has-%=%)
	@touch $@
