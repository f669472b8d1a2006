/// \file
/// How a batch's keys are looked up, scored and, if they are new, given rows.
#pragma once

#include "../exec/divider.h"
#include "../expr/elementwise.h"
#include "ledger.h"
#include "options.h"
#include "waiting_list.h"

namespace mshadow::detail {

/// What a call that refreshes scores wants of the table.
struct Purpose {
  bool adds;         ///< Absent keys get rows.
  bool overwrites;   ///< The caller writes each row from the last position of its key.
  bool initializes;  ///< New rows come from the initializer, and the call counts as a lookup.
};

/// What a batch needs, once its keys have been looked up.
template <typename Key>
struct Demand {
  Census<Key> census;
  uint32_t missing;  ///< Positions whose key is absent.
  uint32_t wanted;   ///< Distinct keys that should get a row.
  uint32_t victims;  ///< Rows that eviction has freed for them.
  bool placed;       ///< Whether they have their rows already.
};

/// The two halves of a call that refreshes scores. Eviction comes between them.
template <typename Key>
struct Intake {
  /// Up to this many keys, a barrier costs more than placing the newcomers with lanes idle.
  static constexpr int64_t kShortBatch = 1 << 16;

  Ledger<Key> ledger;
  const Key* keys;
  int64_t n;
  int32_t* rows;
  Purpose purpose;
  kv::Eviction policy;
  int64_t max_size;
  const uint64_t* given_scores;  ///< May be null.
  bool* held;                    ///< May be null; then a refusal is a fault.
  WaitingList<Key> waiting;
  BatchSet<Key> batch;
  uint32_t* newcomers;  ///< Scratch: a position for each wanted key.
  int32_t* victims;     ///< Scratch: the rows that eviction has freed.
  FaultSink faults;

  /// Touches the keys that are present, and lists the newcomers. With none, and no duplicates to
  /// resolve, it is a single pass.
  template <typename Team>
  MSHADOW_XINLINE Demand<Key> Survey(Team& team) const {
    Demand<Key> demand{ledger.header->census, 0, 0, 0, false};
    const Census<Key>& census = demand.census;
    ++demand.census.step;
    const bool groups_all = purpose.overwrites || given_scores != nullptr;
    demand.missing = team.Count(n, [&](int64_t i) {
      if (groups_all) batch.Clear(i, n), batch.Enlist(i);
      const int32_t row = rows[i] = census.index.Find(keys[i]);
      if (purpose.initializes) ledger.header->counters.Note(i, n, row != kNoRow);
      // Looking first spares a hot key most stores.
      if (row != kNoRow && Peek(ledger.touched + row) != census.step)
        AtomicStore(ledger.touched + row, census.step);
      return row == kNoRow;
    });
    if (!groups_all && demand.missing == 0) return demand;

    const BatchSet<Key> set = batch.For(groups_all ? n : demand.missing);
    const auto absent = [&](int64_t i) { return rows[i] == kNoRow; };
    const auto leads = [&](int64_t i) { return (groups_all || absent(i)) && set.Add(i); };
    if (!groups_all) {
      team.ForEach(n, [&](int64_t i) {
        set.Clear(i, n);
        if (absent(i)) set.Enlist(i);
      });
    }
    // Where some keys may be turned away, their groups must be whole before they are listed.
    const bool may_refuse =
        int64_t{demand.missing} > census.room() && (!Evicts(census) || n > census.capacity);
    const bool selective = purpose.adds && (may_refuse || waiting.active());
    const auto first_absent = [&](int64_t i) { return absent(i) && set.IsFirst(i); };
    if (selective) {
      team.ForEach(n, leads);
      if (waiting.active()) waiting.Sight(team, keys, n, set, census.step, first_absent);
    }
    demand.placed = n <= kShortBatch && !selective && int64_t{demand.missing} <= census.room();
    demand.wanted = team.Enumerate(
        n,
        [&](int64_t i) {
          return selective ? first_absent(i) && waiting.Admitted(i)
                           : leads(i) && absent(i) && purpose.adds;
        },
        [&](int64_t i, bool wanted, int64_t j) {
          if (wanted) newcomers[j] = static_cast<uint32_t>(i);
          if (wanted && demand.placed) Place(census, j, i);
        });
    return demand;
  }

  /// Gives rows to as many newcomers as there is room for, and returns how many.
  template <typename Team>
  MSHADOW_XINLINE int64_t Settle(Team& team, const Demand<Key>& demand) const {
    Census<Key> census = demand.census;
    const int64_t added = Min<int64_t>(demand.wanted, int64_t{census.room()} + demand.victims);
    if (added > 0 && !demand.placed)
      team.ForEach(added, [&](int64_t j) { Place(census, j, newcomers[j]); });
    const bool has_followers = added > 0 && added < demand.missing;
    if (has_followers || policy == kv::Eviction::kLfu || given_scores != nullptr ||
        held != nullptr) {
      // A lowered score may bring a row below the cutoff.
      if (team.Union(n, [&](int64_t i) { return Score(i, Follow(i, has_followers)); }) != 0)
        census.candidates = 0;
    }

    const auto refilled = static_cast<int32_t>(Min<int64_t>(added, census.holes));
    census.extent += static_cast<int32_t>(added - demand.victims) - refilled;
    census.holes -= refilled;
    ledger.Commit(team, census);
    team.Once([&] {
      if (demand.victims > 0) ledger.header->counters.evicted += demand.victims;
      if (added == demand.wanted) return;
      ledger.header->counters.refused += demand.wanted - added;
      if (held == nullptr) faults.Report(Fault::kTableFull, demand.wanted - added, census.capacity);
    });
    return added;
  }

  MSHADOW_XINLINE bool Evicts(const Census<Key>& census) const {
    return policy != kv::Eviction::kNone && census.capacity == max_size;
  }

  /// Newcomer `j`, at position `i`, takes a hole, else an unused row, else a victim's.
  MSHADOW_XINLINE void Place(const Census<Key>& census, int64_t j, int64_t i) const {
    const Key key = keys[i];
    const auto row = static_cast<int32_t>(j < census.holes    ? ledger.spare[census.holes - 1 - j]
                                          : j < census.room() ? census.size() + j
                                                              : victims[j - census.room()]);
    rows[i] = rows[batch.Leader(i)] = row;
    ledger.keys[row] = key;
    if (ledger.scores != ledger.touched) ledger.scores[row] = 0;
    ledger.touched[row] = census.step;
    census.index.Add(key, row);
  }

  /// The row of position `i`, which a duplicate of a new key learns from its leader.
  MSHADOW_XINLINE int32_t Follow(int64_t i, bool has_followers) const {
    if (has_followers && rows[i] == kNoRow && batch.Leader(i) != i) rows[i] = rows[batch.Leader(i)];
    if (held != nullptr) held[i] = rows[i] != kNoRow;
    return rows[i];
  }

  /// Returns whether it lowered a score.
  MSHADOW_XINLINE bool Score(int64_t i, int32_t row) const {
    if (row == kNoRow) return false;
    if (policy == kv::Eviction::kLfu) AtomicAdd(ledger.scores + row, 1);
    if (given_scores == nullptr || !batch.IsLast(i)) return false;
    const bool lowered = given_scores[i] < ledger.scores[row];
    ledger.scores[row] = given_scores[i];
    return lowered;
  }
};

/// A whole intake, or its second half, and then the first contents of the new rows.
template <typename Key, typename DType>
struct TakeIn {
  /// The elements of a row that one thread fills, which spreads the cost of finding the row.
  static constexpr int kShare = 8;

  Intake<Key> intake;
  const Demand<Key>* surveyed;  ///< Null if the first half has yet to run.
  Matrix<DType> values;
  Matrix<float> state;
  Divider threads_a_row;
  kv::Initializer initializer;
  uint64_t seed;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    const int64_t added =
        intake.Settle(team, surveyed != nullptr ? *surveyed : intake.Survey(team));
    const int64_t cols = intake.purpose.overwrites ? 0 : values.cols,
                  step = threads_a_row.divisor();
    if (added == 0 || cols + state.cols == 0) return;
    team.ForEach(added * step, [&](int64_t item) {
      const auto [j, first] = threads_a_row(item);
      const uint32_t i = intake.newcomers[j];
      const auto key = static_cast<uint64_t>(intake.keys[i]);
      const int32_t row = intake.rows[i];
      MSHADOW_ROLLED
      for (int64_t x = first; x < cols; x += step)
        values.REval(row, x) =
            Cast<DType>::Map(intake.purpose.initializes ? initializer(seed, key, x) : 0);
      MSHADOW_ROLLED
      for (int64_t x = first; x < state.cols; x += step) state.REval(row, x) = 0;
    });
  }
};

}  // namespace mshadow::detail
