PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Compiling every installed module takes minutes. Python compiles the few that are imported, and must keep the result.
PIP := $(BIN)/python -m pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE
OLDEST := $(abspath $(VENV))/oldest
DEMO := runs/demo
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

.PHONY: demo check check-all check-slow check-oldest check-numba docs gpu

demo: $(VENV)/.installed
	rm -rf $(DEMO)
	$(BIN)/neurocrf train --train examples/data/train.conll --output $(DEMO) --head full-rank
	$(BIN)/neurocrf evaluate $(DEMO) examples/data/test.conll
	echo "Mira Oduya met Ruth Ekwueme of Kestrel Bank in Port Arden." | $(BIN)/neurocrf tag $(DEMO)

check: $(VENV)/.dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(PYTEST) -m 'not slow'

check-all: check docs check-slow check-oldest

check-slow: $(VENV)/.dev-installed
	$(PYTEST) -m 'slow and not numba'

# Run this after a change to kernels/support. It compiles the kernels anew for each changed numba, which takes minutes.
check-numba: $(VENV)/.dev-installed
	$(PYTEST) -m numba

# Every dependency at its declared floor goes in a folder of its own, ahead of the environment's. torch is left out,
# because its older releases come only as CUDA builds of several GB. The older huggingface_hub lacks the pytest plugin
# that the newer one announces.
check-oldest: $(VENV)/.dev-installed
	test -d $(OLDEST) || echo torch | $(BIN)/uv pip install --quiet --python $(BIN)/python --target $(OLDEST) \
		--resolution lowest-direct --excludes /dev/stdin -r pyproject.toml --extra export --extra experiments
	PYTHONPATH=$(OLDEST) $(BIN)/python -c "import transformers; assert transformers.__version__ == '5.17.0'"
	PYTHONPATH=$(OLDEST) NUMBA_CACHE_DIR=$(OLDEST)/kernels $(PYTEST) --disable-plugin-autoload -p xdist.plugin \
		-m 'not slow' tests/models tests/text tests/cli/test_raw_text.py tests/corpus/test_arrow.py \
		tests/inference/test_pipeline.py tests/inference/test_export.py \
		tests/training/test_trainer.py tests/training/test_run.py

docs: $(VENV)/.dev-installed
	$(BIN)/python tools/site_pages.py
	$(BIN)/zensical build --clean --strict

gpu: $(VENV)/.dev-installed
	$(BIN)/python -m benchmarks.gpu

# On Linux the default torch is a CUDA build of several GB. Without a GPU, take the CPU build: from pip if it is set
# up to offer one, else through uv, which knows where PyTorch publishes them.
$(VENV)/.torch:
	$(PYTHON) -m venv $(VENV)
	if nvidia-smi -L >/dev/null 2>&1; then $(PIP) torch; \
	elif ! $(PIP) 'torch==2.13.0+cpu' 2>/dev/null; then \
		$(PIP) uv && $(BIN)/uv pip install --python $(BIN)/python --torch-backend cpu torch; \
	fi
	touch $@

$(VENV)/.installed: $(VENV)/.torch pyproject.toml
	$(PIP) --editable .
	touch $@

$(VENV)/.dev-installed: $(VENV)/.torch pyproject.toml
	$(PIP) --editable '.[dev]'
	touch $@
