PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo lab test lint lint-browser benchmark test-peers test-release gpu

demo: $(INSTALLED)
	$(BIN)/workbench tune data_samples/train --out tuned

lab: $(INSTALLED)
	$(BIN)/workbench lab

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-browser: .venv/biome
	.venv/biome/bin/biome ci --error-on-warnings

IMAGES ?= data_samples/train

benchmark: .venv-peers/.installed
	.venv-peers/bin/python -m benchmarks.throughput "$(IMAGES)" $(OPTIONS)

test-peers: .venv-peers/.installed
	.venv-peers/bin/python -m pytest tests/front_ends/test_beton.py

test-release: $(INSTALLED)
	$(BIN)/pytest tests/release.py

gpu: $(INSTALLED)
	$(BIN)/python -m benchmarks.gpu "$(IMAGES)"

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[dev]'
	touch $@

.venv/biome:
	micromamba create -y -q -p "$(CURDIR)/$@" -c conda-forge 'biome=2.4'

# FFCV compiles at install and SPDL needs FFmpeg: see docs/benchmarks.md.
# The peers borrow torch from the main environment.
.venv-peers/.installed: $(INSTALLED)
	$(PYTHON) -m venv .venv-peers
	$(BIN)/python -c 'import site; print(site.getsitepackages()[0])' > \
		"$$(.venv-peers/bin/python -c 'import site; print(site.getsitepackages()[0])')/main.pth"
	.venv-peers/bin/pip install opencv-python-headless terminaltables pytorch_pfn_extras fastargs \
		assertpy nvidia-dali-cuda130 spdl turboloader
	.venv-peers/bin/pip install --no-deps ffcv==1.0.2
	touch $@
