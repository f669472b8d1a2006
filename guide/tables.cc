// A short use of each table. `make tables` runs them, on the GPU if there is one.
#include "guide/tutorial.h"
#include "mshadow_kv/hash_table.h"
#include "mshadow_kv/reduction_map.h"
#include "mshadow_kv/static_table.h"

// A cache of two rows, which forgets the key that was used longest ago.
template <typename xpu>
void Cache() {
  kv::TableOptions options;
  options.dim = 2;
  options.max_size = 2;
  options.eviction = kv::Eviction::kLru;
  kv::HashTable<xpu, int64_t> table(options);

  const auto keys = Upload<xpu, int64_t>({70, 80, 90});
  TensorContainer<xpu, 2> rows(Shape2(3, 2));
  rows = reshape(range<float>(1, 7), rows.shape_);
  table.Insert(keys.Slice(0, 2), rows.Slice(0, 2));
  table.Accumulate(keys.Slice(0, 1), rows.Slice(0, 1));  // Doubles the row of 70, and uses it.
  table.Insert(keys.Slice(2, 3), rows.Slice(2, 3));      // So 80 goes.
  rows = kv::lookup(table, keys) * 10.F;
  Print("cache", rows);  // 20 40 0 0 50 60
}

// Rows for serving, with -1 for a key that is not known.
template <typename xpu>
void Serve() {
  kv::StaticTable<xpu, int64_t> table(/*capacity=*/100, /*dim=*/2, /*default_value=*/-1);
  TensorContainer<xpu, 2> rows(Shape2(2, 2));
  rows = reshape(range<float>(1, 5), rows.shape_);
  table.Init(Upload<xpu, int64_t>({70, 80}), rows);
  table.Query(Upload<xpu, int64_t>({80, 5}), rows);
  Print("served", rows);  // 3 4 -1 -1
}

// The highest bid on each lot, over two batches.
template <typename xpu>
void Aggregate() {
  kv::ReductionMap<xpu, int64_t, float, red::maximum> best(/*expected_keys=*/100);
  best.Insert(Upload<xpu, int64_t>({70, 80, 70}), Upload<xpu, float>({5, 2, 9}));
  best.Insert(Upload<xpu, int64_t>({80, 70}), Upload<xpu, float>({4, 1}));
  const TensorContainer<xpu, 1> bids(Shape1(2));
  best.Find(Upload<xpu, int64_t>({70, 80}), bids);
  Print("highest bids", bids);  // 9 4
}

int main() {
  return OnTheBestDevice([](auto device) {
    Cache<decltype(device)>();
    Serve<decltype(device)>();
    Aggregate<decltype(device)>();
  });
}
