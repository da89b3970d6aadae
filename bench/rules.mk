.PHONY: bench-pgo
bench-pgo: all
	@scripts/install-packages pgo
	@$(PYTHON) bench/pgo.py
