# The tests of threaded code, under ThreadSanitizer. See docs/internals/testing.md.
THREADED_TESTS = $(shell grep '^tests/' tests/threads/chosen.txt)
RACES = $(CURDIR)/build/threads/races

# Reports go to files, since some of these tests kill what they start or ignore its status.
.PHONY: test-threads
test-threads:
	@scripts/install-packages build test
	@$(call build,build/threads,-DSONDE_SANITIZE_THREADS=ON,sonde)
	@rm -rf "$(RACES)" && mkdir -m 1777 "$(RACES)"
	SONDE_BUILD=build/threads TSAN_OPTIONS="die_after_fork=0 log_path='$(RACES)/of'" \
		$(PYTEST) $(or $(ONLY),$(THREADED_TESTS)); status=$$?; \
	! grep -rh '' "$(RACES)" && exit $$status
