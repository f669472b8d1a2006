/// \file
/// The choice of victims in a full table.
#pragma once

#include <cmath>

#include "intake.h"

namespace mshadow::detail {

/// The first half of an intake, and the eviction of exactly the keys that rank lowest, by score and
/// then by key, among those that the batch did not touch.
///
/// They are picked from *candidates*: all rows up to a cutoff that a sample suggests. Finding those
/// takes a pass over every score, so they are kept for later calls. They stay complete, because
/// scores only rise and new keys only take candidates' rows; whatever breaks that drops them.
template <typename Key>
struct Evict {
  static constexpr WideRank kNoCutoff = ~WideRank{0};

  Intake<Key> intake;
  Listing<Key> evicted;
  Demand<Key>* result;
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

  template <typename Device>
  static Evict InScratch(Call<Device>& call, const Intake<Key>& intake,
                         const Listing<Key>& evicted) {
    const int64_t rows = intake.max_size;
    const int64_t most = Min(2 * Aim(intake.n, rows), rows) + SampleSize(rows);
    return {intake,
            evicted,
            call.template Scratch<Demand<Key>>(1),
            most,
            call.template Scratch<int32_t>(most),
            call.template Scratch<int32_t>(most),
            call.template Scratch<WideRank>(most),
            call.template Scratch<uint32_t>(kSelectCounters)};
  }

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    Demand<Key> demand = intake.Survey(team);
    const int64_t shortage = int64_t{demand.wanted} - demand.census.room();
    if (shortage > 0 && demand.census.size() > 0 && intake.Evicts(demand.census)) {
      const int64_t eligible = FindEligible(team, &demand.census, shortage);
      demand.victims = Min(shortage, eligible);
      if (demand.victims > 0) Remove(team, demand, eligible);
    }
    team.Once([&] {
      *result = demand;
      *evicted.count = demand.victims;
    });
  }

  MSHADOW_XINLINE static uint64_t KeyRank(Key key) {
    return static_cast<uint64_t>(key) ^ (std::is_signed_v<Key> ? kSignBit<uint64_t> : 0);
  }
  MSHADOW_XINLINE WideRank RankOf(int64_t row) const {
    return Wide(intake.ledger.scores[row], KeyRank(intake.ledger.keys[row]));
  }

  /// `RankOf(row) <= cutoff`, which reads the row's key only on a tie, and does not branch.
  MSHADOW_XINLINE bool Within(int64_t row, WideRank cutoff) const {
    const uint64_t score = intake.ledger.scores[row];
    return Wide(score, KeyRank(intake.ledger.keys[score == cutoff >> 64 ? row : 0])) <= cutoff;
  }

  /// Lists, with their ranks, rows that may go: at least the `shortage` lowest, or all there are.
  template <typename Team>
  MSHADOW_XINLINE int64_t FindEligible(Team& team, Census<Key>* census, int64_t shortage) const {
    const Ledger<Key>& ledger = intake.ledger;
    const bool keeps = census->room() == 0;
    int32_t* candidates = keeps ? ledger.spare : unkept_candidates;
    int64_t count = census->candidates;
    WideRank cutoff = ledger.header->cutoff;
    for (int attempt = 0;; ++attempt) {
      if (0 < count && count <= most_candidates) {
        const int64_t eligible = team.template Collect<kScansInFlight>(
            count,
            [&](int64_t i) {
              const uint64_t touched = ledger.touched[candidates[i]];
              return Within(candidates[i], cutoff) & (touched != 0) & (touched != census->step);
            },
            [&](int64_t i, int64_t j) { ranks[j] = RankOf(eligible_rows[j] = candidates[i]); });
        if (eligible >= shortage || cutoff == kNoCutoff) {
          census->candidates = keeps ? static_cast<int32_t>(count) : 0;
          team.Once([&] { ledger.header->cutoff = cutoff; });
          return eligible;
        }
      }
      // Holes and the batch's own rows can crowd out a first try, but not a second.
      cutoff =
          Cutoff(team, *census, Aim(attempt == 0 ? shortage : intake.n, census->extent), attempt);
      count = team.template Collect<2 * kScansInFlight>(
          census->extent, [&](int64_t row) { return Within(row, cutoff); },
          [&](int64_t row, int64_t j) {
            if (j < most_candidates) candidates[j] = static_cast<int32_t>(row);
          });
    }
  }

  /// A rank that about `aim` rows do not exceed.
  template <typename Team>
  MSHADOW_XINLINE WideRank Cutoff(Team& team, const Census<Key>& census, int64_t aim,
                                  int attempt) const {
    const int64_t samples = SampleSize(census.extent);
    if (Max(aim, samples) >= census.extent) return kNoCutoff;
    team.ForEach(samples,
                 [&](int64_t i) { ranks[i] = RankOf(HomeOf(Mix(attempt, i), census.extent)); });
    return Select(team, samples, CeilDiv(aim * samples, census.extent));
  }

  template <typename Team>
  MSHADOW_XINLINE WideRank Select(Team& team, int64_t count, int64_t m) const {
    return SelectLowest(team, count, [&](int64_t i) { return ranks[i]; }, m, counters);
  }

  template <typename Team>
  MSHADOW_XINLINE void Remove(Team& team, const Demand<Key>& demand, int64_t eligible) const {
    const WideRank bound = Select(team, eligible, demand.victims);
    team.template Collect<kScansInFlight>(
        eligible, [&](int64_t i) { return ranks[i] <= bound; },
        [&](int64_t i, int64_t j) { evicted.rows[j] = eligible_rows[i]; });
    team.ForEach(demand.victims, [&](int64_t j) {
      const int32_t row = evicted.rows[j];
      evicted.Put(j, intake.ledger, row);
      demand.census.index.Remove(intake.ledger.keys[row]);
    });
  }
};

}  // namespace mshadow::detail
