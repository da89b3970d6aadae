.PHONY: bench-pgo
bench-pgo: everything
	@scripts/install-packages pgo
	@$(PYTHON) bench/pgo.py

.PHONY: bench-scale
bench-scale: everything
	@scripts/install-packages bench
	@$(PYTHON) bench/run.py --scale
