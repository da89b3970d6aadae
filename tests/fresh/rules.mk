# Proves that `make demo`, `make test` and the package install all that they need. Needs root.
FRESH ?= /var/tmp/sonde-fresh
.PHONY: test-fresh test-fresh-deb
test-fresh:
	@scripts/install-packages fresh
	tests/fresh/system bookworm $(FRESH) make demo test

test-fresh-deb: everything manual
	@scripts/install-packages deb fresh
	tests/fresh/system bookworm $(FRESH)-deb rm -rf /tmp/package
	mkdir $(FRESH)-deb/tmp/package
	packaging/make-deb build $(FRESH)-deb/tmp/package
	tests/fresh/system bookworm $(FRESH)-deb tests/fresh/use-package
