/// \file
/// Which rows of a table have changed since a publisher last looked, and which keys have gone.
#pragma once

#include "../table/hash_table.h"

namespace mshadow::detail {

/// What a row held when it was last published.
template <typename Key>
struct PublishedRow {
  uint64_t fingerprint;  ///< 0 if it held nothing.
  Key key;
};

/// Rows are listed in runs of this many, whose flags are one cache line.
inline constexpr int kRunRows = 16;

/// A *marker* gives a bit for each wanted row of the run from `first`. This one wants those that
/// the table's log has marked for one publisher.
template <typename Key>
struct LoggedRows {
  ChangeLog<Key> log;
  uint32_t bit;

  MSHADOW_XINLINE uint32_t operator()(int64_t first) const {
    const auto flags = LoadPacket<kRunRows>(&log.flags[first]);  // A page is whole runs.
    uint32_t any = 0, marks = 0;
    MSHADOW_UNROLL
    for (int k = 0; k < kRunRows; ++k) any |= flags[k];
    if ((any & bit) == 0) return 0;
    MSHADOW_UNROLL
    for (int k = 0; k < kRunRows; ++k) marks |= uint32_t{(flags[k] & bit) != 0} << k;
    return marks;
  }
};

/// This one wants all that have been published.
template <typename Key>
struct PublishedRows {
  const PublishedRow<Key>* published;
  int64_t capacity;

  MSHADOW_XINLINE uint32_t operator()(int64_t first) const {
    uint32_t marks = 0;
    for (int k = 0; k < kRunRows && first + k < capacity; ++k)
      marks |= uint32_t{published[first + k].fingerprint != 0} << k;
    return marks;
  }
};

/// Counts the wanted rows of run `i` and, given room, lists them.
template <typename Marker>
struct ListRun {
  Marker marker;
  uint32_t* count;
  int32_t* rows;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    const uint32_t marks = marker(i * kRunRows);
    if (marks == 0) return;
    uint32_t own = 0;
    for (int k = 0; k < kRunRows; ++k) own += marks >> k & 1;
    uint32_t at = AtomicAdd(count, own);
    for (int k = 0; rows != nullptr && k < kRunRows; ++k) {
      if ((marks >> k & 1) != 0) rows[at++] = static_cast<int32_t>(i * kRunRows + k);
    }
  }
};

/// The rows that are to be written and the keys that are to be erased, in no order.
template <typename Key>
struct RowChanges {
  struct Counts {
    uint32_t rows, erased;
  };

  int32_t* rows = nullptr;
  Key* erased = nullptr;
  Counts counts{};
};

/// Compares row `i` of the candidates with what was published, and takes that to be published now.
template <typename Key, typename DType>
struct CompareRows {
  Directory<Key> directory;
  Matrix<DType> values;
  kv::Shard shard;
  PublishedRow<Key>* published;
  const int32_t* candidates;  ///< Null for all rows.
  uint32_t bit;
  RowChanges<Key> changes;
  typename RowChanges<Key>::Counts* counts;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    const auto row = candidates != nullptr ? candidates[i] : static_cast<int32_t>(i);
    if (bit != 0) directory.changes.flags[row] &= ~bit;
    const PublishedRow<Key> old = published[row];
    PublishedRow<Key> now{};
    if (directory.InUse(row) && shard.Owns(directory.keys[row]))
      now = {RowContents<DType>::Digest(values, row) | 1, directory.keys[row]};
    if (now.fingerprint == old.fingerprint && now.key == old.key) return;
    published[row] = now;
    if (now.fingerprint != 0) changes.rows[AtomicAdd(&counts->rows, 1)] = row;
    // A key that has only moved is written again from its new row.
    if (old.fingerprint != 0 && directory.header->occupancy.index.Find(old.key) == kNoRow)
      changes.erased[AtomicAdd(&counts->erased, 1)] = old.key;
  }
};

/// It keeps a fingerprint of each row, 16 bytes with its key, and so needs nothing of the table's
/// calls. Where the table has a ChangeLog, a bit of that spares it from reading the rows that no
/// call has touched. Its callers hold the table's lock as a write, and their scratch has the lists.
template <typename Device, typename Key, typename DType>
class RowTracker {
  using Engine = TableEngine<Device, Key, DType>;

 public:
  /// It follows only the keys of `shard`.
  RowTracker(const Call<Device>& call, Engine& engine, const kv::Shard& shard)
      : engine_(engine), shard_(shard), published_(call, 1, engine.limit(), kMaxRows) {
    const uint32_t all = engine.options().incremental ? ChangeLog<Key>::kUnpublished : 0;
    for (uint32_t free = all; free != 0 && bit_ == 0; free &= free - 1)
      bit_ = free & -free & ~engine.publishers.fetch_or(free & -free);
  }
  RowTracker(const RowTracker&) = delete;
  RowTracker& operator=(const RowTracker&) = delete;
  ~RowTracker() { engine_.publishers &= ~bit_; }

  /// Since the last call, or else since the table was empty. It waits.
  RowChanges<Key> TakeChanges(Call<Device>& call) {
    int64_t n = engine_.capacity();
    published_.Back(call, n);
    const Directory<Key> directory = engine_.directory().view();
    const int32_t* candidates = nullptr;
    if (std::exchange(has_looked_, true) && bit_ != 0 && !engine_.rows_exposed)
      std::tie(candidates, n) = List(call, LoggedRows<Key>{directory.changes, bit_});
    RowChanges<Key> changes{call.template Scratch<int32_t>(n), call.template Scratch<Key>(n)};
    auto* counts = call.template Scratch<decltype(changes.counts)>(1);
    call.Zero(counts, sizeof(*counts));
    ForEach(call, n,
            CompareRows<Key, DType>{directory, engine_.values(), shard_, published_.data(),
                                    candidates, bit_, changes, counts},
            kItemCost + engine_.options().dim);
    changes.counts = Await(call, counts);
    return changes;
  }

  /// All rows, as of TakeChanges(). It waits.
  RowChanges<Key> All(Call<Device>& call) const {
    const auto [rows, n] = List(call, PublishedRows<Key>{published_.data(), engine_.capacity()});
    return {rows, nullptr, {static_cast<uint32_t>(n), 0}};
  }

 private:
  /// It counts first, so that the list takes only the memory that it needs.
  template <typename Marker>
  std::pair<int32_t*, int64_t> List(Call<Device>& call, const Marker& marker) const {
    auto* count = call.template Scratch<uint32_t>(1);
    const auto list = [&](int32_t* rows) {
      call.Zero(count, sizeof(*count));
      ForEach(call, CeilDiv(engine_.capacity(), kRunRows), ListRun<Marker>{marker, count, rows});
    };
    list(nullptr);
    const int64_t n = Await(call, count);
    auto* rows = call.template Scratch<int32_t>(n);
    if (n > 0) list(rows);
    return {rows, n};
  }

  Engine& engine_;
  kv::Shard shard_;
  GrowingRows<Device, PublishedRow<Key>> published_;
  uint32_t bit_ = 0;
  bool has_looked_ = false;
};

}  // namespace mshadow::detail
