/// \file
/// The programs that insert a batch, and that count the keys it would add.
#pragma once

#include <cmath>

#include "../exec/divider.h"
#include "../expr/elementwise.h"
#include "batch_insert.h"

namespace mshadow::detail {

/// A whole insert, or its second half, and then the first contents of the new rows.
template <typename Key, typename DType>
struct InsertKeys {
  /// The threads that fill a row. Eight elements each spread the cost of finding it, but a GPU's
  /// store should cover a whole sector, which the memory then need not read first.
  template <typename Device>
  static int64_t ThreadsFor(int64_t width) {
    constexpr int64_t kShare = 8, kSector = Device::kDevCPU ? 1 : 32 / sizeof(DType);
    return Max(CeilDiv(width, kShare), Min(width, kSector));
  }

  BatchInsert<Key> insert;
  const Misses<Key>* looked_up;  ///< Null if the first half has yet to run.
  Matrix<DType> values;
  Matrix<float> state;  ///< Empty if the caller writes it.
  Divider threads_a_row;
  kv::Initializer initializer;
  uint64_t seed;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) {
    insert.ApplyCount(team);
    const int64_t added =
        insert.AddNewKeys(team, looked_up != nullptr ? *looked_up : insert.LookUp(team));
    const auto cols = static_cast<int32_t>(insert.overwrites ? 0 : values.cols);
    const auto step = static_cast<int32_t>(threads_a_row.divisor());
    if (added == 0 || cols + state.cols == 0) return;
    team.ForEach(added * step, [&](int64_t item) {
      const auto [j, first] = threads_a_row(item);
      const uint32_t i = insert.new_positions[j];
      const auto key = static_cast<uint64_t>(insert.keys[i]);
      const int32_t row = insert.rows[i];
      // Copies, which no store can change, let the key be hashed once for the row.
      const kv::Initializer fill = insert.initializes ? initializer : kv::Initializer();
      const uint64_t own_seed = seed;
      DType* to = values.Row(row);
      MSHADOW_ROLLED
      for (auto x = static_cast<int32_t>(first); x < cols; x += step) {
        const float value = fill(own_seed, key, x);
        to[x] = Round<DType>::Map(kIsReal<DType> ? value : nearbyintf(value));
      }
      MSHADOW_ROLLED
      for (int64_t x = first; x < state.cols; x += step) state.REval(row, x) = 0;
    });
  }
};

/// A batch's distinct keys that the table lacks, by where they would go.
struct NewKeys {
  int64_t admitted, waiting;
};

/// Finds those, and changes nothing in the table.
template <typename Key>
struct CountNewKeys {
  BatchInsert<Key> insert;
  NewKeys* result;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) {
    insert.ApplyCount(team);
    const Index<Key> index = insert.directory.header->occupancy.index;
    const int64_t n = insert.n;
    int64_t distinct = team.Count(n, [&](int64_t i) { return insert.Find(index, i) == kNoRow; });
    int64_t admitted = distinct;
    if (distinct > 0) {
      const BatchSet<Key> set = insert.EnlistAbsent(team, distinct);
      admitted = distinct =
          team.Count(n, [&](int64_t i) { return insert.Absent(i) && set.Add(i); });
    }
    if (distinct > 0 && insert.admission.active()) {
      admitted = team.Count(n, [&](int64_t i) {
        return insert.Absent(i) && insert.batch.IsFirst(i) && insert.Admits(i);
      });
    }
    team.Once([&] { *result = {admitted, distinct - admitted}; });
  }
};

}  // namespace mshadow::detail
