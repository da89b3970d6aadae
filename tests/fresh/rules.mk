# Proves that `make demo`, `make test` and the package install all that they need. Needs root.
FRESH ?= /var/tmp/sonde-fresh
SUITE ?= trixie
TARGETS ?= demo test
.PHONY: test-fresh test-fresh-deb test-vm-oldest test-all
test-fresh:
	@scripts/install-packages fresh
	tests/fresh/system $(SUITE) $(FRESH)-$(SUITE) \
		env WERROR=$(WERROR) SONDE_STRICT_SKIPS=$(SONDE_STRICT_SKIPS) make $(TARGETS)

# A package serves the release that it was built on.
test-fresh-deb: in_system = tests/fresh/system $(shell . /etc/os-release && echo $$VERSION_CODENAME)
test-fresh-deb: everything manual
	@scripts/install-packages deb fresh
	$(in_system) $(FRESH)-deb rm -rf /tmp/package
	mkdir $(FRESH)-deb/tmp/package
	packaging/make-deb build $(FRESH)-deb/tmp/package
	$(in_system) $(FRESH)-deb tests/fresh/use-package

# Each suite's guest has that suite's kernel: Linux 6.1, 6.12 and the newest.
test-in-%:
	@$(MAKE) test-fresh SUITE=$* TARGETS="-k demo test test-vm"

test-vm-oldest:
	@SONDE_VM_SUITE=bullseye $(MAKE) test-vm

MATRIX = test-in-bookworm test-in-trixie test-in-sid test-vm-oldest test-arm64 test-vm-arm64 \
	test-vm-arm64-long test-dist
# It takes hours, so one failure does not keep the other parts from running.
test-all:
	@status=0; for part in $(MATRIX); do \
		$(MAKE) $$part || { status=1; failed="$$failed $$part"; }; \
	done; echo "Failed parts:$${failed:- none}"; exit $$status
