# A thin front for CMake and the scripts. `make` leaves the program at build/sonde, and installs
# nothing. docs/guides/install.md has the targets and the variables.
JOBS ?= $(shell nproc)
PYTHON ?= /usr/bin/python3
PYTEST = $(PYTHON) -m pytest -q -rs -n $(JOBS)
MAKEFLAGS += --no-print-directory

.PHONY: all deps everything demo test test-plain test-programs bench lint format clean
.NOTPARALLEL:

# CMake remembers these for a build folder, so that `make install` needs none of them again.
WITHOUT ?= $(shell sed -n 's/^SONDE_WITHOUT:STRING=//p' build/CMakeCache.txt 2>/dev/null)
given_flags = $(if $(CPPFLAGS)$(CFLAGS),-DCMAKE_C_FLAGS='$(CPPFLAGS) $(CFLAGS)') \
	$(if $(LDFLAGS),-DCMAKE_EXE_LINKER_FLAGS='$(LDFLAGS)' -DCMAKE_MODULE_LINKER_FLAGS='$(LDFLAGS)')

# $(call build,FOLDER,CMAKE OPTIONS,TARGETS)
build = cmake -S . -B $(1) $(given_flags) -DSONDE_WERROR=$(if $(WERROR),ON,OFF) -DSONDE_WITHOUT= \
	$(2) --log-level=WARNING -DCMAKE_RULE_MESSAGES=OFF >/dev/null && \
	cmake --build $(1) -j $(JOBS) --target $(3)

all:
	@scripts/check-build $(WITHOUT)
	@$(call build,build,-DSONDE_WITHOUT='$(WITHOUT)',sonde)

deps:
	@scripts/install-packages build

# For the targets that use every part.
everything: deps
	@$(MAKE) all WITHOUT=

demo: everything
	@scripts/install-packages demo
	@demo/run

test: test-plain
	@$(call build,build/sanitized,-DSONDE_SANITIZE=ON,sonde test_programs)
	SONDE_BUILD=build/sanitized $(PYTEST) tests

test-plain: test-programs
	SONDE_BUILD=build $(PYTEST) tests $(addprefix --ignore=tests/,$(LEAVE_OUT))

test-programs: everything
	@scripts/install-packages test
	@$(call build,build,,manual test_programs)

bench: everything
	@scripts/install-packages bench
	@$(PYTHON) bench/run.py

lint: everything
	@scripts/install-packages test lint
	@scripts/lint

format:
	@git ls-files -z --cached --others --exclude-standard '*.c' '*.h' '*.cpp' | xargs -0 clang-format -i

clean:
	rm -rf build

# Targets that belong to one folder.
-include $(wildcard */rules.mk tests/*/rules.mk)
