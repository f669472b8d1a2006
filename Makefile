# Builds the trainer, the tests and the benchmarks. `make help` lists the targets.

include make/mshadow_kv.mk

BUILD ?= build
CXXFLAGS ?= -O2
WARNINGS := -Wall -Wextra -Werror
SANITIZERS := -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
DEV_TOOLS := $(BUILD)/venv/bin
# For the PyTorch package. One that has its needs already, and no network, will do.
PYTHON ?= $(DEV_TOOLS)/python
# The peers of the CPU benchmarks, where they are installed.
EIGEN_FLAGS = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags-only-I eigen3 2>/dev/null))
ABSL_LIBS = $(shell pkg-config --libs-only-l absl_flat_hash_map 2>/dev/null)

# Goals run one after another, so `make setup test` works; each then compiles on every core.
BUILD_ALL = $(MAKE) --no-print-directory -s $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

# A source compiles into one folder for each way in which it is built.
WAYS := cpu quick asan tsan fuzz gpu
WAY := $(if $(NVCC),gpu,cpu)
COMPILE_cpu = $(CXX) $(MSHADOW_CXXFLAGS) $(EIGEN_FLAGS) $(CXXFLAGS) $(WARNINGS)
COMPILE_quick = $(COMPILE_cpu) -O0
# Without CBLAS, so that the built-in product is tested for every type. Optimising would take
# longer than it saves, and g++ three times as long as clang.
COMPILE_asan = clang++ $(MSHADOW_CXXFLAGS) $(WARNINGS) -Wno-deprecated-declarations $(SANITIZERS) \
  -UMSHADOW_USE_CBLAS -DMSHADOW_TEST_SANITIZED
COMPILE_tsan = $(COMPILE_cpu) -Og -g1 -fsanitize=thread -DMSHADOW_TEST_SANITIZED
STRICT_NVCCFLAGS = -Werror=all-warnings $(addprefix -Xcompiler=,$(CXXFLAGS) $(WARNINGS)) $(CUDAFLAGS)
COMPILE_gpu = $(NVCC) $(MSHADOW_NVCCFLAGS) -x cu $(STRICT_NVCCFLAGS)
COMPILE_fuzz = clang++ -std=c++17 -I. -O1 $(SANITIZERS) -fsanitize=fuzzer-no-link
LINK_cpu = $(CXX) $^ $(MSHADOW_LDFLAGS)
LINK_asan = clang++ $^ $(MSHADOW_LDFLAGS) $(SANITIZERS)
LINK_tsan = $(CXX) $^ -fsanitize=thread -lz
LINK_fuzz = clang++ $^ $(SANITIZERS) -fsanitize=fuzzer -lz
LINK_gpu = $(NVCC) $^ $(MSHADOW_NVCC_LDFLAGS)

SOURCES := $(sort $(shell find mshadow_kv guide test -name '*.h' -o -name '*.cuh' -o -name '*.cc' -o -name '*.cu'))
TRAINER := $(filter guide/recommender/%.cc,$(SOURCES))
TESTS := $(filter %_test.cc,$(SOURCES))
# What the suite of each way is built from, and what clang-tidy reads.
SOURCES_gpu := $(filter-out test/guide/% %/faults_test.cc test/table/process_test.cc,$(TESTS))
SOURCES_cpu := $(TESTS) test/io/disk.cc $(filter-out %/main.cc,$(TRAINER))
SOURCES_asan := $(SOURCES_cpu)
SOURCES_tsan := $(filter test/table/% test/group/table% test/aggregate/% test/io/concurrency% test/io/disk% \
  test/serving/publish%,$(SOURCES_cpu)) test/build/plain_openmp.cc
SOURCES_tidy := $(filter %.cc %.cu,$(SOURCES))
EXAMPLES := basics operator layers expression tables clicks manual
ARCHITECTURES ?= 75 120
PROGRAMS := recommender convnet embeddings $(EXAMPLES)

.PHONY: help setup setup-dev run serve start convnet $(EXAMPLES) suite test test-clients test-sanitize test-python test-package test-torch torch fuzz bench bench-torch bench-page lint format doc clean announce

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/  \1\t\2/p' Makefile | expand -t 18

setup: ## Install the missing packages (Debian or Ubuntu)
	@make/setup.sh

setup-dev: ## Also install the tools of `lint`, `doc`, `fuzz` and the Python tests
	@make/setup.sh $(BUILD)/venv

# The file's name reaches the trainer through the environment, so that no shell reads it.
unexport DATA
run serve: export RATINGS_FILE := $(value DATA)
run: announce ## Train the recommender: make run [DATA=file] [ARGS='--help']
	@$(BUILD_ALL) $(BUILD)/$(WAY)/recommender
	@$(BUILD)/$(WAY)/recommender $${RATINGS_FILE:+--data="$$RATINGS_FILE"} $(ARGS)

serve: announce ## Train and publish while a second process serves: make serve [DATA=file] [ARGS='--recommend 42']
	@$(BUILD_ALL) $(BUILD)/$(WAY)/recommender
	@guide/recommender/serve.sh $(BUILD)/$(WAY)/recommender $${RATINGS_FILE:+--data="$$RATINGS_FILE"} $(ARGS)

start: ## Run the README's example
basics: ## Run the example of tensors and expressions
operator: ## Run the example that defines an operator
layers: ## Run the example of layer norm, cross-entropy and Adam
expression: ## Run the example that defines an expression
tables: ## Run the example of each table
clicks: ## Train a click model on many features
manual: ## Run the manual's other examples
convnet: ## Train a small network on Fashion-MNIST: make convnet [ARGS='--help']
# The threads of OpenBLAS and of OpenMP would spin against each other between short calls.
convnet test: export OPENBLAS_NUM_THREADS ?= 1
start convnet $(EXAMPLES): announce
	@$(BUILD_ALL) $(BUILD)/$(WAY)/$@
	@$(BUILD)/$(WAY)/$@ $(ARGS)

test test-clients: export CXX := $(CXX)
test test-clients: export NVCC := $(NVCC)
test: announce ## Run the suites; GPU tests are skipped without a GPU
	@$(BUILD_ALL) $(addprefix $(BUILD)/$(WAY)/,tests $(PROGRAMS)) $(BUILD)/cpu/tests
	$(BUILD)/cpu/tests --gtest_brief=1 $(ARGS)
	$(if $(NVCC),$(BUILD)/gpu/tests --gtest_brief=1 $(ARGS))
	test/guide/cli_test.sh $(BUILD)/$(WAY)/recommender
	test/guide/examples_test.sh $(BUILD)/$(WAY) $(EXAMPLES)
	test/build/mistakes_test.sh
	test/compat/compat_test.sh
	python3 -m unittest discover -s test/doc -p '*_test.py'

suite: $(BUILD)/quick/test/$(NAME)_test ## Build and run one file of tests on the CPU: make suite NAME=sort/top_k
	$< $(ARGS)

test-clients: ## Build clients in every way: installed, by each compiler, for each architecture
	test/install/install_test.sh
	test/build/headers_test.sh
	test/build/clients_test.sh
	@$(if $(NVCC),$(BUILD_ALL) $(addprefix arch/,$(ARCHITECTURES)))

test-sanitize: ## Run the CPU suite under ASan and UBSan, and the tables' under TSan
	@$(BUILD_ALL) $(BUILD)/asan/tests $(BUILD)/tsan/tests
	MSHADOW_TEST_BRIEF=1 $(BUILD)/asan/tests --gtest_brief=1 $(ARGS)
	$(BUILD)/tsan/tests --gtest_brief=1 $(ARGS)

test-python: ## Open checkpoints with Python's safetensors package
	@$(BUILD_ALL) $(BUILD)/$(WAY)/recommender
	rm -rf $(BUILD)/model && $(BUILD)/$(WAY)/recommender --epochs 1 --save $(BUILD)/model >/dev/null
	$(DEV_TOOLS)/python test/io/python_test.py $(BUILD)/model/*

test-package: $(filter $(DEV_TOOLS)/python,$(PYTHON)) ## Build an sdist and a wheel, and run that elsewhere
	test/install/package_test.sh $(PYTHON)

test-torch: torch ## Build and test the PyTorch package: make test-torch [PYTHON=python3]
	PYTHONPATH=$(abspath $(BUILD)/site) $(PYTHON) -m pytest -q -p no:cacheprovider test/torch $(ARGS)

FUZZ_SECONDS ?= 600
fuzz: ## Fuzz the checkpoint loader and the ratings reader: make fuzz [FUZZ_SECONDS=600]
	@$(BUILD_ALL) fuzz/checkpoint fuzz/ratings

bench: announce ## Time ours beside the peers: make bench [ARGS=--benchmark_filter=Sort]
	@$(BUILD_ALL) $(BUILD)/$(WAY)/benchmarks
	$(BUILD)/$(WAY)/benchmarks --benchmark_out=$(BUILD)/bench.json $(ARGS) >/dev/null
	@python3 test/bench/report.py $(BUILD)/bench.json
	@$(if $(NVCC),$(if $(ARGS),,python3 test/bench/compile_time.py $(NVCC)))

bench-torch: torch ## Time training steps and serving from Python, on a GPU
	PYTHONPATH=$(BUILD)/site $(PYTHON) test/bench/torch_step.py $(BUILD)/bench_torch.json
	PYTHONPATH=$(BUILD)/site:$$PYTHONPATH $(PYTHON) test/bench/many_tables.py $(BUILD)/bench_tables.json
	PYTHONPATH=$(BUILD)/site:$$PYTHONPATH $(PYTHON) test/bench/serving.py $(BUILD)/bench_serving.json

bench-page: ## Rewrite the figures and charts of the manual from the last `make bench`
	$(PYTHON) test/bench/publish.py $(BUILD)/bench.json

lint: ## Check format, clang-tidy, ruff and mypy
	$(DEV_TOOLS)/clang-format --dry-run --Werror $(SOURCES)
	@$(BUILD_ALL) $(addprefix tidy/,$(call joined,tidy))
	$(DEV_TOOLS)/ruff format --check --no-cache .
	$(DEV_TOOLS)/ruff check --no-cache .
	$(DEV_TOOLS)/mypy --strict --ignore-missing-imports --allow-untyped-calls \
	  --cache-dir=$(BUILD)/mypy guide doc/site test/bench

format: ## Format the sources
	$(DEV_TOOLS)/clang-format -i $(SOURCES)
	$(DEV_TOOLS)/ruff format --no-cache .

doc: export DOC_DIR := $(abspath $(BUILD))
doc: $(DEV_TOOLS)/python ## Build the manual and both references into a site, at build/doc/index.html
	doxygen doc/site/Doxyfile
	$(DEV_TOOLS)/sphinx-build -q -W -E -c doc/site -d $(BUILD)/doctrees . $(BUILD)/doc
	cp $(BUILD)/doc/README.html $(BUILD)/doc/index.html

clean: ## Remove everything that was built
	rm -rf $(BUILD)

announce:
	@$(if $(NVCC),,echo "nvcc was not found: building for the CPU only")

$(DEV_TOOLS)/python:
	@$(MAKE) --no-print-directory setup-dev

torch: export CUDAARCHS ?= $(MSHADOW_CUDA_ARCH:sm_%=%)
torch: $(filter $(DEV_TOOLS)/python,$(PYTHON))
	$(PYTHON) -m pip install --quiet --no-build-isolation --no-deps --upgrade --target $(BUILD)/site \
	  -Cbuild-dir=$(abspath $(BUILD))/torch -Ccmake.build-type=None \
	  -Ccmake.define.MSHADOW_USE_CUDA=$(if $(NVCC),ON,OFF) \
	  '-Ccmake.define.CMAKE_CXX_FLAGS=$(CXXFLAGS) $(WARNINGS)' \
	  '-Ccmake.define.CMAKE_CUDA_FLAGS=$(STRICT_NVCCFLAGS)' ./guide/torch

fuzz/checkpoint: $(wildcard test/released/*/*.safetensors)
fuzz/ratings: test/fuzz/spreadsheet.csv
fuzz/checkpoint fuzz/ratings: fuzz/%: $(BUILD)/fuzz/%
	mkdir -p $<.corpus && cp $(filter test/%,$^) $<.corpus
	$< -max_total_time=$(FUZZ_SECONDS) -verbosity=0 -print_funcs=0 -print_final_stats=1 -artifact_prefix=$<. $<.corpus

arch/%:
	$(NVCC) $(MSHADOW_COMMON_FLAGS) -arch=sm_$* -Werror=all-warnings $(CUDAFLAGS) -x cu -cubin guide/manual.cc -o /dev/null

tidy/guide/torch/% tidy/%/native.cc: TIDY_FLAGS = -Iguide/torch/native \
  $(subst -I,-isystem ,$(shell $(PYTHON) -m pybind11 --includes))
TORCH_INCLUDES = $(shell $(PYTHON) -c 'import torch; print("-isystem", *torch.__path__)')/include
tidy/guide/gated_norm/binding.%: TIDY_FLAGS = $(TORCH_INCLUDES)
TIDY = $(DEV_TOOLS)/clang-tidy --quiet --config-file=.clang-tidy
tidy/%.cc: %.cc
	$(TIDY) $< -- -std=c++17 -I. $(MSHADOW_COMPAT_FLAGS) $(EIGEN_FLAGS) \
	  -DMSHADOW_USE_CBLAS=1 $(TIDY_FLAGS)

CUDA_ROOT = $(abspath $(dir $(realpath $(NVCC)))..)
tidy/%.cu: %.cu
	$(if $(NVCC),$(TIDY) $< -- -std=c++17 -I. --cuda-host-only \
	  --cuda-path=$(CUDA_ROOT) -isystem $(CUDA_ROOT)/include/cccl $(TIDY_FLAGS))

include make/unity.mk

objects = $(patsubst %,$(BUILD)/$(1)/%.o,$(2))

define RULES
$(BUILD)/$(1)/%.o: %
	@mkdir -p $$(@D) && echo "compiling $$< ($(1))"
	@$$(COMPILE_$(1)) -MMD -MP -MF $$@.d -c $$< -o $$@
$(BUILD)/$(1)/recommender: $(call objects,$(1),$(TRAINER))
	@$$(LINK_$(1)) -o $$@
$(BUILD)/$(1)/convnet: $(call objects,$(1),guide/convnet/main.cc)
	@$$(LINK_$(1)) -o $$@
$(addprefix $(BUILD)/$(1)/,start embeddings $(EXAMPLES)): $(BUILD)/$(1)/%: $(call objects,$(1),guide/%.cc)
	@$$(LINK_$(1)) -o $$@
$(BUILD)/$(1)/tests: $(call objects,$(1),$(call joined,$(1)))
	@$$(LINK_$(1)) -lgmock -lgtest_main -lgtest -o $$@
$(BUILD)/$(1)/benchmarks: $(call objects,cpu,$(filter test/bench/%.cc,$(SOURCES)))
	@$$(LINK_$(1)) -lbenchmark $$(ABSL_LIBS) -o $$@
endef
$(foreach way,$(WAYS),$(eval $(call RULES,$(way))))
.PRECIOUS: $(BUILD)/quick/%.o
$(BUILD)/quick/test/%_test: $(call objects,quick,test/%_test.cc test/io/disk.cc)
	@$(LINK_cpu) -lgmock -lgtest_main -lgtest -o $@
$(BUILD)/quick/test/guide/ratings_test: $(call objects,quick,$(filter-out %/main.cc,$(TRAINER)))
$(BUILD)/cpu/%_test.cc.o: CXXFLAGS += $(SUITE_CXXFLAGS)
# Without a GPU it still trains, so it stays optimised.
$(BUILD)/gpu/guide/convnet/%: CUDAFLAGS =
# nvcc cannot redefine a function that the C library fortifies.
$(BUILD)/gpu/tests: $(call objects,cpu,test/io/disk.cc)
$(BUILD)/gpu/benchmarks: $(call objects,gpu,$(filter test/bench/%.cu,$(SOURCES)))
$(BUILD)/fuzz/ratings: $(call objects,fuzz,$(filter-out %/main.cc,$(TRAINER)))
$(BUILD)/fuzz/checkpoint $(BUILD)/fuzz/ratings: $(BUILD)/fuzz/%: $(call objects,fuzz,test/fuzz/%_fuzz.cc)
	@$(LINK_fuzz) -o $@
-include $(shell find $(addprefix $(BUILD)/,$(WAYS)) -name '*.o.d' 2>/dev/null)

