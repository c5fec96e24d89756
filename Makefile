PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
TORCH := $(shell sed -n 's/^torch==//p' constraints.txt)

.PHONY: demo test test-cluster lint gpu k8s-validate

demo: $(INSTALLED)
	$(BIN)/shapecluster demo

test: $(INSTALLED)
	$(BIN)/pytest

test-cluster: $(INSTALLED)
	$(BIN)/pytest -m cluster

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# faiss-cpu and faiss-gpu install the same files, so one must go before the other comes.
gpu: $(INSTALLED)
	$(BIN)/pip uninstall --yes faiss-cpu faiss-gpu
	$(BIN)/pip install faiss-gpu -c constraints.txt
ifdef CUDA
	$(BIN)/pip install "torch==$(TORCH)+$(CUDA)" --index-url https://download.pytorch.org/whl/$(CUDA)
else
	$(BIN)/python -c "import torch; assert torch.version.cuda" 2>/dev/null \
		|| $(BIN)/pip install --upgrade "torch===$(TORCH)"
endif
	$(BIN)/python -c "from pipeline.training.cuda import cuda_fault; raise SystemExit(cuda_fault())"
	$(BIN)/python -c "import faiss; assert faiss.get_num_gpus(), 'faiss sees no GPU'"

k8s-validate: $(INSTALLED)
	$(BIN)/python k8s/validate.py $(or $(CRDS),$(error Give the folder of KubeRay's CRDs: CRDS=FOLDER))

# Checked first: a .venv of an old Python would be kept, and fail again with the right one.
$(BIN)/pip:
	@$(PYTHON) -c "import sys; (3, 11) <= sys.version_info < (3, 15) or sys.exit('Name Python 3.11 to 3.14: make PYTHON=python3.11 ...')"
	$(PYTHON) -m venv $(VENV)

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install --editable ".[dev]" -c constraints.txt
	touch $@
