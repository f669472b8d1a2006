/// \file
/// The rows of a table that are nearest to each of some queries.
#pragma once

#include "search.h"
#include "serving_table.h"

namespace mshadow {
namespace kv {

/// The optional arguments of Nearest().
template <typename Device, typename Key>
struct NearestOptions {
  /// What is measured.
  Metric metric = Metric::kInnerProduct;
  /// Keys to leave out, query by query. They may repeat, and need not be in the table.
  Tensor<Device, 1, Key> excluded{};
  /// With `excluded`: those of query `q` are `excluded[offsets[q]]` up to `offsets[q + 1]`. Offsets
  /// that decrease or overrun are an error that the stream throws later.
  Tensor<Device, 1, int64_t> offsets{};
};

}  // namespace kv

namespace detail {

/// How a search is cut up to fit its scratch. With the quarter that an arena adds, and what the
/// selections take, the two budgets come to under 256 MB.
struct SearchBudget {
  int64_t bound_bytes = 120 << 20;
  int64_t scored_bytes = 48 << 20;

  int64_t Queries(int64_t k) const {
    const int64_t each = (2 * k + StripsToChoose(k) * kStripRows) * sizeof(Tagged<8>::Item);
    return Max<int64_t>(1, Min(kMostQueries, scored_bytes / each));
  }
  int64_t Strips(int64_t queries, bool excludes) const {
    const int64_t each = sizeof(float) + (excludes ? kStripRows / 8 : 0);
    return Max<int64_t>(1, bound_bytes / (queries * each));
  }
};

/// Item `i` writes one key and its score.
template <typename Key>
struct WriteNeighbours {
  Search<Key> search;
  Matrix<Key> keys;
  Matrix<float> scores;
  Divider k;
  FaultSink faults;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    const auto [y, place] = k(i);
    const auto item = search.best.Eval(y, place);
    const Scorer& scorer = search.scorer;
    const float merit = search.order.MeritOf(item);
    keys.REval(y, place) = search.order.KeyOf(item);
    scores.REval(y, place) = scorer.metric == kv::Metric::kDistance ? 0 - merit : merit;
    if (i == 0 && *scorer.extent > scorer.rows.rows)
      faults.Report(Fault::kOutgrown, *scorer.extent, scorer.rows.rows);
  }
};

template <typename T>
Matrix<T> RowsFrom(const Matrix<T>& matrix, int64_t first, int64_t count) {
  return {matrix.Row(first), count, matrix.cols, matrix.stride};
}

template <typename Device, typename Key>
QuantizedMatrix<float> RowsToSearch(const kv::ServingTable<Device, Key>& table) {
  return TableAccess<kv::ServingTable<Device, Key>>::template Rows<float>(table);
}

template <typename Device, typename Key, typename DType>
QuantizedMatrix<float> RowsToSearch(const kv::HashTable<Device, Key, DType>& table) {
  static_assert(std::is_same_v<Accumulator<DType>, float>, "rows must be float, half or bfloat16");
  const auto rows = TableAccess<kv::HashTable<Device, Key, DType>>::Engine(table).values();
  return {reinterpret_cast<uint8_t*>(rows.data), rows.rows, rows.cols,
          rows.stride * static_cast<int64_t>(sizeof(DType)), kRowTypeOf<DType>};
}

/// Searches all the table's strips, as many at a time as the budget allows.
template <typename Device, typename Key>
void SearchTable(Call<Device>& call, Search<Key> search, Exclusions<Key> exclusions,
                 const SearchBudget& budget) {
  const int64_t queries = search.best.rows;
  const int64_t all = Max<int64_t>(1, CeilDiv(search.scorer.rows.rows, kStripRows));
  const int64_t most = budget.Strips(queries, exclusions.size > 0);
  for (int64_t first = 0; first < all; first += most) {
    const ScratchScope::Frame frame(call);
    const int64_t strips = Min(most, all - first);
    search.scorer.first = exclusions.first_row = first * kStripRows;
    if (exclusions.size > 0) {
      const auto bits = ScratchMatrix<uint32_t>(call, queries, strips * kStripRows / 32);
      search.scorer.excluded = exclusions.bits = bits;
      call.Zero(bits.data, bits.rows * bits.cols * sizeof(uint32_t));
      ForEach(call, Max(exclusions.size, queries), exclusions);
    }
    SearchStrips(call, search, strips);
  }
}

template <typename Device, typename Key, typename Table, typename DType>
void FindNearest(const Tensor<Device, 2, Key>& keys, const Tensor<Device, 2, float>& scores,
                 const Table& table, const Tensor<Device, 2, DType>& queries,
                 const kv::NearestOptions<Device, Key>& options, const SearchBudget& budget) {
  static_assert(kIsReal<DType>, "queries must be real numbers");
  auto call = TableAccess<Table>::Lock(table).Read("kv::Nearest", keys.stream_);
  const QuantizedMatrix<float> rows = RowsToSearch(table);
  const index_t n = queries.size(0), k = keys.size(1);
  RequireWithin(call, "k", k, 0, kMostNeighbours);
  RequireWithin(call, "the metric", static_cast<int>(options.metric), 0, 2);
  RequireShape(call, "queries", queries, Shape2(n, static_cast<index_t>(rows.cols)));
  RequireShape(call, "keys", keys, Shape2(n, k));
  RequireShape(call, "scores", scores, Shape2(n, k));
  RequireTensors(call, options.excluded);
  if (options.excluded.size(0) > 0) RequireShape(call, "offsets", options.offsets, Shape1(n + 1));
  RequireApart(call, "keys and scores", keys, scores);
  RequireApart(call, "scores and queries", scores, queries);
  RequireApart(call, "keys and the excluded ones", keys, options.excluded);

  const Directory<Key> directory = TableAccess<Table>::Engine(table).directory().view();
  const Occupancy<Key>* occupancy = &directory.header->occupancy;
  Exclusions<Key> exclusions{options.excluded.dptr_, options.excluded.size(0),
                             options.offsets.dptr_, occupancy, call.faults()};
  for (int64_t first = 0; k > 0 && first < n; first += budget.Queries(k)) {
    const ScratchScope::Frame frame(call);
    const int64_t count = Min(budget.Queries(k), n - first);
    const auto padded = ScratchMatrix<float>(call, RoundUp(count, kQueryPadding),
                                             RoundUp(rows.cols, kQueryPadding));
    auto* squares = call.template Scratch<float>(padded.rows);
    ForEachRow(call, padded.rows, padded.cols,
               PadQuery<DType>{RowsFrom(PlanOf(queries), first, count), padded, squares});
    Search<Key> search{
        {rows, rows.Packs<Device>(Scorer::kPacket), &occupancy->extent, &occupancy->holes,
         directory.last_steps, 0, options.metric, padded, squares},
        directory.keys};
    search.best = ScratchMatrix<typename Search<Key>::Item>(call, count, k);
    exclusions.first_query = first;
    SearchTable(call, search, exclusions, budget);
    ForEach(
        call, count * k,
        WriteNeighbours<Key>{search, RowsFrom(PlanOf(keys), first, count),
                             RowsFrom(PlanOf(scores), first, count), Divider(k), call.faults()});
  }
  call.Finish();
}

}  // namespace detail

namespace kv {

/// Finds the `k` keys whose rows are nearest to each query, from the nearest on. It is exact: every
/// row counts, scores are computed in float, and ties go to the lower key. A row whose score is NaN
/// is passed over. Where a query has fewer than `k`, the rest have the key -1 and the worst score:
/// -infinity, or for a distance infinity.
///
/// It is a read of the table, on the stream of `keys`, and does not wait. Its scratch is under
/// 256 MB beside a copy of 256 queries. If it is captured in a graph and the table then outgrows
/// its capacity, a replay is an error that the stream throws later.
/// \param keys a row of `k` for each query, with `k` up to 1,024
/// \param scores likewise: the inner product, the cosine or the distance
/// \param table a ServingTable, or a HashTable of float, half or bfloat16
/// \param queries a row of the table's width for each query, of any real type
/// \param options the metric, and keys to leave out
/// \throws Error if shapes do not agree, `k` is too large, or a result overlaps an argument.
template <typename Device, typename Key, typename Table, typename DType>
void Nearest(const Tensor<Device, 2, Key>& keys, const Tensor<Device, 2, float>& scores,
             const Table& table, const Tensor<Device, 2, DType>& queries,
             const NearestOptions<Device, Key>& options = {}) {
  detail::FindNearest(keys, scores, table, queries, options, detail::SearchBudget());
}

}  // namespace kv
}  // namespace mshadow
