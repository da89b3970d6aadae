# Readers of exported files that Debian lacks. Without them, their tests are skipped.
.PHONY: readers
test-plain: readers

readers:
	@[ -d build/readers/node_modules/speedscope ] || \
	npm install --prefix build/readers --silent --ignore-scripts --no-audit --no-fund \
		--fetch-retries=0 speedscope@1.25.0 || echo "speedscope could not be installed" >&2
