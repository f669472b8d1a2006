/// \file
/// The choice of victims in a full table.
#pragma once

#include <cmath>

#include "../sort/sample_sort.h"
#include "batch_insert.h"

namespace mshadow::detail {

/// The first half of an insert, and the eviction of exactly the keys that rank lowest, by score and
/// then by key, among those that the batch did not touch.
///
/// They are picked from *candidates*: all rows up to a cutoff that a sample suggests. Finding those
/// takes a pass over every score, so they are kept for later calls. They stay complete, because
/// scores only rise and new keys only take candidates' rows; whatever breaks that drops them.
///
/// Under LRU a row that is touched outranks them all, so the others keep their order. If they will
/// last for several calls they are sorted into a *queue*, whose victims need no choosing.
template <typename Key>
struct Evict {
  static constexpr WideRank kNoCutoff = ~WideRank{0};
  /// How many calls a queue should last. Sorting costs as much as choosing a few times.
  static constexpr int64_t kFewestSteps = 6, kMostSteps = 128;
  static constexpr uint64_t kKeyFlip = std::is_signed_v<Key> ? kSignBit<uint64_t> : 0;

  BatchInsert<Key> insert;
  Listing<Key> evicted;
  Misses<Key>* result;
  int64_t most_candidates;
  // Scratch. The arrays have `most_candidates` items.
  int32_t *unkept_candidates, *eligible_rows;
  WideRank* ranks;
  uint32_t* counters;
  /// Whether to renew a queue that is half used. Tables that share a launch do so together, as a
  /// step takes as long as its slowest table.
  bool renews = false;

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
    // Long queues are seldom renewed, and their sort needs as much room again.
    const int64_t queue = Min(2 * SampleSort::kMostItems, kMostSteps * insert.n);
    const int64_t most = Min(Max(2 * Aim(insert.n, rows), queue), rows) + SampleSize(rows);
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
    PrefetchQueue(team);
    const Misses<Key> misses = insert.LookUp(team);
    // Stored now, as the choice of victims has no registers to spare.
    team.Once([&] { *result = misses, *evicted.count = 0; });
    const Occupancy<Key>& occupancy = misses.occupancy;
    const int64_t shortage = int64_t{misses.new_keys} - occupancy.room();
    if (shortage <= 0 || occupancy.size() == 0 || !insert.Evicts(occupancy)) return;
    const bool queued = insert.directory.header->queue.step != 0;
    const int64_t taken = queued ? Dequeue(team, occupancy, shortage) : 0;
    int64_t more = 0;
    if (taken < shortage) {
      const int64_t eligible =
          FindEligible(team, occupancy, shortage - taken, queued ? 0 : occupancy.candidates,
                       QueueAim(occupancy, shortage));
      more = Min(shortage - taken, eligible);
      if (MayQueue(occupancy) && kFewestSteps * shortage <= eligible &&
          eligible <= LongestQueue()) {
        Enqueue(team, occupancy, more, eligible);
      } else if (more > 0) {
        Choose(team, more, eligible);
      }
      RemoveChosen(team, occupancy, taken, more);
    }
    team.Once([&] { *evicted.count = result->victims = static_cast<uint32_t>(taken + more); });
  }

  /// Scores that saturate would tie with those of later steps.
  MSHADOW_XINLINE bool MayQueue(const Occupancy<Key>& occupancy) const {
    return occupancy.room() == 0 &&
           (!insert.directory.HasOwnScores() ||
            (insert.scores_steps && insert.directory.header->score_offset < kSignBit<uint64_t>));
  }

  /// The sort takes the other half of the scratch.
  MSHADOW_XINLINE int64_t LongestQueue() const {
    return Min(most_candidates / 2, SampleSort::kMostItems);
  }

  /// The threads that a short batch leaves idle start to load what Dequeue() will need.
  template <typename Team>
  MSHADOW_XINLINE void PrefetchQueue([[maybe_unused]] Team& team) const {
#ifdef __CUDA_ARCH__
    const Directory<Key>& directory = insert.directory;
    const Occupancy<Key>& occupancy = directory.header->occupancy;
    const int64_t first = RoundUp(insert.n, 32);
    team.ForEachUnsynced(insert.n <= insert.kTinyBatch ? first + insert.n : 0, [&](int64_t i) {
      const int64_t left = occupancy.candidates - 1 - (i - first);
      if (i < first || left < 0 || directory.header->queue.step == 0) return;
      const int32_t row = directory.spare[left];
      PrefetchSector(&directory.last_steps[row]);
      occupancy.index.Prefetch(directory.keys[row]);
    });
#endif
  }

  /// Evicts up to `shortage` untouched rows from the end of the queue, and returns how many.
  template <typename Team>
  MSHADOW_XINLINE int64_t Dequeue(Team& team, const Occupancy<Key>& occupancy,
                                  int64_t shortage) const {
    const Directory<Key>& directory = insert.directory;
    const uint64_t since = directory.header->queue.step;
    int64_t count = occupancy.candidates, taken = 0;
    if (renews && 2 * count < directory.header->queue.length) return 0;
    for (int64_t reach = shortage + shortage / 2 + 256; taken < shortage && count > 0; reach *= 2) {
      const int64_t window = Min(count, reach);
      taken += team.Enumerate(
          window,
          [&](int64_t i) { return directory.last_steps[directory.spare[count - 1 - i]] < since; },
          [&](int64_t i, bool untouched, int64_t before) {
            if (!untouched || taken + before >= shortage) return;
            const int64_t left = count - 1 - i;
            const int32_t row = directory.spare[left];
            const Key key = directory.keys[row];
            evicted.Put(taken + before, row, key, directory.scores[row]);
            directory.last_steps[row] = occupancy.step;  // In case the queue runs out.
            occupancy.index.Remove(key);
            if (taken + before + 1 < shortage) return;
            result->occupancy.candidates = static_cast<int32_t>(left);
            directory.header->queue.low = left < 2 * shortage;
          });
      count -= window;
    }
    return Min(taken, shortage);
  }

  MSHADOW_XINLINE static uint64_t KeyRank(Key key) { return static_cast<uint64_t>(key) ^ kKeyFlip; }
  MSHADOW_XINLINE WideRank RankOf(int64_t row) const {
    return Wide(insert.directory.scores[row], KeyRank(insert.directory.keys[row]));
  }

  /// Lists, with their ranks, rows that may go: at least the `shortage` lowest, or all there are.
  /// It starts from `count` candidates that were kept.
  template <typename Team>
  MSHADOW_XINLINE int64_t FindEligible(Team& team, const Occupancy<Key>& occupancy,
                                       int64_t shortage, int64_t count, int64_t queue_aim) const {
    const Directory<Key>& directory = insert.directory;
    const bool keeps = occupancy.room() == 0;
    const Column<int32_t> candidates =
        keeps ? directory.spare : Column<int32_t>::Of(unkept_candidates);
    WideRank cutoff = directory.header->cutoff;
    for (int attempt = 0;; ++attempt) {
      if (0 < count && count <= most_candidates) {
        // Each test has several loads, and more of them would spill registers.
        const int64_t eligible = team.template Collect<kScansInFlight / 2>(
            count,
            [&](int64_t i) {
              const uint64_t step = directory.last_steps[candidates[i]];
              return (RankOf(candidates[i]) <= cutoff) & (step != 0) & (step != occupancy.step);
            },
            [&](int64_t i, int64_t j) { eligible_rows[j] = static_cast<int32_t>(i); });
        if (eligible >= shortage || cutoff == kNoCutoff) {
          // Apart from the puts, which a thread makes one after another.
          team.ForEach(eligible, [&](int64_t j) {
            ranks[j] = RankOf(eligible_rows[j] = candidates[eligible_rows[j]]);
          });
          team.Once([&] {
            result->occupancy.candidates = keeps ? static_cast<int32_t>(count) : 0;
            directory.header->cutoff = cutoff;
            directory.header->queue = {};
          });
          return eligible;
        }
      }
      // Holes and the batch's own rows can crowd out a first try, but not a second.
      const int64_t aim = Aim(attempt == 0 ? shortage : insert.n, occupancy.extent);
      cutoff = Cutoff(team, occupancy, Max(aim, queue_aim), attempt);
      const auto highest_score = static_cast<uint64_t>(cutoff >> 64);
      count = team.template Collect<kScansInFlight>(
          occupancy.extent, [&](int64_t row) { return directory.scores[row] <= highest_score; },
          [&](int64_t row, int64_t j) {
            if (j < most_candidates) candidates[j] = static_cast<int32_t>(row);
          },
          [&](int64_t row) { return RankOf(row) <= cutoff; });
    }
  }

  /// As long a queue as surely fits despite the sample's error, or 0 if that would not pay.
  MSHADOW_XINLINE int64_t QueueAim(const Occupancy<Key>& occupancy, int64_t shortage) const {
    const int64_t aim = Min(kMostSteps * shortage, LongestQueue() * 3 / 4);
    return MayQueue(occupancy) && aim > (kFewestSteps + 2) * shortage ? aim : 0;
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

  /// Lists the places of the `victims` lowest of the eligible rows in `chosen()`.
  template <typename Team>
  MSHADOW_XINLINE void Choose(Team& team, int64_t victims, int64_t eligible) const {
    const WideRank bound = Select(team, eligible, victims);
    team.template Collect<kScansInFlight>(
        eligible, [&](int64_t i) { return ranks[i] <= bound; },
        [&](int64_t i, int64_t j) { chosen()[j] = static_cast<int32_t>(i); });
  }

  /// Choose(), which also queues all the others.
  template <typename Team>
  MSHADOW_XINLINE void Enqueue(Team& team, const Occupancy<Key>& occupancy, int64_t victims,
                               int64_t eligible) const {
    const SampleSort sort{ranks,
                          eligible,
                          ranks + eligible,
                          /*buckets=*/chosen() + eligible,
                          /*grouped_items=*/eligible_rows + eligible,
                          counters};
    sort(team, [&](int32_t i, uint32_t place) {
      if (place < victims) chosen()[place] = i;
      insert.directory.spare[eligible - 1 - place] = eligible_rows[i];
    });
    team.Once([&] {
      result->occupancy.candidates = static_cast<int32_t>(eligible - victims);
      insert.directory.header->queue = {occupancy.step, result->occupancy.candidates, false};
    });
  }

  /// The candidates have been gone through by then.
  MSHADOW_XINLINE int32_t* chosen() const { return unkept_candidates; }

  template <typename Team>
  MSHADOW_XINLINE void RemoveChosen(Team& team, const Occupancy<Key>& occupancy, int64_t first,
                                    int64_t victims) const {
    team.ForEach(victims, [&](int64_t j) {
      const int32_t i = chosen()[j];
      const auto key = static_cast<Key>(static_cast<uint64_t>(ranks[i]) ^ kKeyFlip);
      evicted.Put(first + j, eligible_rows[i], key, static_cast<uint64_t>(ranks[i] >> 64));
      occupancy.index.Remove(key);
    });
  }
};

}  // namespace mshadow::detail
