/// \file
/// Which rows belong in host memory. Those below a boundary are on the GPU, so a key changes tier
/// by changing its row number.
#pragma once

#include "../expr/matrix.h"
#include "../sort/batch_set.h"
#include "directory.h"

namespace mshadow::detail {

/// Pairs of rows that change places.
struct Swaps {
  int32_t *hot, *cold;
  int64_t* count;
};

/// What the programs that plan swaps share. They swap all but the rows themselves.
template <typename Key>
struct SwapPlanner {
  Directory<Key> directory;
  int64_t boundary;
  int64_t most;
  Swaps swaps;
  uint32_t* counters;  ///< Scratch.

  /// For the first `count` pairs.
  template <typename Team>
  MSHADOW_XINLINE void Apply(Team& team, Occupancy<Key> occupancy, int64_t count) const {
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

  /// Item `i` is row `first + i * stride`.
  template <typename Team, typename RankOf>
  MSHADOW_XINLINE void ListLowest(Team& team, int64_t n, const RankOf& rank_of, int64_t count,
                                  int32_t* rows, int64_t first, int64_t stride = 1) const {
    const WideRank bound = SelectLowest(team, n, rank_of, count, counters);
    team.Enumerate(
        n, [&](int64_t i) { return rank_of(i) <= bound; },
        [&](int64_t i, bool listed, int64_t j) {
          if (listed) rows[j] = static_cast<int32_t>(first + i * stride);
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

/// Pairs the highest scores in host memory with lower ones on the GPU.
template <typename Key>
struct PlanRebalance : SwapPlanner<Key> {
  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    const Occupancy<Key> occupancy = this->directory.header->occupancy;
    const int64_t boundary = this->boundary, on_host = occupancy.extent - boundary;
    const auto heat = [&](int64_t row) { return this->Heat(row); };
    const auto chill = [&](int64_t i) { return ~heat(boundary + i); };
    int64_t count = 0;
    if (on_host > 0) {
      const WideRank divide = SelectLowest(team, occupancy.extent, heat, on_host, this->counters);
      count = Min(this->most,
                  team.Count(on_host, [&](int64_t i) { return heat(boundary + i) > divide; }));
    }
    team.Once([&] { *this->swaps.count = count; });
    if (count == 0) return;
    this->ListLowest(team, boundary, heat, count, this->swaps.cold, 0);
    this->ListLowest(team, on_host, chill, count, this->swaps.hot, boundary);
    this->Apply(team, occupancy, count);
  }
};

/// Pairs a batch's rows in host memory with the coldest of a sample of the others on the GPU.
template <typename Key>
struct PlanPrefetch : SwapPlanner<Key> {
  /// For each row that comes. So those that go are among the coldest eighth or so.
  static constexpr int64_t kSamples = 8;

  const Key* keys;
  int64_t n;
  // Scratch.
  BatchSet<Key> set;
  int32_t* rows;
  bool* wanted;  ///< Whether the batch has a row of the sample; SampleSize(n) of them.

  /// It allows for the batch's own rows.
  MSHADOW_XINLINE int64_t SampleSize(int64_t count) const {
    return Min(this->boundary, n + kSamples * count);
  }

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    const Occupancy<Key> occupancy = this->directory.header->occupancy;
    team.ForEach(n, [&](int64_t i) { set.Clear(i, n), set.Enlist(i); });
    int64_t count = team.Enumerate(
        n,
        [&](int64_t i) {
          rows[i] = set.Add(i) ? occupancy.index.Find(keys[i]) : kNoRow;
          return rows[i] >= this->boundary;
        },
        [&](int64_t i, bool on_host, int64_t j) {
          if (on_host && j < this->most) this->swaps.hot[j] = rows[i];
        });
    const int64_t samples = count > 0 ? SampleSize(count) : 0;
    const auto stride = static_cast<int32_t>(this->boundary / Max<int64_t>(samples, 1));
    const auto first = static_cast<int32_t>(this->directory.header->version % stride);
    team.ForEach(samples, [&](int64_t k) { wanted[k] = false; });
    const int64_t spared = team.Count(count > 0 ? n : 0, [&](int64_t i) {
      const bool sampled = rows[i] >= 0 && rows[i] % stride == first && rows[i] / stride < samples;
      if (sampled) wanted[rows[i] / stride] = true;
      return sampled;
    });
    count = Min(Min(count, this->most), samples - spared);
    team.Once([&] { *this->swaps.count = count; });
    if (count == 0) return;
    const auto heat = [&](int64_t k) {
      return wanted[k] ? ~WideRank{0} : this->Heat(first + k * stride);
    };
    this->ListLowest(team, samples, heat, count, this->swaps.cold, first, stride);
    this->Apply(team, occupancy, count);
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
