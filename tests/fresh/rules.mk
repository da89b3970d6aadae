# Proves that `make demo`, `make test` and the package install all that they need. Needs root.
FRESH ?= /var/tmp/sonde-fresh
.PHONY: test-fresh test-fresh-deb
test-fresh:
	@scripts/install-packages fresh
	tests/fresh/system $(FRESH) make demo test

test-fresh-deb: everything manual
	@scripts/install-packages deb fresh
	tests/fresh/system $(FRESH)-deb rm -rf /tmp/package
	mkdir $(FRESH)-deb/tmp/package
	packaging/make-deb build $(FRESH)-deb/tmp/package
	tests/fresh/system $(FRESH)-deb tests/fresh/use-package
