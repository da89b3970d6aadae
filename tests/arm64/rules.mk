# A cross build in build/arm64, and its tests under qemu-user. See docs/guides/install.md.
SYSROOT = $(CURDIR)/build/arm64/sysroot
.PHONY: arm64 test-arm64

arm64:
	@scripts/install-packages build arm64
	@scripts/make-sysroot arm64 "$(SYSROOT)" libcmocka-dev \
		$$(scripts/list-packages build | grep '^lib')
	@$(call build,build/arm64,-DCMAKE_TOOLCHAIN_FILE=tests/arm64/toolchain.cmake,sonde manual test_programs)

test-arm64: everything arm64
	SONDE_BUILD=build/arm64 SONDE_EMULATOR="qemu-aarch64 -L '$(SYSROOT)'" \
		$(PYTEST) tests/project/test_units.py tests/arm64/same_answers.py
