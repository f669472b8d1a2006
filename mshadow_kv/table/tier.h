/// \file
/// Rows in host memory: which belong there, and how they are read. The rows below a boundary are on
/// the GPU, so a key changes tier by changing its row number.
#pragma once

#include "../embedding/batch.h"
#include "../exec/copy_rows.h"
#include "../sort/segments.h"
#include "ledger.h"

namespace mshadow::detail {

/// Pairs of rows that change places.
struct Swaps {
  int32_t *hot, *cold;
  int64_t* count;
};

/// Pairs the highest scores in host memory with lower ones on the GPU, and swaps all but the rows.
template <typename Key>
struct PlanSwaps {
  Ledger<Key> ledger;
  int64_t boundary;
  int64_t most;
  Swaps swaps;
  uint32_t* counters;  ///< Scratch.

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    Census<Key> census = ledger.header->census;
    const int64_t on_host = census.extent - boundary;
    const auto heat = [&](int64_t row) { return Heat(row); };
    const auto chill = [&](int64_t i) { return ~Heat(boundary + i); };
    int64_t count = 0;
    if (on_host > 0) {
      const WideRank divide = SelectLowest(team, census.extent, heat, on_host, counters);
      count =
          Min(most, team.Count(on_host, [&](int64_t i) { return Heat(boundary + i) > divide; }));
    }
    team.Once([&] { *swaps.count = count; });
    if (count == 0) return;

    ListLowest(team, boundary, heat, count, 0, swaps.cold);
    ListLowest(team, on_host, chill, count, boundary, swaps.hot);
    team.ForEach(count, [&](int64_t j) { Swap(census.index, swaps.hot[j], swaps.cold[j]); });
    // Holes have moved too. Those on the GPU go on top, to be filled first.
    team.Enumerate(
        census.holes > 0 ? census.extent : 0, [&](int64_t row) { return !ledger.Live(row); },
        [&](int64_t row, bool hole, int64_t j) {
          if (hole) ledger.spare[census.holes - 1 - j] = static_cast<int32_t>(row);
        });
    census.candidates = 0;
    ledger.Commit(team, census);
  }

  /// Holes are the coldest, and of equal scores the one on the GPU stays there.
  MSHADOW_XINLINE WideRank Heat(int64_t row) const {
    const bool live = ledger.Live(row);
    return Wide(live ? ledger.scores[row] : 0, uint64_t{live} << 32 | static_cast<uint32_t>(~row));
  }

  template <typename Team, typename RankOf>
  MSHADOW_XINLINE void ListLowest(Team& team, int64_t n, const RankOf& rank_of, int64_t count,
                                  int64_t first, int32_t* rows) const {
    const WideRank bound = SelectLowest(team, n, rank_of, count, counters);
    team.Enumerate(
        n, [&](int64_t i) { return rank_of(i) <= bound; },
        [&](int64_t i, bool listed, int64_t j) {
          if (listed) rows[j] = static_cast<int32_t>(first + i);
        });
  }

  MSHADOW_XINLINE void Swap(const Index<Key>& index, int32_t hot, int32_t cold) const {
    index.Renumber(ledger.keys[hot], cold);
    if (ledger.Live(cold)) index.Renumber(ledger.keys[cold], hot);
    const auto swap = [&](auto* items) {
      const auto item = items[hot];
      items[hot] = items[cold];
      items[cold] = item;
    };
    swap(ledger.keys);
    swap(ledger.touched);
    if (ledger.scores != ledger.touched) swap(ledger.scores);
  }
};

/// A body for Map().
template <typename T>
struct SwapRows {
  Matrix<T> rows;
  Swaps swaps;

  template <int n>
  MSHADOW_XINLINE Packet<Packet<T, n>, 2> Load(int64_t j, int64_t x) const {
    if (j >= *swaps.count) return {};
    return {{rows.template Load<n>(swaps.hot[j], x), rows.template Load<n>(swaps.cold[j], x)}};
  }

  template <int n>
  MSHADOW_XINLINE void Store(int64_t j, int64_t x, const Packet<Packet<T, n>, 2>& both) const {
    if (j >= *swaps.count) return;
    rows.Store(swaps.cold[j], x, both[0]);
    rows.Store(swaps.hot[j], x, both[1]);
  }
};

/// A route that gathers rows in the order of their addresses, in which the bus is four times as
/// fast. It reads a row in host memory once; a second pass copies the `repeats`.
template <typename T, bool repeats>
struct InOrderRoute {
  Matrix<T> out, values, defaults;
  SortedBatch batch;
  int64_t boundary;

  /// This many stretches of the batch advance together, which keeps both tiers busy all the time.
  static constexpr int kStripes = 16;

  MSHADOW_XINLINE int64_t items() const { return RoundUp(out.rows, kStripes); }

  MSHADOW_XINLINE RowMove<T> operator()(int64_t item) const {
    const int64_t i = item % kStripes * CeilDiv(out.rows, kStripes) + item / kStripes;
    if (i >= out.rows) return {};
    const uint32_t row = batch.rows[i], position = batch.positions[i];
    const bool absent = row == batch.row_count;
    if (repeats != (i > 0 && row >= boundary && !absent && batch.rows[i - 1] == row)) return {};
    if (!repeats) return {absent ? defaults.Row(position) : values.Row(row), out.Row(position)};
    const int64_t first = FirstReached(0, i, [&](int64_t at) { return batch.rows[at] == row; });
    return {out.Row(batch.positions[first]), out.Row(position)};
  }

  // As a body for Map(), which keeps fewer rows in flight than CopyRows() does, and so more nearly
  // in order: a quarter faster over the bus.
  template <int n>
  MSHADOW_XINLINE Packet<T, n> Load(int64_t item, int64_t x) const {
    const T* from = (*this)(item).from;
    return from != nullptr ? LoadPacket<n>(from + x) : Packet<T, n>{};
  }
  template <int n>
  MSHADOW_XINLINE void Store(int64_t item, int64_t x, const Packet<T, n>& packet) const {
    if (T* to = (*this)(item).to) StorePacket(to + x, packet);
  }
};

}  // namespace mshadow::detail
