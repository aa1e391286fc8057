PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist worksteal
IMAGES ?= data_samples/train

# Each target installs only what it needs.
PACKAGE := .venv/.with-package
TEST_TOOLS := .venv/.with-test
EVERYTHING := .venv/.with-dev

.PHONY: demo lab test test-slow lint lint-browser benchmark test-peers test-release gpu

demo: $(PACKAGE)
	$(BIN)/workbench tune data_samples/train --time-budget-s 70 --out tuned

lab: $(PACKAGE)
	$(BIN)/workbench lab

test: $(TEST_TOOLS)
	$(PYTEST) -m "not slow"

test-slow: $(EVERYTHING)
	$(PYTEST) -m slow

lint: $(EVERYTHING)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-browser: .venv/biome
	.venv/biome/bin/biome ci --error-on-warnings

benchmark: .venv-peers/.installed
	.venv-peers/bin/python -m benchmarks.throughput "$(IMAGES)" $(OPTIONS)

test-peers: .venv-peers/.installed
	.venv-peers/bin/python -m pytest tests/front_ends/test_beton.py

test-release: $(TEST_TOOLS)
	$(BIN)/pytest tests/release.py

# The page says so if DALI could not be installed.
gpu: $(PACKAGE)
	$(BIN)/pip install --editable '.[gpu]' pytest pytest-timeout hypothesis
	-$(BIN)/pip install "nvidia-dali-cuda$$($(BIN)/python -c 'import torch; print(torch.version.cuda[:2])')0"
	$(BIN)/python -m benchmarks.gpu "$(IMAGES)"

$(PACKAGE): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable .
	touch $@

$(TEST_TOOLS) $(EVERYTHING): .venv/.with-%: $(PACKAGE)
	$(BIN)/pip install --editable '.[$*]'
	touch $@

.venv/biome:
	micromamba create -y -q -p "$(CURDIR)/$@" -c conda-forge 'biome=2.4'

# FFCV compiles at install and SPDL needs FFmpeg: see docs/benchmarks.md.
# The peers borrow torch from the main environment.
.venv-peers/.installed: $(TEST_TOOLS)
	$(PYTHON) -m venv .venv-peers
	$(BIN)/python -c 'import site; print(site.getsitepackages()[0])' > \
		"$$(.venv-peers/bin/python -c 'import site; print(site.getsitepackages()[0])')/main.pth"
	.venv-peers/bin/pip install opencv-python-headless terminaltables pytorch_pfn_extras fastargs \
		assertpy nvidia-dali-cuda130 spdl turboloader
	.venv-peers/bin/pip install --no-deps ffcv==1.0.2
	touch $@
