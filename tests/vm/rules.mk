# `make test-vm`, or `make test-vm ONLY=tests/vm/guest_bpf.py`. See docs/kernel.md.
.PHONY: test-vm
test-vm: all
	@scripts/install-packages vm
	$(PYTHON) -m pytest -q -rs -o python_files='guest_*.py' $(or $(ONLY),tests/vm)
