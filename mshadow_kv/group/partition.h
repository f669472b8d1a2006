/// \file
/// A lookup's distinct keys, by table and then by the shard that owns them.
#pragma once

#include "../table/partition.h"
#include "lookup.h"

namespace mshadow::detail {

/// The tables of a lookup, for ListDistinct().
template <typename Key, typename DType>
struct LookupTables {
  LookupView<Key, DType> lookup;
  bool counting;

  MSHADOW_XINLINE TableSlice<Key> operator()(const BatchSet<Key>& set, int64_t i) const {
    const LookupRecord<Key>& record = lookup.record;
    if (i >= lookup.used()) return {set.Slice(0, 0, counting), 0, 1, 0, /*left_out=*/true};
    const uint32_t t = lookup.group.features[record.bags(record.bag_of[i]).quotient].table;
    const uint32_t first = record.table_starts[t], count = record.table_starts[t + 1] - first;
    return {set.Slice(first, count, counting), first, count, t,
            /*left_out=*/record.rows[i] == kPaddingRow};
  }
};

/// Notes where each table's distinct keys start.
template <typename Key, typename DType>
struct PlaceDistinct {
  LookupView<Key, DType> lookup;
  int64_t* sizes;
  int64_t shards;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    const LookupRecord<Key>& record = lookup.record;
    const int64_t tables = lookup.group.table_count;
    const uint32_t total = team.Scan(
        tables * shards, [&](int64_t i) { return static_cast<uint32_t>(sizes[i]); },
        [&](int64_t i, uint32_t before) {
          if (i % shards != 0) return;
          record.place_starts[i / shards] = before;
          record.versions[i / shards] = 0;  // Its rows are no table's any more.
        });
    team.Once([&] { record.place_starts[tables] = total; });
    if (!record.valid()) team.ForEach(tables * shards, [&](int64_t i) { sizes[i] = -1; });
  }
};

/// Spoils a partitioned lookup that is given fewer rows than it has distinct keys.
template <typename Key, typename DType>
struct CheckPlaces {
  LookupView<Key, DType> lookup;
  int64_t rows;
  FaultSink faults;

  MSHADOW_XINLINE void operator()(int64_t /*i*/) const {
    const uint32_t distinct = lookup.record.place_starts[lookup.group.table_count];
    if (distinct <= rows) return;
    lookup.record.flags->invalid = 1;
    faults.Report(Fault::kTooFewRows, distinct, rows);
  }
};

}  // namespace mshadow::detail
