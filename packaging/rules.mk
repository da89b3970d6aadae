# See docs/guides/install.md.
PREFIX ?= /usr/local
prefix = $(patsubst ~/%,$(HOME)/%,$(PREFIX))
.PHONY: manual install uninstall deb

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
