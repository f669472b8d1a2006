# Builds the trainer, the tests and the benchmarks. `make help` lists the targets.

include make/mshadow_kv.mk

BUILD ?= build
CXXFLAGS ?= -O2
WARNINGS := -Wall -Wextra -Werror
SANITIZERS := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
LINT_TOOLS := $(BUILD)/lint/bin

# Goals run one after another, so `make setup test` works; each then compiles on every core.
BUILD_ALL = $(MAKE) --no-print-directory -s $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

# A source compiles into one folder for each way in which it is built.
WAY := $(if $(NVCC),gpu,cpu)
COMPILE_cpu = $(CXX) $(MSHADOW_CXXFLAGS) $(CXXFLAGS) $(WARNINGS)
COMPILE_asan = $(COMPILE_cpu) $(SANITIZERS)
COMPILE_gpu = $(NVCC) $(MSHADOW_NVCCFLAGS) -x cu -Werror=all-warnings \
  $(addprefix -Xcompiler=,$(CXXFLAGS) $(WARNINGS))
LINK_cpu = $(CXX) $(MSHADOW_LDFLAGS)
LINK_asan = $(LINK_cpu) $(SANITIZERS)
LINK_gpu = $(NVCC) $(MSHADOW_NVCC_LDFLAGS)

SOURCES := $(shell find mshadow_kv guide test -name '*.h' -o -name '*.cuh' -o -name '*.cc' -o -name '*.cu')
TRAINER := $(filter guide/recommender/%.cc,$(SOURCES))
DEVICE_TESTS := $(filter-out test/guide/%,$(filter %_test.cc,$(SOURCES)))
HOST_TESTS := $(filter test/guide/%_test.cc,$(SOURCES)) $(filter-out %/main.cc,$(TRAINER))
BENCHMARKS := $(filter test/bench/%.cc $(if $(NVCC),test/bench/%.cu),$(SOURCES))

.PHONY: help setup setup-dev run test test-sanitize bench lint format doc clean announce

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

test: announce ## Run the suites; GPU tests are skipped without a GPU
	@$(BUILD_ALL) $(sort $(BUILD)/cpu/tests $(BUILD)/$(WAY)/tests) $(BUILD)/$(WAY)/recommender
	$(BUILD)/cpu/tests --gtest_brief=1 $(ARGS)
	$(if $(NVCC),$(BUILD)/gpu/tests --gtest_brief=1 $(ARGS))
	test/guide/cli_test.sh $(BUILD)/$(WAY)/recommender
	CXX='$(CXX)' NVCC='$(NVCC)' test/build/clients_test.sh

test-sanitize: ## Run the CPU suite under ASan and UBSan
	@$(BUILD_ALL) $(BUILD)/asan/tests
	$(BUILD)/asan/tests --gtest_brief=1 $(ARGS)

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

objects = $(patsubst %,$(BUILD)/$(1)/%.o,$(2))

define RULES
$(BUILD)/$(1)/%.o: %
	@mkdir -p $$(@D) && echo "compiling $$< ($(1))"
	@$$(COMPILE_$(1)) -MMD -MP -MF $$@.d -c $$< -o $$@
$(BUILD)/$(1)/recommender: $(call objects,$(1),$(TRAINER))
	@$$(LINK_$(1)) $$^ -o $$@
$(BUILD)/$(1)/tests: $(call objects,$(1),$(DEVICE_TESTS) $(if $(filter gpu,$(1)),,$(HOST_TESTS)))
	@$$(LINK_$(1)) $$^ -lgmock -lgtest_main -lgtest -o $$@
$(BUILD)/$(1)/benchmarks: $(call objects,$(1),$(BENCHMARKS))
	@$$(LINK_$(1)) $$^ -lbenchmark -o $$@
endef
$(foreach way,cpu asan gpu,$(eval $(call RULES,$(way))))
-include $(shell find $(BUILD) -name '*.o.d' 2>/dev/null)

