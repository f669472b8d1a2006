/// \file
/// Which rows belong in host memory. Those below a boundary are on the GPU, so a key changes tier
/// by changing its row number.
#pragma once

#include "../expr/matrix.h"
#include "directory.h"

namespace mshadow::detail {

/// Pairs of rows that change places.
struct Swaps {
  int32_t *hot, *cold;
  int64_t* count;
};

/// Pairs the highest scores in host memory with lower ones on the GPU, and swaps all but the rows.
template <typename Key>
struct PlanSwaps {
  Directory<Key> directory;
  int64_t boundary;
  int64_t most;
  Swaps swaps;
  uint32_t* counters;  ///< Scratch.

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    Occupancy<Key> occupancy = directory.header->occupancy;
    const int64_t on_host = occupancy.extent - boundary;
    const auto heat = [&](int64_t row) { return Heat(row); };
    const auto chill = [&](int64_t i) { return ~Heat(boundary + i); };
    int64_t count = 0;
    if (on_host > 0) {
      const WideRank divide = SelectLowest(team, occupancy.extent, heat, on_host, counters);
      count =
          Min(most, team.Count(on_host, [&](int64_t i) { return Heat(boundary + i) > divide; }));
    }
    team.Once([&] { *swaps.count = count; });
    if (count == 0) return;

    ListLowest(team, boundary, heat, count, 0, swaps.cold);
    ListLowest(team, on_host, chill, count, boundary, swaps.hot);
    team.ForEach(count, [&](int64_t j) { Swap(occupancy.index, swaps.hot[j], swaps.cold[j]); });
    // Holes have moved too. Those on the GPU go on top, to be filled first.
    team.Enumerate(
        occupancy.holes > 0 ? occupancy.extent : 0,
        [&](int64_t row) { return !directory.Live(row); },
        [&](int64_t row, bool hole, int64_t j) {
          if (hole) directory.spare[occupancy.holes - 1 - j] = static_cast<int32_t>(row);
        });
    occupancy.candidates = 0;
    directory.Commit(team, occupancy);
  }

  /// Holes are the coldest, and of equal scores the one on the GPU stays there.
  MSHADOW_XINLINE WideRank Heat(int64_t row) const {
    const bool live = directory.Live(row);
    return Wide(live ? directory.scores[row] : 0,
                uint64_t{live} << 32 | static_cast<uint32_t>(~row));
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
    index.Renumber(directory.keys[hot], cold);
    if (directory.Live(cold)) index.Renumber(directory.keys[cold], hot);
    SwapItems(directory.keys[hot], directory.keys[cold]);
    SwapItems(directory.last_steps[hot], directory.last_steps[cold]);
    if (directory.HasOwnScores()) SwapItems(directory.scores[hot], directory.scores[cold]);
    if (directory.changes.active()) directory.changes.Swap(hot, cold);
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

}  // namespace mshadow::detail
