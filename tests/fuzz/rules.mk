# `make fuzz`, or `make fuzz ONLY=cfi FUZZ_SECONDS=60`. See docs/internals/testing.md.
FUZZ_SECONDS ?= 600
FUZZ_OPTIONS = -DCMAKE_C_COMPILER=clang -DSONDE_SANITIZE=ON -DSONDE_FUZZ=ON \
	-DCMAKE_C_FLAGS=-fsanitize=fuzzer-no-link

.PHONY: fuzz
fuzz:
	@scripts/install-packages build test
	@$(call build,build/fuzz,$(FUZZ_OPTIONS),$(or $(addprefix fuzz_,$(ONLY)),fuzz_targets))
	PYTHONPATH=tests/common $(PYTHON) tests/fuzz/fuzzing.py build/fuzz $(FUZZ_SECONDS) $(ONLY)
