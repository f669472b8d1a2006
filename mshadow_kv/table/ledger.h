/// \file
/// What a kv::HashTable keeps on the device beside its rows.
#pragma once

#include "../sort/select.h"
#include "index.h"

namespace mshadow::detail {

/// What growth and writes change. It lives on the device, so that a captured graph stays right.
template <typename Key>
struct Census {
  Index<Key> index;
  int32_t capacity;
  int32_t extent;      ///< The rows from here on are unused.
  int32_t holes;       ///< Unused rows below `extent`.
  int32_t candidates;  ///< For eviction; see Evict. 0 unless the table is full.
  uint64_t step;       ///< The number of calls that have refreshed scores.

  MSHADOW_XINLINE int32_t size() const { return extent - holes; }
  MSHADOW_XINLINE int32_t room() const { return capacity - size(); }
};

struct Counters {
  /// Misses are counted in several cache lines, as one would be slower than the lookups.
  static constexpr int kStripes = 16;
  struct alignas(kAlignment) Stripe {
    uint64_t count;
  };

  uint64_t lookups, evicted, refused;
  Stripe misses[kStripes];

  /// Notes lookup `i` of `n`.
  MSHADOW_XINLINE void Note(int64_t i, int64_t n, bool hit) {
    if (i == 0) AtomicAdd(&lookups, n);
    if (!hit) Tally(&misses[i / 1024 % kStripes].count);
  }
};

template <typename Key>
struct TableHeader {
  Census<Key> census;
  WideRank cutoff;  ///< Every row that ranks no higher is among the candidates.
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

/// A table as its programs see it. The arrays have an item for each row.
template <typename Key>
struct Ledger {
  TableHeader<Key>* header;
  Key* keys;
  uint64_t* touched;  ///< The step of the last touch, from 1; 0 for a hole.
  uint64_t* scores;   ///< The same array, unless the policy has scores of its own.
  int32_t* spare;     ///< The holes as a stack or, when there are none, the candidates.
  SizeReport report;

  MSHADOW_XINLINE bool Live(int64_t row) const { return touched[row] != 0; }

  /// Ends a program. A barrier must have passed since its threads read the census.
  template <typename Team>
  MSHADOW_XINLINE void Commit(Team& team, const Census<Key>& census) const {
    team.Once([&] {
      header->census = census;
      report.Publish(census.size());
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

  MSHADOW_XINLINE void Put(int64_t j, const Ledger<Key>& ledger, int64_t row) const {
    const Key key = ledger.keys[row];
    const uint64_t score = ledger.scores[row];
    rows[j] = static_cast<int32_t>(row);
    if (keys != nullptr) keys[j] = key;
    if (scores != nullptr) scores[j] = score;
  }
};

}  // namespace mshadow::detail
