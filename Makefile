PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PEERS := .venv-peers
PARALLEL := --numprocesses 2 --dist loadfile --no-loadscope-reorder
BASE_IMAGE ?= python:3.15-slim
IMAGES ?= steps train-cpu train-cuda mlflow
TAG ?= $(shell $(PYTHON) -I src/ctrflow/code_hash.py)
image = $(if $(REGISTRY),$(REGISTRY)/)ctrflow-$(1):$(TAG)

.PHONY: help install run test test-slow test-data test-docker test-s3 test-onnx test-cluster gpu lint bench bench-commands bench-scale bench-ease bench-accuracy bench-tables bench-sequences bench-recommenders images tag push deploy-mlflow lock

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "%-19s %s\n", $$1, $$2}' Makefile

install: $(VENV)/installed ## Set up .venv with the locked versions

run: install ## Run the demo, or with DATA=train.txt the criteo recipe
	$(BIN)/ctrflow run $(if $(DATA),criteo --data "$(DATA)",demo)

test: install ## Run the tests that need no real data
	$(BIN)/pytest $(PARALLEL)

test-slow: install ## Run the tests that start many processes: kills, torchrun, KFP's own runner
	$(BIN)/pytest $(PARALLEL) -m slow

test-data: install ## Run the tests on the public data sets in CTRFLOW_TEST_DATA
	$(BIN)/pytest $(PARALLEL) -m real_data --durations 8

test-docker: install ## Build the CPU images, and run the tests that need Docker
	$(MAKE) images IMAGES="steps train-cpu mlflow"
	BASE_IMAGE=$(BASE_IMAGE) $(BIN)/pytest -m docker

test-s3: install ## Run the tests that start SeaweedFS (needs `weed` on PATH)
	$(BIN)/pytest -m s3

test-onnx: install .venv-onnxruntime/installed ## Run exported models in ONNX Runtime
	CTRFLOW_ONNX_PYTHON=$(CURDIR)/.venv-onnxruntime/bin/python $(BIN)/pytest -m onnx

test-cluster: install ## Test the Kubeflow Pipelines backend at KFP_HOST; see docs/cluster.md
	$(if $(KFP_HOST),,$(error name a backend: make test-cluster KFP_HOST=URL))
	$(BIN)/pytest -m cluster tests/cluster

gpu: ## Test and time on a GPU. PYTHON needs neither KFP nor MLflow
	$(PYTHON) -c 'import torch; torch.cuda.init()'
	@export PYTHONPATH=src:$$PYTHONPATH; status=0; \
	$(PYTHON) -m pytest --quiet --noconftest --numprocesses 8 --maxschedchunk 1 \
		tests/integration/test_gpu.py tests/unit/modules/test_attention_kernel.py || status=1; \
	$(PYTHON) -m benchmarks.gpu $(if $(PEER_PYTHON),--peers $(PEER_PYTHON)) \
		$(if $(DATA),--data "$(DATA)") && exit $$status

lint: install ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: install $(PEERS)/installed ## Time training, whole runs, preprocessing and scoring beside the peers
	@missed=0; for benchmark in "speed --peers $(PEERS)/bin/python" "end_to_end $(PEERS)/bin/python" \
		"preprocessing $(PEERS)/bin/python" "scoring $(PEERS)/bin/python" overhead; do \
		$(BIN)/python -m benchmarks.$$benchmark || missed=1; done; exit $$missed

bench-commands: install ## Time each command and each model, on a small and a large input
	$(BIN)/python -m benchmarks.commands commands
	$(BIN)/python -m benchmarks.commands models

bench-scale: install ## Time each step at full Criteo's size: on DATA, or on 12 GB generated in runs/
	$(if $(DATA),,mkdir -p runs && $(BIN)/python -m benchmarks.criteo_like runs/generated.tsv)
	$(BIN)/python -m benchmarks.scale "$(or $(DATA),runs/generated.tsv)"

bench-ease: install .venv-lenskit/installed ## Time EASE beside NumPy and LensKit; with DATA, on MovieLens
	$(BIN)/python -m benchmarks.ease .venv-lenskit/bin/python $(if $(DATA),"$(DATA)")

bench-accuracy: install $(PEERS)/installed ## Compare AUROC with tuned peers on the Criteo file DATA
	$(if $(DATA),,$(error name a file: make bench-accuracy DATA=train.txt))
	$(BIN)/python -m benchmarks.accuracy $(PEERS)/bin/python "$(DATA)" runs/accuracy
	$(BIN)/python -m benchmarks.sparse_updates "$(DATA)"

bench-tables: install $(PEERS)/installed ## Compare the defaults with CatBoost on the public tables under DATA
	$(if $(DATA),,$(error name a directory: make bench-tables DATA=DIRECTORY))
	$(BIN)/python -m benchmarks.tables $(PEERS)/bin/python "$(DATA)" runs/tables

bench-sequences: install ## Check and time din, mmoe and esmm on the public data under DATA
	$(if $(DATA),,$(error name a directory: make bench-sequences DATA=DIRECTORY))
	$(BIN)/python -m benchmarks.sequences_and_labels "$(DATA)" runs/sequences

bench-recommenders: install ## Check and time two-tower and elsa on the public data under DATA
	$(if $(DATA),,$(error name a directory: make bench-recommenders DATA=DIRECTORY))
	$(BIN)/python -m benchmarks.recommenders quality "$(DATA)"
	$(BIN)/python -m benchmarks.recommenders timing

images: $(addprefix image-,$(IMAGES)) ## Build IMAGES (by default all four), named for REGISTRY if set

image-%:
	docker buildx build --load --file docker/Dockerfile --build-arg BASE_IMAGE=$(BASE_IMAGE) \
		$(if $(PLATFORM),--platform $(PLATFORM)) \
		--target $* --tag ctrflow-$*:$(TAG) --tag $(call image,$*) .

tag: ## Print the tag that images built from this checkout get
	@echo $(TAG)

push: PLATFORM ?= linux/amd64
push: images ## Build the images for PLATFORM (linux/amd64), and push them to REGISTRY
	$(if $(REGISTRY),,$(error name a registry: make push REGISTRY=HOST/PATH))
	$(foreach name,$(IMAGES),docker push $(call image,$(name)) &&) true

deploy-mlflow: ## Apply docker/kubernetes to NAMESPACE, with the images in REGISTRY
	$(if $(and $(REGISTRY),$(NAMESPACE)),,$(error usage: make deploy-mlflow REGISTRY=HOST/PATH NAMESPACE=NAME))
	kubectl kustomize docker/kubernetes | sed 's|image: ctrflow-\(.*\)|image: $(call image,\1)|' \
		| kubectl --namespace $(NAMESPACE) apply --filename -
	kubectl --namespace $(NAMESPACE) rollout status deployment/mlflow

lock: ## Bring constraints.txt in line with pyproject.toml (needs uv)
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.15 \
		--no-header --no-annotate --quiet --output-file constraints.txt

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# Ray, which FuxiCTR needs, CatBoost and ONNX Runtime have no build for Python 3.15.
$(PEERS)/installed .venv-onnxruntime/installed: PYTHON := python3.14

.venv-%/installed: benchmarks/%.txt constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@
