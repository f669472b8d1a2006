/// \file
/// How a batch's keys are looked up, scored and, if they are new, given rows.
#pragma once

#include "options.h"
#include "waiting_list.h"

namespace mshadow::detail {

/// The calls that refresh scores.
enum class Operation { kInsert, kInsertEntries, kAssign, kAccumulate, kFindOrInsert };

/// Given as a key's row beforehand, it leaves the key out of its batch.
inline constexpr int32_t kPaddingRow = -2;

/// What a batch needs, once its keys have been looked up.
template <typename Key>
struct Misses {
  Occupancy<Key> occupancy;
  uint32_t positions;  ///< Those whose key is absent.
  uint32_t new_keys;   ///< Distinct keys that should get a row.
  uint32_t victims;    ///< Rows that eviction has freed for them.
  bool placed;         ///< Whether they have their rows already.
};

/// The two halves of a call that refreshes scores. Eviction comes between them.
template <typename Key>
struct BatchInsert {
  /// Up to this many keys, a phase takes as long as its slowest key, with lanes and memory idle.
  static constexpr int64_t kShortBatch = 1 << 16;

  template <typename Device>
  BatchInsert(Call<Device>& call, Operation operation, const Key* batch_keys, int64_t length,
              bool counts_duplicates)
      : keys(batch_keys),
        n(length),
        adds(operation != Operation::kAssign),
        overwrites(operation != Operation::kAccumulate && operation != Operation::kFindOrInsert),
        initializes(operation == Operation::kFindOrInsert),
        batch(call, keys, n, counts_duplicates),
        new_positions(call.template Scratch<uint32_t>(n)),
        absent_positions(call.template Scratch<uint32_t>(n)),
        faults(call.faults()) {}

  const Key* keys;
  int64_t n;
  bool adds;         ///< Absent keys get rows.
  bool overwrites;   ///< The caller writes each row from the last position of its key.
  bool initializes;  ///< New rows come from the initializer, and the call counts as a lookup.
  BatchSet<Key> batch;
  uint32_t* new_positions;     ///< Scratch: a position for each new key.
  uint32_t* absent_positions;  ///< Scratch.
  FaultSink faults;

  int64_t evicts_at = -1;                  ///< The capacity at which it may evict.
  bool scores_occurrences = false;         ///< As LFU does.
  bool scores_steps = false;               ///< As LRU does, once it has scores of its own.
  const int64_t* count = nullptr;          ///< If given, only as many of the keys are there.
  const uint64_t* given_scores = nullptr;  ///< May be null.
  bool has_rows = false;       ///< Whether `rows` has those of the present keys already.
  int32_t* rows = nullptr;     ///< Set to the row of each position.
  bool* held = nullptr;        ///< May be null; then a refusal is a fault.
  int32_t* victims = nullptr;  ///< Scratch: the rows that eviction has freed.
  Admission<Key> admission{};
  Directory<Key> directory{};

  /// The same for `length` positions from `first` of `whole`, whose keys and scratch it takes.
  MSHADOW_XINLINE void TakeSlice(const BatchInsert& whole, int64_t first, int64_t length) {
    keys = whole.keys + first;
    n = length;
    batch = whole.batch.Slice(first, length, admission.active());
    new_positions = whole.new_positions + first;
    absent_positions = whole.absent_positions + first;
    has_rows = whole.has_rows;
    rows = whole.rows + first;
    victims = whole.victims + first;
    if (admission.active()) admission.sightings = whole.admission.sightings + first;
  }

  /// Cuts `n` to the keys that are there. The other positions have no row.
  template <typename Team>
  MSHADOW_XINLINE void ApplyCount(Team& team) {
    if (count == nullptr) return;
    const int64_t length = n;
    n = Max<int64_t>(0, Min(length, *count));
    if (n != *count) team.Once([&] { faults.Report(Fault::kBadCount, *count, length); });
    team.ForEach(length - n, [&](int64_t back) {
      const int64_t i = length - 1 - back;
      batch.Enlist(i);
      rows[i] = kNoRow;
      if (held != nullptr) held[i] = false;
    });
  }

  MSHADOW_XINLINE bool Absent(int64_t i) const { return rows[i] == kNoRow; }

  /// The CPU asks for a key's bucket this many keys ahead, so that its cache misses overlap.
  static constexpr int64_t kAhead = 16;
  /// Up to this many, readying their set before any is known to be absent costs nothing.
  static constexpr int64_t kTinyBatch = 1 << 12;

  MSHADOW_XINLINE void PrefetchOnHost([[maybe_unused]] const Index<Key>& index,
                                      [[maybe_unused]] int64_t i) const {
#ifndef __CUDA_ARCH__
    index.Prefetch(keys[i]);
#endif
  }

  MSHADOW_XINLINE int32_t Find(const Index<Key>& index, int64_t i) const {
    if (has_rows) return rows[i];
    PrefetchOnHost(index, Min(i + kAhead, n - 1));
    if (n <= kTinyBatch / 4) index.PrefetchOverflow(keys[i]);
    return rows[i] = index.Find(keys[i], /*looks_ahead=*/n <= kShortBatch);
  }

  /// Readies a set for the `misses` positions whose keys are absent, and `lists` those if asked.
  template <typename Team>
  MSHADOW_XINLINE BatchSet<Key> EnlistAbsent(Team& team, int64_t misses, bool lists = false) const {
    const BatchSet<Key> set = batch.For(misses);
    const auto enlist = [&](int64_t i, bool absent) {
      set.Clear(i, n);
      if (absent) set.Enlist(i);
    };
    if (!lists) return team.ForEach(n, [&](int64_t i) { enlist(i, Absent(i)); }), set;
    team.template Enumerate<kScansInFlight>(
        n, [&](int64_t i) { return Absent(i); },
        [&](int64_t i, bool absent, int64_t k) {
          enlist(i, absent);
          if (absent) absent_positions[k] = static_cast<uint32_t>(i);
        });
    return set;
  }

  /// Touches the keys that are present, and lists the new ones. With none, and no duplicates to
  /// resolve, it is a single pass.
  template <typename Team>
  MSHADOW_XINLINE Misses<Key> LookUp(Team& team) const {
    Misses<Key> misses{directory.header->occupancy, 0, 0, 0, false};
    const Occupancy<Key>& occupancy = misses.occupancy;
    ++misses.occupancy.step;
    const bool groups_all = overwrites || given_scores != nullptr;
    const bool enlists_all = groups_all || n <= kTinyBatch;
    const typename Team::RepeatedStores touches;
    misses.positions = team.Count(n, [&](int64_t i) {
      if (enlists_all) batch.Clear(i, n), batch.Enlist(i);
      if (admission.active()) admission.sightings[i] = 0;
      const int32_t row = Find(occupancy.index, i);
      if (initializes) directory.header->counters.Note(i, n, row != kNoRow);
      if (row == kPaddingRow) Tally(&directory.header->counters.StripeOf(i).padding);
      if (row >= 0) touches.Store(&directory.last_steps[row], row, occupancy.step);
      return row == kNoRow;
    });
    if (!groups_all && misses.positions == 0) return misses;

    // Where some keys may be turned away, their groups must be whole before they are listed.
    const bool fits = int64_t{misses.positions} <= occupancy.room();
    const bool may_refuse = !fits && (!Evicts(occupancy) || n > occupancy.capacity);
    const bool selective = adds && (may_refuse || admission.active());
    // A few misses in a long batch are listed first, so that no later phase leaves lanes idle.
    const bool sparse = !enlists_all && n > kShortBatch && misses.positions < n / 2;
    const BatchSet<Key> set =
        enlists_all ? batch.For(n) : EnlistAbsent(team, misses.positions, sparse);
    const int64_t count = sparse ? misses.positions : n;
    const auto position = [&](int64_t k) { return sparse ? absent_positions[k] : k; };
    const auto leads = [&](int64_t i) { return (groups_all || Absent(i)) && set.Add(i); };
    if (selective) team.ForEach(count, [&](int64_t k) { leads(position(k)); });
    misses.placed = !selective && fits;
    misses.new_keys = team.Enumerate(
        count,
        [&](int64_t k) {
          const int64_t i = position(k);
          return selective ? Absent(i) && set.IsFirst(i) && Admits(i)
                           : leads(i) && Absent(i) && adds;
        },
        [&](int64_t k, bool is_new, int64_t j) {
          if (!is_new) return;
          const int64_t i = new_positions[j] = static_cast<uint32_t>(position(k));
          if (!misses.placed) return;
          PrefetchOnHost(occupancy.index, position(Min(k + kAhead, count - 1)));
          Place(occupancy, j, i, i);
        });
    return misses;
  }

  /// For the first position of an absent key, once its group is whole.
  MSHADOW_XINLINE bool Admits(int64_t i) const {
    return !admission.active() ||
           admission.Admits(keys[i], admission.sightings[i] = batch.Group(i).count);
  }

  /// Gives rows to as many new keys as there is room for, and returns how many.
  template <typename Team>
  MSHADOW_XINLINE int64_t AddNewKeys(Team& team, const Misses<Key>& misses) const {
    Occupancy<Key> occupancy = misses.occupancy;
    const int64_t added = Min<int64_t>(misses.new_keys, int64_t{occupancy.room()} + misses.victims);
    if (added > 0 && !misses.placed) {
      team.ForEach(added, [&](int64_t j) {
        PrefetchOnHost(occupancy.index, new_positions[Min(j + kAhead, added - 1)]);
        Place(occupancy, j, new_positions[j], batch.Leader(new_positions[j]));
      });
    }
    const bool has_duplicates = added > 0 && added < misses.positions;
    if (has_duplicates || scores_occurrences || scores_steps || given_scores != nullptr ||
        held != nullptr || directory.changes.active()) {
      const uint32_t lowered = team.Union(n, [&](int64_t i) {
        if (has_duplicates && Absent(i) && batch.Leader(i) != i) rows[i] = rows[batch.Leader(i)];
        if (held != nullptr) held[i] = !Absent(i);
        if (rows[i] >= 0 && directory.changes.active()) directory.changes.Mark(rows[i]);
        return rows[i] >= 0 && Score(i, rows[i], occupancy.step);
      });
      // A lowered score may bring a row below the cutoff, and any given one into a queue.
      if (lowered != 0 || (scores_steps && given_scores != nullptr)) occupancy.candidates = 0;
    }

    occupancy.Take(added - misses.victims);
    directory.Commit(team, occupancy);
    team.Once([&] {
      const int64_t refused = misses.new_keys - added;
      if (misses.victims > 0) directory.header->counters.evicted += misses.victims;
      if (refused == 0) return;
      directory.header->counters.refused += refused;
      if (held == nullptr) faults.Report(Fault::kTableFull, refused, occupancy.capacity);
    });
    return added;
  }

  MSHADOW_XINLINE bool Evicts(const Occupancy<Key>& occupancy) const {
    return occupancy.capacity == evicts_at;
  }

  /// New key `j`, at position `i` in the group of `leader`, takes an unused row or else a victim's.
  MSHADOW_XINLINE void Place(const Occupancy<Key>& occupancy, int64_t j, int64_t i,
                             int64_t leader) const {
    const Key key = keys[i];
    const int32_t row =
        j < occupancy.room() ? directory.FreeRow(occupancy, j) : victims[j - occupancy.room()];
    rows[i] = rows[leader] = row;
    directory.Add(occupancy.index, key, row, occupancy.step, 0);
  }

  /// Returns whether it lowered a score.
  MSHADOW_XINLINE bool Score(int64_t i, int32_t row, uint64_t step) const {
    uint64_t* score = &directory.scores[row];
    uint64_t* offset = &directory.header->score_offset;
    if (given_scores == nullptr) {
      if (scores_occurrences) AtomicAdd(score, 1);
      if (scores_steps) AtomicStore(score, step + Min(*offset, ~step));
      return false;
    }
    if (!batch.IsLast(i)) return false;
    const uint64_t given = given_scores[i];
    if (scores_steps && given > step && given - step > Peek(offset))
      AtomicMax(offset, given - step);
    const bool lowered = given < *score;
    *score = given;
    return lowered;
  }
};

}  // namespace mshadow::detail
