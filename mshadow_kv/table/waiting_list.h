/// \file
/// The counts of keys that have not yet been seen often enough to get a row. They are the scores of
/// a Directory, so they are exact, and what it forgets depends on neither hashes nor threads.
#pragma once

#include "../sort/batch_set.h"
#include "directory.h"

namespace mshadow::detail {

/// The most keys that a list holds, of which it then keeps `waiting_keys`. The difference spreads
/// the cost of choosing those; its minimum fits the lists in checkpoints of release 0.1.
inline int64_t WaitingLimit(int64_t waiting_keys) {
  return Min(kMaxRows, waiting_keys + Max<int64_t>(waiting_keys / 8, 8));
}

/// What an insert needs of the list, which it only reads.
template <typename Key>
struct Admission {
  const Occupancy<Key>* list = nullptr;  ///< Null to admit every key.
  Column<uint64_t> counts{};
  uint32_t threshold = 1;
  /// Scratch, for UpdateWaitingList: at the first position of each absent key, how often the batch
  /// has it, and 0 at all others.
  uint32_t* sightings = nullptr;

  MSHADOW_XINLINE bool active() const { return list != nullptr; }

  MSHADOW_XINLINE bool Admits(Key key, uint32_t count) const {
    const int32_t row = list->index.Find(key);
    return count + (row == kNoRow ? 0 : counts[row]) >= threshold;
  }
};

/// Adds a batch's sightings to the list, from which the keys that were admitted go. Given `steps`,
/// it takes over the entries of a saved list instead.
template <typename Key>
struct UpdateWaitingList {
  Directory<Key> list;
  const Occupancy<Key>* table;
  uint32_t threshold;
  int64_t keep, limit;
  const Key* keys;
  const uint32_t* counts;
  int64_t n;
  const uint32_t* steps;  ///< Their low bits.
  BatchSet<Key> batch;    ///< Used with `steps`, as a damaged file may repeat a key.
  int32_t* rows;          ///< Scratch.
  uint32_t* counters;     ///< Scratch.
  FaultSink faults;

  /// In `rows`, beside kNoRow for a key that has to be added.
  static constexpr int32_t kDone = -2;
  static constexpr WideRank kLast = ~WideRank{0};

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    Occupancy<Key> occupancy = list.header->occupancy;
    if (steps != nullptr) {
      team.ForEach(n, [&](int64_t i) { batch.Clear(i, n), batch.Enlist(i); });
      team.ForEach(n, [&](int64_t i) { batch.Add(i); });
    }
    list.MakeHoles(
        team, &occupancy, n, [&](int64_t i) { return (rows[i] = Update(occupancy.index, i)) >= 0; },
        [&](int64_t i) { return rows[i]; });

    WideRank bound = kLast - 1;
    const bool overflows = team.Count(n, [&](int64_t i) { return IsNew(i); }) > occupancy.room();
    if (overflows && occupancy.capacity < limit)
      team.Once([&] { faults.Report(Fault::kWaitingListFull, 0, occupancy.capacity); });
    if (overflows && occupancy.capacity > 0) bound = Forget(team, &occupancy);
    occupancy.Take(team.Enumerate(
        occupancy.capacity > 0 ? n : 0, [&](int64_t i) { return RankOfNew(i) <= bound; },
        [&](int64_t i, bool kept, int64_t j) {
          if (kept)
            list.Add(occupancy.index, keys[i], list.FreeRow(occupancy, j), StepOf(i), CountOf(i));
        }));
    list.Commit(team, occupancy);
  }

  MSHADOW_XINLINE bool IsNew(int64_t i) const { return rows[i] == kNoRow; }
  MSHADOW_XINLINE uint32_t CountOf(int64_t i) const { return Min(counts[i], threshold - 1); }
  MSHADOW_XINLINE uint64_t StepOf(int64_t i) const {
    const uint32_t age = steps != nullptr ? static_cast<uint32_t>(table->step) - steps[i] : 0;
    return table->step > age ? table->step - age : 1;
  }

  /// Returns the row that it has freed, kNoRow or kDone.
  MSHADOW_XINLINE int32_t Update(const Index<Key>& index, int64_t i) const {
    if (counts[i] == 0 || (steps != nullptr && !batch.IsLast(i))) return kDone;
    const int32_t row = index.Find(keys[i]);
    const uint64_t total =
        steps != nullptr ? CountOf(i) : counts[i] + (row == kNoRow ? 0 : list.scores[row]);
    if (row == kNoRow) return total < threshold ? kNoRow : kDone;
    if (total >= threshold) return list.Remove(index, keys[i]);
    list.scores[row] = total;
    list.last_steps[row] = StepOf(i);
    return kDone;
  }

  /// The most deserving come first: the youngest, then the most seen, then by lot.
  MSHADOW_XINLINE WideRank Rank(Key key, uint64_t count, uint64_t step) const {
    return Wide((table->step - step) << 32 | ~static_cast<uint32_t>(count), Mix(table->step, key));
  }
  MSHADOW_XINLINE WideRank RankOfNew(int64_t i) const {
    return IsNew(i) ? Rank(keys[i], CountOf(i), StepOf(i)) : kLast;
  }
  MSHADOW_XINLINE WideRank RankOfRow(int64_t row) const {
    return list.Live(row) ? Rank(list.keys[row], list.scores[row], list.last_steps[row]) : kLast;
  }

  /// Finds the rank of the last key to keep, old or new, and removes the old ones beyond it.
  template <typename Team>
  MSHADOW_XINLINE WideRank Forget(Team& team, Occupancy<Key>* occupancy) const {
    const WideRank bound = SelectLowest(
        team, n + occupancy->extent,
        [&](int64_t i) { return i < n ? RankOfNew(i) : RankOfRow(i - n); },
        Min<int64_t>(keep, occupancy->capacity), counters);
    list.RemoveIf(team, occupancy, [&](int64_t row) { return RankOfRow(row) > bound; });
    return bound;
  }
};

}  // namespace mshadow::detail
