/// \file
/// How a batch's new keys get their rows.
#pragma once

#include "../exec/team.h"
#include "../expr/elementwise.h"
#include "../sort/batch_set.h"
#include "lookup.h"
#include "options.h"

namespace mshadow::detail {

/// Gives every key of a batch its row number, adding the absent ones in the order in which they
/// first appear. A batch with none is a single pass of lookups.
template <typename Key, typename DType>
struct AdmitKeys {
  TableHeader<Key>* header;
  const Key* keys;
  int32_t* rows;
  int64_t n;
  uint32_t* slots;      ///< Scratch for a BatchSet of `n` keys.
  uint32_t* newcomers;  ///< Scratch for `n` positions.
  Matrix<DType> values;
  Matrix<float> state;
  Divider values_width, state_width;
  bool initialize;  ///< False if the caller writes the new rows itself.
  kv::Initializer initializer;
  uint64_t seed;
  SizeReport report;
  FaultSink faults;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    const TableHeader<Key> table = *header;
    const int64_t missing =
        team.Count(n, [&](int64_t i) { return (rows[i] = table.index.Find(keys[i])) == kNoRow; });
    const int64_t size = table.size + (missing > 0 ? AddMissing(team, table, missing) : 0);
    team.Once([&] {
      header->size = static_cast<int32_t>(size);
      report.Publish(size);
    });
  }

  template <typename Team>
  MSHADOW_XINLINE int64_t AddMissing(Team& team, const TableHeader<Key>& table,
                                     int64_t missing) const {
    const BatchSet<Key, Keep::kFirst> set(keys, slots, missing);
    team.ForEach(missing, [&](int64_t share) { set.Clear(share); });
    team.ForEach(n, [&](int64_t i) {
      if (rows[i] == kNoRow) set.Add(i);
    });
    const int64_t distinct = team.Enumerate(
        n, [&](int64_t i) { return rows[i] == kNoRow && set.Kept(i) == i; },
        [&](int64_t i, bool first, int64_t before) {
          if (first) newcomers[before] = static_cast<uint32_t>(i);
        });

    const int64_t added = Min<int64_t>(distinct, table.capacity - table.size);
    if (added < distinct) {
      team.Once([&] { faults.Report(Fault::kTableFull, distinct - added, table.capacity); });
    }
    team.ForEach(added, [&](int64_t j) {
      const auto row = static_cast<int32_t>(table.size + j);
      table.index.Add(keys[newcomers[j]], row);
      rows[newcomers[j]] = row;
    });
    if (distinct < missing) {
      team.ForEach(n, [&](int64_t i) {
        if (rows[i] != kNoRow) return;
        if (const int64_t first = set.Kept(i); first != i) rows[i] = rows[first];
      });
    }
    ResetRows(team, added);
    return added;
  }

  template <typename Team>
  MSHADOW_XINLINE void ResetRows(Team& team, int64_t added) const {
    if (initialize) {
      team.ForEach(added * values.cols, [&](int64_t item) {
        const auto [j, x] = values_width(item);
        const float value = initializer(seed, static_cast<uint64_t>(keys[newcomers[j]]), x);
        values.REval(rows[newcomers[j]], x) = Cast<DType>::Map(value);
      });
    }
    if (state.cols > 0) {
      team.ForEach(added * state.cols, [&](int64_t item) {
        const auto [j, x] = state_width(item);
        state.REval(rows[newcomers[j]], x) = 0;
      });
    }
  }
};

}  // namespace mshadow::detail
