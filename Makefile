# Builds the trainer, the tests and the benchmarks. `make help` lists the targets.

include make/mshadow_kv.mk

BUILD ?= build
CXXFLAGS ?= -O2
WARNINGS := -Wall -Wextra -Werror
SANITIZERS := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
LINT_TOOLS := $(BUILD)/lint/bin
# The peer of one CPU benchmark, where it is installed.
ABSL_LIBS = $(shell pkg-config --libs-only-l absl_flat_hash_map 2>/dev/null)

# Goals run one after another, so `make setup test` works; each then compiles on every core.
BUILD_ALL = $(MAKE) --no-print-directory -s $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

# A source compiles into one folder for each way in which it is built.
WAY := $(if $(NVCC),gpu,cpu)
COMPILE_cpu = $(CXX) $(MSHADOW_CXXFLAGS) $(CXXFLAGS) $(WARNINGS)
COMPILE_asan = $(COMPILE_cpu) $(SANITIZERS)
COMPILE_tsan = $(COMPILE_cpu) -O1 -g1 -fsanitize=thread
COMPILE_gpu = $(NVCC) $(MSHADOW_NVCCFLAGS) -x cu -Werror=all-warnings \
  $(addprefix -Xcompiler=,$(CXXFLAGS) $(WARNINGS))
LINK_cpu = $(CXX) $(MSHADOW_LDFLAGS)
LINK_asan = $(LINK_cpu) $(SANITIZERS)
LINK_tsan = $(CXX) -fsanitize=thread
LINK_gpu = $(NVCC) $(MSHADOW_NVCC_LDFLAGS)

SOURCES := $(shell find mshadow_kv guide test -name '*.h' -o -name '*.cuh' -o -name '*.cc' -o -name '*.cu')
TRAINER := $(filter guide/recommender/%.cc,$(SOURCES))
TESTS_gpu := $(filter-out test/guide/%,$(filter %_test.cc,$(SOURCES)))
TESTS_cpu := $(filter %_test.cc,$(SOURCES)) $(filter-out %/main.cc,$(TRAINER))
TESTS_asan := $(TESTS_cpu)
TESTS_tsan := $(filter test/table/%,$(TESTS_cpu)) test/build/plain_openmp.cc
BENCHMARKS := $(filter test/bench/%.cc $(if $(NVCC),test/bench/%.cu),$(SOURCES))

.PHONY: help setup setup-dev run tables test test-sanitize bench lint format doc clean announce

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/  \1\t\2/p' Makefile | expand -t 18

setup: ## Install the missing packages (Debian or Ubuntu)
	@make/setup.sh

setup-dev: ## Also install the tools of `lint` and `doc`
	@make/setup.sh $(BUILD)/lint

# The file's name reaches the trainer through the environment, so that no shell reads it.
unexport DATA
run: export RATINGS_FILE := $(value DATA)
run: announce ## Train the recommender: make run [DATA=file] [ARGS='--help']
	@$(BUILD_ALL) $(BUILD)/$(WAY)/recommender
	@$(BUILD)/$(WAY)/recommender $${RATINGS_FILE:+--data="$$RATINGS_FILE"} $(ARGS)

tables: announce ## Run the guide's example of each table
	@$(BUILD_ALL) $(BUILD)/$(WAY)/tables
	@$(BUILD)/$(WAY)/tables

test: announce ## Run the suites; GPU tests are skipped without a GPU
	@$(BUILD_ALL) $(addprefix $(BUILD)/,$(WAY)/tests $(WAY)/recommender $(WAY)/tables cpu/tests)
	$(BUILD)/cpu/tests --gtest_brief=1 $(ARGS)
	$(if $(NVCC),$(BUILD)/gpu/tests --gtest_brief=1 $(ARGS))
	test/guide/cli_test.sh $(BUILD)/$(WAY)/recommender
	test/guide/tables_test.sh $(BUILD)/$(WAY)/tables
	CXX='$(CXX)' NVCC='$(NVCC)' test/build/clients_test.sh

test-sanitize: ## Run the CPU suite under ASan and UBSan, and the tables' under TSan
	@$(BUILD_ALL) $(BUILD)/asan/tests $(BUILD)/tsan/tests
	$(BUILD)/asan/tests --gtest_brief=1 $(ARGS)
	$(BUILD)/tsan/tests --gtest_brief=1 $(ARGS)

bench: announce ## Time ours beside the peers: make bench [ARGS=--benchmark_filter=Sort]
	@$(BUILD_ALL) $(BUILD)/$(WAY)/benchmarks
	$(BUILD)/$(WAY)/benchmarks --benchmark_out=$(BUILD)/bench.json $(ARGS) >/dev/null
	@python3 test/bench/report.py $(BUILD)/bench.json

lint: ## Check format, clang-tidy, ruff and mypy
	$(LINT_TOOLS)/clang-format --dry-run --Werror $(SOURCES)
	@$(BUILD_ALL) $(addprefix tidy/,$(filter %.cc %.cu,$(SOURCES)))
	$(LINT_TOOLS)/ruff format --check --no-cache .
	$(LINT_TOOLS)/ruff check --no-cache .
	$(LINT_TOOLS)/mypy --strict --ignore-missing-imports --cache-dir=/dev/null test/bench

format: ## Format the sources
	$(LINT_TOOLS)/clang-format -i $(SOURCES)
	$(LINT_TOOLS)/ruff format --no-cache .

doc: ## Build the reference into build/doc
	@mkdir -p $(BUILD)
	DOC_DIR=$(BUILD) doxygen doc/Doxyfile

clean: ## Remove everything that was built
	rm -rf $(BUILD)

announce:
	@$(if $(NVCC),,echo "nvcc was not found: building for the CPU only")

tidy/%.cc:
	$(LINT_TOOLS)/clang-tidy --quiet $*.cc -- -std=c++17 -I.

CUDA_ROOT = $(abspath $(dir $(realpath $(NVCC)))..)
tidy/%.cu:
	$(if $(NVCC),$(LINT_TOOLS)/clang-tidy --quiet $*.cu -- -std=c++17 -I. --cuda-host-only \
	  --cuda-path=$(CUDA_ROOT) -isystem $(CUDA_ROOT)/include/cccl)

objects = $(patsubst %,$(BUILD)/$(1)/%.o,$(2))

define RULES
$(BUILD)/$(1)/%.o: %
	@mkdir -p $$(@D) && echo "compiling $$< ($(1))"
	@$$(COMPILE_$(1)) -MMD -MP -MF $$@.d -c $$< -o $$@
$(BUILD)/$(1)/recommender: $(call objects,$(1),$(TRAINER))
	@$$(LINK_$(1)) $$^ -o $$@
$(BUILD)/$(1)/tables: $(call objects,$(1),guide/tables.cc)
	@$$(LINK_$(1)) $$^ -o $$@
$(BUILD)/$(1)/tests: $(call objects,$(1),$(TESTS_$(1)))
	@$$(LINK_$(1)) $$^ -lgmock -lgtest_main -lgtest -o $$@
$(BUILD)/$(1)/benchmarks: $(call objects,$(1),$(BENCHMARKS))
	@$$(LINK_$(1)) $$^ -lbenchmark $$(ABSL_LIBS) -o $$@
endef
$(foreach way,cpu asan tsan gpu,$(eval $(call RULES,$(way))))
-include $(shell find $(BUILD) -name '*.o.d' 2>/dev/null)

