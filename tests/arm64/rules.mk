# A cross build in build/arm64, and its tests under qemu-user. See docs/guides/install.md.
SYSROOT = $(CURDIR)/build/arm64/sysroot
.PHONY: arm64-sysroot arm64 test-arm64 test-vm-arm64 test-vm-arm64-long
cross_build = $(call build,build/arm64,-DCMAKE_TOOLCHAIN_FILE=tests/arm64/toolchain.cmake,$(1))

arm64-sysroot:
	@scripts/install-packages build arm64
	@scripts/make-sysroot arm64 "$(SYSROOT)" libcmocka-dev \
		$$(scripts/list-packages build | grep '^lib')

arm64: arm64-sysroot
	@$(call cross_build,sonde manual test_programs)

test-arm64: everything arm64
	SONDE_BUILD=build/arm64 SONDE_EMULATOR="qemu-aarch64 -L '$(SYSROOT)'" \
		$(PYTEST) tests/project/test_units.py tests/arm64/same_answers.py

# The cross build on a real kernel. ONLY=tests/arm64/guest_pmu.py runs one file.
test-vm-arm64: GUEST_FILES = guest_*.py
test-vm-arm64-long: GUEST_FILES = long_*.py
test-vm-arm64 test-vm-arm64-long: everything arm64-sysroot
	@scripts/install-packages vm-arm64
	@$(call cross_build,sonde)
	$(PYTHON) -m pytest -q -rs -o python_files='$(GUEST_FILES)' $(or $(ONLY),tests/arm64)
