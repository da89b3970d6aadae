# Runs the commands that the README and docs/ show, and the demo.
.PHONY: test-docs
test-docs: everything manual
	@scripts/install-packages test
	$(PYTEST) tests/docs/run_commands.py tests/docs/run_demo.py
