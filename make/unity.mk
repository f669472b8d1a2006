# With UNITY=1, related sources compile as one file. They instantiate much the same templates, so that
# is a third of the work, but it keeps few cores busy and rebuilds more after a change.

# A unit of many more files would take the compiler over 6 GB.
UNITS := $(if $(UNITY),expr_test.cc sort_test.cc table_test.cc io_test.cc native.cc bench.cu)
UNIT_expr_test.cc := test/core/% test/expr/% test/extension/% test/blas/% test/random/%
UNIT_sort_test.cc := test/sort/% test/aggregate/% test/embedding/%
UNIT_table_test.cc := test/table/% test/group/%
UNIT_io_test.cc := test/io/%_test.cc test/serving/%
UNIT_native.cc := guide/torch/native/%.cc
UNIT_bench.cu := test/bench/%_bench.cu

# $(call joined,WAY): the files that are compiled for SOURCES_WAY.
joined = $(foreach unit,$(UNITS),$(if $(call members,$(1),$(unit)),$(BUILD)/unity/$(1)/$(unit))) \
  $(filter-out $(foreach unit,$(UNITS),$(UNIT_$(unit))),$(SOURCES_$(1)))
members = $(filter $(UNIT_$(2)),$(SOURCES_$(1)))

# Pasted, not included, as some warnings apply only to the main file.
define UNIT_RULE
$(BUILD)/unity/$(1)/$(2): $(call members,$(1),$(2))
	@mkdir -p $$(@D) && awk 'FNR == 1 { print "#line 1 \"" FILENAME "\"" } 1' $$^ >$$@
endef
$(foreach way,$(WAYS) tidy,$(foreach unit,$(UNITS),$(eval $(call UNIT_RULE,$(way),$(unit)))))
