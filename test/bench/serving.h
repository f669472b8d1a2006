// Nearest neighbours, and lookups during a refresh, on either device. serving.py times lookups of
// many tables beside FBGEMM, and the same searches beside PyTorch.
#pragma once

#include <future>

#include "mshadow_kv/publish.h"
#include "test/bench/cpu.h"
#include "test/io/files.h"

namespace bench {

/// Gives the keys Hash::Map(r), for r in [0, n), rows that are Noise() from element `r * dim +
/// shift`.
template <typename xpu, typename Table>
void Fill(Table* table, int64_t n, int64_t dim, int64_t shift = 0) {
  constexpr int64_t kBatch = 1 << 18;
  TensorContainer<xpu, 1, int64_t> keys;
  TensorContainer<xpu, 2> rows;
  table->Reserve(n);
  for (int64_t first = 0; first < n; first += kBatch) {
    keys.Resize(Shape1(std::min(kBatch, n - first)));
    rows.Resize(Shape2(keys.size(0), dim));
    keys = F<Hash>(range<int64_t>(first, first + keys.size(0)));
    rows = NoiseFrom<float>(first * dim + shift, rows.shape_);
    table->Insert(keys, rows);
  }
}

/// The best 100 of `n` rows of width 128. Each query is one of the rows, which must come first.
template <typename xpu, typename Timer>
Times Neighbours(kv::RowType type, int64_t n, index_t count, const Timer& time) {
  constexpr index_t kDim = 128, kBest = 100;
  kv::ServingTable<xpu, int64_t> table(kDim, type);
  Fill<xpu>(&table, n, kDim);
  TensorContainer<xpu, 2> queries(Shape2(count, kDim)), scores(Shape2(count, kBest));
  const TensorContainer<xpu, 2, int64_t> keys(scores.shape_);
  queries = NoiseFrom<float>((n - count) * kDim, queries.shape_);
  const double ours = time([&] { kv::Nearest(keys, scores, table, queries); });

  const TensorContainer<cpu, 2, int64_t> found(keys.shape_);
  const TensorContainer<cpu, 2> best(keys.shape_);
  Copy(found, keys), Copy(best, scores);
  for (index_t q = 0; q < count; ++q) {
    Check(found[q][0] == Hash::Map(n - count + q));
    Check(std::is_sorted(best[q].dptr_, best[q].dptr_ + kBest, std::greater<>()));
  }
  return {{"ours", ours}};
}

/// The slowest Find() of 4,096 keys, with its wait, while a tenth of `n` rows of width 64 change.
template <typename xpu>
Times FindDuringRefresh(int64_t n) {
  constexpr index_t kDim = 64, kBatch = 4096;
  kv::TableOptions options;
  options.dim = kDim;
  kv::HashTable<xpu, int64_t> trained(options);
  kv::ServingTable<xpu, int64_t> served(kDim, kv::RowType::kFloat32);
  const test::Folder folder;
  kv::Publisher publisher(folder / "rows", {served.row_type()});
  publisher.Add("rows", trained);
  const auto refresh = [&] { kv::Refresh({{"rows", &served}}, folder / "rows"); };
  Fill<xpu>(&trained, n, kDim);
  publisher.Publish(), refresh();
  Fill<xpu>(&trained, n / 10, kDim, /*shift=*/1);
  publisher.Publish();

  TensorContainer<xpu, 1, int64_t> keys(Shape1(kBatch));
  const TensorContainer<xpu, 2> rows(Shape2(kBatch, kDim));
  keys = F<Hash>(range<int64_t>(0, kBatch) * (n / kBatch));
  const auto find = [&] { served.Find(keys, rows), DefaultStream<xpu>()->Wait(); };
  find();
  double slowest = 0;
  std::future<void> refreshing = std::async(std::launch::async, refresh);
  while (refreshing.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    slowest = std::max(slowest, Elapsed(find));
  refreshing.get();

  find();
  float first = 0;
  Copy(Tensor<cpu, 1>(&first, Shape1(1)), rows[0].Slice(0, 1));
  Check(first == Noise(1));
  return {{"ours", slowest}};
}

}  // namespace bench
