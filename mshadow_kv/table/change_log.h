/// \file
/// Which rows of a kv::HashTable have changed since its last checkpoint.
#pragma once

#include "../exec/atomic.h"
#include "column.h"

namespace mshadow::detail {

/// The table's own calls Mark() the rows that they change. Writes through `values()` are found by
/// comparing fingerprints, which takes a pass over every row. A key has been erased if a changed
/// row had it at the checkpoint, and the index lacks it now.
template <typename Key>
struct ChangeLog {
  struct Header {
    uint32_t count;   ///< Of `rows`.
    uint32_t saving;  ///< Set while a save may yet fail, and give back the changes that it took.
  };

  static constexpr uint32_t kListed = 1;   ///< The row is among `rows`.
  static constexpr uint32_t kChanged = 2;  ///< Its entry is not that of the checkpoint.
  static constexpr uint32_t kHadKey = 4;   ///< Its item of `saved_keys` is in the checkpoint.
  /// A bit for each publisher, which is set until that has looked at the row.
  static constexpr uint32_t kUnpublished = 0xffffff00U;

  Column<uint32_t> flags;
  Header* header;
  Column<int32_t> rows;
  Column<Key> saved_keys;
  Column<uint64_t> fingerprints;  ///< Of the checkpoint's values and state; 0 if not yet known.

  MSHADOW_XINLINE bool active() const { return flags.start != nullptr; }

  /// Any number of threads may mark at once.
  MSHADOW_XINLINE void Mark(int64_t row) const {
    constexpr uint32_t kAll = kListed | kChanged | kUnpublished;
    if ((Peek(&flags[row]) & kAll) != kAll && (AtomicOr(&flags[row], kAll) & kListed) == 0)
      rows[AtomicAdd(&header->count, 1)] = static_cast<int32_t>(row);
  }

  /// For two entries that trade rows, which is no change to either. Publishers go by row numbers.
  MSHADOW_XINLINE void Swap(int64_t a, int64_t b) const {
    // A failed save gives its changes back by row number, so until then no record may move.
    if (header->saving != 0) return Mark(a), Mark(b);
    SwapItems(saved_keys[a], saved_keys[b]);
    SwapItems(fingerprints[a], fingerprints[b]);
    const uint32_t of_a = flags[a], of_b = flags[b];
    flags[a] = (of_a & kListed) | (of_b & kHadKey) | kUnpublished;
    flags[b] = (of_b & kListed) | (of_a & kHadKey) | kUnpublished;
    if ((of_b & kChanged) != 0) Mark(a);
    if ((of_a & kChanged) != 0) Mark(b);
  }
};

}  // namespace mshadow::detail
