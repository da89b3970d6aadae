# See docs/guides/install.md.
PREFIX ?= /usr/local
prefix = $(patsubst ~/%,$(HOME)/%,$(PREFIX))
.PHONY: manual install uninstall deb dist test-dist

manual: all
	@cmake --build build --target manual >/dev/null

install: manual
	@DESTDIR="$(DESTDIR)" cmake --install build --prefix "$(prefix)"

uninstall:
	cd "$(DESTDIR)$(prefix)" && rm -rf bin/sonde lib/sonde include/sonde share/doc/sonde \
		share/man/man1/sonde.1 share/man/man1/sonde-*.1 \
		share/bash-completion/completions/sonde share/zsh/site-functions/_sonde

deb: everything manual
	@scripts/install-packages deb
	@packaging/make-deb build "$(or $(DEB_FOLDER),build)"

# Debian 11 has glibc 2.31, the oldest that `sonde verbs` of the tarball serves.
OLD_SYSTEM = $(CURDIR)/build/dist/sysroot
dist: everything manual
	@scripts/make-sysroot --suite bullseye --alone "$$(dpkg --print-architecture)" "$(OLD_SYSTEM)" \
		libc6 libc6-dev libgcc-s1 libdeflate0 libdeflate-dev
	@rm -f "$(OLD_SYSTEM)"/usr/lib/*/libdeflate.so
	@$(call build,build/dist,-DSONDE_DIST_SYSROOT="$(OLD_SYSTEM)",dist_parts)
	@packaging/dist/pack build build/dist "$(or $(DIST_FOLDER),build)"

# Needs root. The systems are kept, as those of `make test-fresh` are.
test-dist:
	@scripts/install-packages fresh
	@rm -rf build/dist/trial && mkdir -p build/dist/trial
	@$(MAKE) dist DIST_FOLDER=build/dist/trial
	@tests/dist/prepare build/dist/trial
	set -e; for suite in bullseye sid; do \
		tests/fresh/system $$suite $(FRESH)-dist-$$suite rm -rf /tmp/trial; \
		cp -R build/dist/trial $(FRESH)-dist-$$suite/tmp/trial; \
		tests/fresh/system $$suite $(FRESH)-dist-$$suite /tmp/trial/use; \
	done
