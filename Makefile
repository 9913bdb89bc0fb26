# Each target installs the Debian or Ubuntu packages that it lacks. CMakePresets.json has the builds.
PREFIX ?= $(HOME)/.local
# Each compiler can take a gigabyte.
JOBS ?= $(shell n=$$(nproc); echo $$((n < 8 ? n : 8)))
VENV := build/venv

.PHONY: build demo packages configure test asan tsan fuzz benchmark lint includes format install clean

build:
	tools/install-packages build mpi
	cmake --preset release
	cmake --build --preset release -j $(JOBS)

demo: build
	tools/install-packages python
	tools/demo build/release

install: build
	cmake --install build/release --prefix "$(PREFIX)"

packages:
	tools/install-packages build mpi python venv
	JOBS=$(JOBS) tools/make-packages

configure: $(VENV)/requirements.txt
	tools/install-packages build mpi test
	cmake --preset test $(CMAKE_OPTIONS)

test: configure
	tools/install-pytorch build/pytorch
	tools/install-mpi build/mpi
	cmake --build --preset test -j $(JOBS)
	ctest --preset test

# The GPU's benchmarks need a PYTHON with PyTorch. INSPECTOR may name NCCL Inspector's library, and NCCL_TESTS the
# build directory of nccl-tests. docs/performance.md has the methods.
PYTHON ?= python3
benchmark:
	tools/install-packages build mpi test python
	cmake --preset test $(CMAKE_OPTIONS)
	cmake --build --preset test -j $(JOBS)
	$(PYTHON) -B benchmarks/recording.py build/test
	$(PYTHON) -B benchmarks/profiler.py build/test
	$(PYTHON) -B benchmarks/runtimes.py build/test
	$(PYTHON) -B benchmarks/attach.py build/test
	$(PYTHON) -B benchmarks/scale.py build/test
	$(PYTHON) -B benchmarks/imports.py build/test/bin/ringside
	$(PYTHON) -B benchmarks/topo.py build/test/bin/ringside
	$(PYTHON) -B benchmarks/nccl_cost.py build/test $(if $(INSPECTOR),--inspector $(INSPECTOR))
	$(PYTHON) -B benchmarks/alternate.py build/test
	$(PYTHON) -B benchmarks/gloo_cost.py build/test
	$(PYTHON) -B benchmarks/gpu_activity.py build/test
	$(PYTHON) -B benchmarks/gpu_counters.py build/test
	$(if $(NCCL_TESTS),$(PYTHON) -B benchmarks/bandwidth.py $(NCCL_TESTS),@echo "Bandwidth: skipped, since NCCL_TESTS is not set")

asan tsan fuzz:
	tools/install-packages build test
	cmake --preset $(if $(filter tsan,$@),tsan,asan) $(CMAKE_OPTIONS)
	cmake --build --preset $@ -j $(JOBS)
	ctest --preset $@ -j $(JOBS)

lint: configure
	tools/install-packages lint
	git ls-files '*.c' '*.cc' '*.h' | xargs clang-format --dry-run --Werror
	! git grep -n "<fmt/core[.]h>"  # From fmt 12 it lacks fmt::format.
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	$(VENV)/bin/python tools/check_layers.py
	cmake --preset lint $(CMAKE_OPTIONS) > /dev/null
	nice -n 19 run-clang-tidy-22 -quiet -j $(JOBS) -p build/lint > build/clang-tidy.log 2>&1 || { cat build/clang-tidy.log; exit 1; }

includes: configure
	$(VENV)/bin/python tools/compile_alone.py -j $(JOBS) build/test

format: $(VENV)/requirements.txt
	tools/install-packages lint
	git ls-files '*.c' '*.cc' '*.h' | xargs clang-format -i
	$(VENV)/bin/ruff format

$(VENV)/requirements.txt: tests/requirements.txt
	tools/install-packages python venv
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	cp $< $@

clean:
	rm -rf build dist
