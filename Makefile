PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet
OLDEST := $(abspath $(VENV))/oldest
DEMO := runs/demo

.PHONY: demo check check-oldest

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
	$(BIN)/pytest

# The oldest supported Transformers goes in a folder of its own, ahead of the environment's. So does the older
# huggingface_hub that it needs, which lacks the pytest plugin that the newer one announces.
check-oldest: $(VENV)/.dev-installed
	test -d $(OLDEST) || $(PIP) --no-warn-conflicts --target $(OLDEST) 'transformers==5.17.0'
	PYTHONPATH=$(OLDEST) $(BIN)/python -c "import transformers; assert transformers.__version__ == '5.17.0'"
	PYTHONPATH=$(OLDEST) $(BIN)/pytest --disable-plugin-autoload --ignore tests/chain --ignore tests/tags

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

$(VENV)/.dev-installed: $(VENV)/.installed
	$(PIP) --editable '.[dev]'
	touch $@
