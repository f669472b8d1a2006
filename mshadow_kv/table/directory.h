/// \file
/// A set of keys that each have a row number, as programs on the device see it.
#pragma once

#include "../sort/select.h"
#include "change_log.h"
#include "index.h"

namespace mshadow::detail {

/// What growth and writes change. It lives on the device, so that a captured graph stays right.
template <typename Key>
struct Occupancy {
  Index<Key> index;
  int32_t capacity;
  int32_t extent;      ///< The rows from here on are unused.
  int32_t holes;       ///< Unused rows below `extent`.
  int32_t candidates;  ///< For eviction; see Evict. 0 unless the table is full.
  uint64_t step;       ///< The number of calls that have refreshed scores.

  MSHADOW_XINLINE int32_t size() const { return extent - holes; }
  MSHADOW_XINLINE int32_t room() const { return capacity - size(); }

  /// Counts the first `count` of Directory::FreeRow() as used.
  MSHADOW_XINLINE void Take(int64_t count) {
    const auto refilled = static_cast<int32_t>(Min<int64_t>(count, holes));
    extent += static_cast<int32_t>(count) - refilled;
    holes -= refilled;
  }
};

struct Counters {
  /// Misses are counted in several cache lines, as one would be slower than the lookups.
  static constexpr int kStripes = 16;
  struct alignas(kAlignment) Stripe {
    uint64_t count;
    uint64_t padding;  ///< Keys among `lookups` that were left out of their batch.
  };

  uint64_t lookups, evicted, refused;
  Stripe misses[kStripes];

  /// Notes lookup `i` of `n`.
  MSHADOW_XINLINE void Note(int64_t i, int64_t n, bool hit) {
    if (i == 0) AtomicAdd(&lookups, n);
    if (!hit) Tally(&StripeOf(i).count);
  }

  MSHADOW_XINLINE Stripe& StripeOf(int64_t i) { return misses[i / 1024 % kStripes]; }
};

/// What is known of the candidates for eviction, if they are in order; see Evict.
struct VictimQueue {
  uint64_t step;   ///< In which they were put in order, or 0.
  int32_t length;  ///< How many they were then.
  bool low;        ///< Whether they will hardly last another step.
};

template <typename Key>
struct DirectoryHeader {
  Occupancy<Key> occupancy;
  uint64_t score_offset;  ///< Added to a step, it outranks every score that LRU was ever given.
  uint64_t version;       ///< While it stays the same, so does every key's row number.
  WideRank cutoff;        ///< Every row that ranks no higher is among the candidates.
  VictimQueue queue;
  typename ChangeLog<Key>::Header changes;
  Counters counters;
};

/// The size after a call, and the running count of keys submitted up to it, in one word of host
/// memory. From it the host bounds the size without waiting.
struct SizeReport {
  uint64_t* word;
  uint32_t submitted;

  MSHADOW_XINLINE void Publish(int64_t size) const {
    AtomicStore(word, uint64_t{submitted} << 32 | static_cast<uint64_t>(size));
  }

  /// Exact when no call is in flight.
  int64_t UpperBound() const {
    const uint64_t last = AtomicLoad(word);
    const uint32_t in_flight = submitted - static_cast<uint32_t>(last >> 32);
    return int64_t{static_cast<uint32_t>(last)} + in_flight;
  }
  int64_t LastSize() const { return static_cast<uint32_t>(AtomicLoad(word)); }
};

/// A table has one for the keys that have rows, and one for those that wait for admission. A
/// program works on its own copy of the occupancy, and ends with Commit().
template <typename Key>
struct Directory {
  DirectoryHeader<Key>* header;
  Column<Key> keys;
  Column<uint64_t> last_steps;  ///< From 1; 0 for a hole.
  Column<uint64_t> scores;      ///< The same column, unless the directory has scores of its own.
  Column<int32_t> spare;        ///< The holes as a stack or, when there are none, the candidates.
  SizeReport report;
  ChangeLog<Key> changes;

  MSHADOW_XINLINE bool HasOwnScores() const { return scores.start != last_steps.start; }

  /// For a row below the extent.
  MSHADOW_XINLINE bool Live(int64_t row) const { return last_steps[row] != 0; }
  /// For any row.
  MSHADOW_XINLINE bool InUse(int64_t row) const {
    return row < header->occupancy.extent && Live(row);
  }

  /// The j-th of the room() unused rows: the holes, and then those past the extent.
  MSHADOW_XINLINE int32_t FreeRow(const Occupancy<Key>& occupancy, int64_t j) const {
    return j < occupancy.holes ? spare[occupancy.holes - 1 - j]
                               : static_cast<int32_t>(occupancy.size() + j);
  }

  /// Gives an absent key an unused row.
  MSHADOW_XINLINE void Add(const Index<Key>& index, Key key, int32_t row, uint64_t step,
                           uint64_t score) const {
    keys[row] = key;
    if (HasOwnScores()) scores[row] = score;
    last_steps[row] = step;
    index.Add(key, row);
  }

  /// Removes a key and returns its row. Of several threads with one key, the rest get kNoRow.
  MSHADOW_XINLINE int32_t Remove(const Index<Key>& index, Key key) const {
    const int32_t row = index.Remove(key);
    if (row != kNoRow) last_steps[row] = 0;
    if (row != kNoRow && changes.active()) changes.Mark(row);
    return row;
  }

  /// Makes holes of the rows `row_of(i)`, for the i in [0, n) at which `removes(i)` does Remove().
  template <typename Team, typename Removes, typename RowOf>
  MSHADOW_XINLINE void MakeHoles(Team& team, Occupancy<Key>* occupancy, int64_t n,
                                 const Removes& removes, const RowOf& row_of) const {
    const int64_t count = team.Enumerate(n, removes, [&](int64_t i, bool removed, int64_t j) {
      if (removed) spare[occupancy->holes + j] = static_cast<int32_t>(row_of(i));
    });
    occupancy->holes += static_cast<int32_t>(count);
    if (count > 0) occupancy->candidates = 0;
  }

  /// Removes the keys of the live rows for which `goes(row)`.
  template <typename Team, typename Goes>
  MSHADOW_XINLINE void RemoveIf(Team& team, Occupancy<Key>* occupancy, const Goes& goes) const {
    const auto removes = [&](int64_t row) {
      return Live(row) && goes(row) && Remove(occupancy->index, keys[row]) != kNoRow;
    };
    MakeHoles(team, occupancy, occupancy->extent, removes, [](int64_t row) { return row; });
  }

  /// A barrier must have passed since the team's threads read the occupancy.
  template <typename Team>
  MSHADOW_XINLINE void Commit(Team& team, const Occupancy<Key>& occupancy) const {
    team.Once([&] {
      header->occupancy = occupancy;
      AtomicAdd(&header->version, 1);  // Unlike an increment, it waits for no load.
      report.Publish(occupancy.size());
    });
  }
};

/// Where a program lists rows that are to be handed out. Any array but `rows` may be null.
template <typename Key>
struct Listing {
  int32_t* rows;
  Key* keys;
  uint64_t* scores;
  int64_t* count;

  MSHADOW_XINLINE void Put(int64_t j, const Directory<Key>& directory, int64_t row) const {
    Put(j, row, directory.keys[row], directory.scores[row]);
  }
  MSHADOW_XINLINE void Put(int64_t j, int64_t row, Key key, uint64_t score) const {
    rows[j] = static_cast<int32_t>(row);
    if (keys != nullptr) keys[j] = key;
    if (scores != nullptr) scores[j] = score;
  }
};

}  // namespace mshadow::detail
