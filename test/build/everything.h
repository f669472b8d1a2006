// A client's file: its own macros first, then every public header.
#pragma once

#define CHECK(x) 1
#define LOG(x) 2
#define CUDA_CHECK(x) 3
#include <cstdio>  // GCC's first header would remove the next two.
#define min(a, b) 4
#define max(a, b) 5

#include "mshadow_kv/blas.h"
#include "mshadow_kv/checkpoint.h"
#include "mshadow_kv/embedding.h"
#include "mshadow_kv/hash_table.h"
#include "mshadow_kv/publish.h"
#include "mshadow_kv/random.h"
#include "mshadow_kv/reduction_map.h"
#include "mshadow_kv/serving.h"
#include "mshadow_kv/sort.h"
#include "mshadow_kv/static_table.h"
#include "mshadow_kv/table_group.h"
#include "mshadow_kv/tensor.h"

static_assert(CHECK(0) + LOG(0) + CUDA_CHECK(0) + min(0, 0) + max(0, 0) == 15,
              "the library changed a client's macro");
#undef min
#undef max

namespace client {

/// Whether a row goes into a table, takes a gradient and comes back. True with no such device.
template <typename xpu>
bool RoundTrip() {
  using namespace mshadow;
  if (DeviceCount<xpu>() == 0) return true;
  kv::TableOptions options;
  options.dim = 1;
  kv::HashTable<xpu, int64_t, mshadow::half::half_t> table(options);
  const TensorContainer<xpu, 1, int64_t> keys(Shape1(3), -1);
  const TensorContainer<xpu, 1, int32_t> rows(Shape1(3));
  TensorContainer<xpu, 2, mshadow::half::half_t> values(Shape2(3, 1), 2.F);
  table.Insert(keys, values);
  table.FindRows(keys, rows);
  kv::AddTakeGrad(table.values(), rows, values);
  values = expr::take(rows, table.values()) + 1;
  const TensorContainer<cpu, 2, mshadow::half::half_t> host(values.shape_);
  Copy(host, values);
  if (host[2][0] != 9) return false;

  kv::TableGroup<xpu, int64_t, mshadow::half::half_t> group({{"only", &table}});
  kv::GroupLookup<xpu> lookup;
  const kv::JaggedBatch<xpu, int64_t> batch{keys, 3};
  group.FindOrInsert(batch, values, &lookup);
  group.Update(kv::Sgd(0.25), lookup, values);
  group.Find(batch, values);
  Copy(host, values);
  return host[2][0] == 2;
}

}  // namespace client
