/// \file
/// The choice of victims in a full table.
#pragma once

#include <cmath>

#include "insert.h"

namespace mshadow::detail {

/// The first half of an insert, and the eviction of exactly the keys that rank lowest, by score and
/// then by key, among those that the batch did not touch.
///
/// They are picked from *candidates*: all rows up to a cutoff that a sample suggests. Finding those
/// takes a pass over every score, so they are kept for later calls. They stay complete, because
/// scores only rise and new keys only take candidates' rows; whatever breaks that drops them.
template <typename Key>
struct Evict {
  static constexpr WideRank kNoCutoff = ~WideRank{0};

  BatchInsert<Key> insert;
  Listing<Key> evicted;
  Misses<Key>* result;
  int64_t most_candidates;
  // Scratch. The arrays have `most_candidates` items.
  int32_t *unkept_candidates, *eligible_rows;
  WideRank* ranks;
  uint32_t* counters;

  /// A sample of one row in 1,024 costs little beside the pass, and a small table needs more.
  MSHADOW_XINLINE static int64_t SampleSize(int64_t rows) {
    return Max<int64_t>(rows / 1024, 4096);
  }

  /// How many candidates to aim for. The margins allow for the sample's error, and the root
  /// balances the cost of the passes against that of going through the candidates in each call.
  MSHADOW_XINLINE static int64_t Aim(int64_t victims, int64_t rows) {
    const auto root =
        static_cast<int64_t>(sqrtf(static_cast<float>(victims) * static_cast<float>(rows)));
    return victims + victims / 8 + root / 8 + 64 * rows / SampleSize(rows);
  }

  /// Where the device alone knows a batch's length, InScratch() would take no more than this for
  /// each key, and FixedCandidates(): a root of `a * b` is at most `(14 * a + b / 14) / 2`.
  static constexpr int64_t kCandidatesPerKey = 4;
  static int64_t FixedCandidates(int64_t rows) {
    return Min(2 * Aim(0, rows) + rows / 100 + 1, rows) + SampleSize(rows);
  }

  template <typename Device>
  static Evict InScratch(Call<Device>& call, const BatchInsert<Key>& insert,
                         const Listing<Key>& evicted) {
    const int64_t rows = insert.evicts_at;
    const int64_t most = Min(2 * Aim(insert.n, rows), rows) + SampleSize(rows);
    return {insert,
            evicted,
            call.template Scratch<Misses<Key>>(1),
            most,
            call.template Scratch<int32_t>(most),
            call.template Scratch<int32_t>(most),
            call.template Scratch<WideRank>(most),
            call.template Scratch<uint32_t>(kSelectCounters)};
  }

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) {
    insert.ApplyCount(team);
    const Misses<Key> misses = insert.LookUp(team);
    // Stored now, as the choice of victims has no registers to spare.
    team.Once([&] { *result = misses, *evicted.count = 0; });
    const Occupancy<Key>& occupancy = misses.occupancy;
    const int64_t shortage = int64_t{misses.new_keys} - occupancy.room();
    if (shortage <= 0 || occupancy.size() == 0 || !insert.Evicts(occupancy)) return;
    const int64_t eligible = FindEligible(team, occupancy, shortage);
    const int64_t victims = Min(shortage, eligible);
    team.Once([&] { *evicted.count = result->victims = static_cast<uint32_t>(victims); });
    if (victims > 0) Remove(team, victims, eligible);
  }

  MSHADOW_XINLINE static uint64_t KeyRank(Key key) {
    return static_cast<uint64_t>(key) ^ (std::is_signed_v<Key> ? kSignBit<uint64_t> : 0);
  }
  MSHADOW_XINLINE WideRank RankOf(int64_t row) const {
    return Wide(insert.directory.scores[row], KeyRank(insert.directory.keys[row]));
  }

  /// `RankOf(row) <= cutoff`, which reads the row's key only on a tie, and does not branch.
  MSHADOW_XINLINE bool Within(int64_t row, WideRank cutoff) const {
    const uint64_t score = insert.directory.scores[row];
    return Wide(score, KeyRank(insert.directory.keys[score == cutoff >> 64 ? row : 0])) <= cutoff;
  }

  /// Lists, with their ranks, rows that may go: at least the `shortage` lowest, or all there are.
  template <typename Team>
  MSHADOW_XINLINE int64_t FindEligible(Team& team, const Occupancy<Key>& occupancy,
                                       int64_t shortage) const {
    const Directory<Key>& directory = insert.directory;
    const bool keeps = occupancy.room() == 0;
    const Column<int32_t> candidates =
        keeps ? directory.spare : Column<int32_t>::Of(unkept_candidates);
    int64_t count = occupancy.candidates;
    WideRank cutoff = directory.header->cutoff;
    for (int attempt = 0;; ++attempt) {
      if (0 < count && count <= most_candidates) {
        // Each test has several loads, and more of them would spill registers.
        const int64_t eligible = team.template Collect<kScansInFlight / 2>(
            count,
            [&](int64_t i) {
              const uint64_t step = directory.last_steps[candidates[i]];
              return Within(candidates[i], cutoff) & (step != 0) & (step != occupancy.step);
            },
            [&](int64_t i, int64_t j) { ranks[j] = RankOf(eligible_rows[j] = candidates[i]); });
        if (eligible >= shortage || cutoff == kNoCutoff) {
          team.Once([&] {
            result->occupancy.candidates = keeps ? static_cast<int32_t>(count) : 0;
            directory.header->cutoff = cutoff;
          });
          return eligible;
        }
      }
      // Holes and the batch's own rows can crowd out a first try, but not a second.
      cutoff = Cutoff(team, occupancy, Aim(attempt == 0 ? shortage : insert.n, occupancy.extent),
                      attempt);
      count = team.template Collect<2 * kScansInFlight>(
          occupancy.extent, [&](int64_t row) { return Within(row, cutoff); },
          [&](int64_t row, int64_t j) {
            if (j < most_candidates) candidates[j] = static_cast<int32_t>(row);
          });
    }
  }

  /// A rank that about `aim` rows do not exceed.
  template <typename Team>
  MSHADOW_XINLINE WideRank Cutoff(Team& team, const Occupancy<Key>& occupancy, int64_t aim,
                                  int attempt) const {
    const int64_t samples = SampleSize(occupancy.extent);
    if (Max(aim, samples) >= occupancy.extent) return kNoCutoff;
    team.ForEach(samples,
                 [&](int64_t i) { ranks[i] = RankOf(HomeOf(Mix(attempt, i), occupancy.extent)); });
    return Select(team, samples, CeilDiv(aim * samples, occupancy.extent));
  }

  template <typename Team>
  MSHADOW_XINLINE WideRank Select(Team& team, int64_t count, int64_t m) const {
    return SelectLowest(team, count, [&](int64_t i) { return ranks[i]; }, m, counters);
  }

  template <typename Team>
  MSHADOW_XINLINE void Remove(Team& team, int64_t victims, int64_t eligible) const {
    const WideRank bound = Select(team, eligible, victims);
    team.template Collect<kScansInFlight>(
        eligible, [&](int64_t i) { return ranks[i] <= bound; },
        [&](int64_t i, int64_t j) { evicted.rows[j] = eligible_rows[i]; });
    const Index<Key> index = insert.directory.header->occupancy.index;
    team.ForEach(victims, [&](int64_t j) {
      const int32_t row = evicted.rows[j];
      evicted.Put(j, insert.directory, row);
      index.Remove(insert.directory.keys[row]);
    });
  }
};

}  // namespace mshadow::detail
