# Builds a clone of HEAD with clang, installs it, removes the clone and runs what is left.
.PHONY: test-clone
test-clone: everything
	@scripts/install-packages test
	$(PYTHON) -m pytest -q -rs tests/install/from_clone.py
