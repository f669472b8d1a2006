/// \file
/// A table's last checkpoint and those that it builds on, and the loops that bring its ChangeLog
/// from one to the next.
#pragma once

#include <vector>

#include "../expr/matrix.h"
#include "directory.h"
#include "shard.h"

namespace mshadow::detail {

/// The files from which a table's contents came, or to which they went.
struct CheckpointChain {
  std::vector<uint64_t> ids;  ///< A full checkpoint and its increments; empty if there is none.
  uint64_t step = 0;          ///< Of the table, as of the last.
  int64_t size = 0;           ///< Likewise.
  kv::Shard shard;
  bool merged = false;  ///< Other files' keys are there too.
  bool exact = false;   ///< It held just what the files do, so an increment can follow them.
};

/// A table's rows and their state, or a copy of some.
template <typename DType>
struct RowContents {
  Matrix<DType> values;
  Matrix<float> state;

  /// Never 0.
  MSHADOW_XINLINE uint64_t Fingerprint(int64_t row) const {
    return Mix(Digest(values, row), Digest(state, row)) | 1;
  }

  template <typename T>
  MSHADOW_XINLINE static uint64_t Digest(const Matrix<T>& matrix, int64_t row) {
    uint64_t sum = 0;
    for (int64_t x = 0; x < matrix.cols; ++x)
      sum += Mix(BitCast<BitsOf<T>>(matrix.Eval(row, x)) + x * kHashFactor<uint64_t>);
    return sum;
  }
};

/// Marks the rows that were written without the table's knowing.
template <typename Key, typename DType>
struct FindWrites {
  Directory<Key> directory;
  RowContents<DType> table;

  MSHADOW_XINLINE void operator()(int64_t row) const {
    const ChangeLog<Key>& log = directory.changes;
    if (directory.InUse(row) && (log.flags[row] & log.kChanged) == 0 &&
        log.fingerprints[row] != table.Fingerprint(row))
      log.Mark(row);
  }
};

/// What a log held for one of its rows.
template <typename Key>
struct Change {
  Key saved_key;
  int32_t row;
  uint32_t flags;

  MSHADOW_XINLINE bool Has(uint32_t bits) const { return (flags & bits) == bits; }
};

/// Makes the keys of the log's `count` rows those of the checkpoint, and empties it. It runs for at
/// least one item.
template <typename Key, typename DType>
struct ResetLog {
  Directory<Key> directory;
  uint32_t count;
  uint32_t kept = 0;             ///< This many of the first stay in it, as changed.
  Change<Key>* taken = nullptr;  ///< If given, it receives what the log held.
  RowContents<DType> table{};    ///< If empty, fingerprints are left to FinishPage.

  MSHADOW_XINLINE void operator()(int64_t j) const {
    const ChangeLog<Key>& log = directory.changes;
    if (j == 0) *log.header = {kept, /*saving=*/taken != nullptr};
    if (j >= count) return;
    const int32_t row = log.rows[j];
    const uint32_t flags = log.flags[row];
    const bool in_use = directory.InUse(row);
    if (taken != nullptr) taken[j] = {log.saved_keys[row], row, flags};
    log.saved_keys[row] = directory.keys[row];
    log.flags[row] =
        (in_use ? log.kHadKey : 0) | (flags & (j < kept ? ~log.kHadKey : log.kUnpublished));
    if ((flags & log.kChanged) != 0)
      log.fingerprints[row] = in_use && table.values.cols > 0 ? table.Fingerprint(row) : 0;
  }
};

/// Undoes ResetLog for a save that has failed, and keeps what has been marked since.
template <typename Key>
struct RestoreLog {
  ChangeLog<Key> log;
  const Change<Key>* taken;

  MSHADOW_XINLINE void operator()(int64_t j) const {
    const Change<Key> change = taken[j];
    if (!change.Has(log.kChanged)) return;
    log.saved_keys[change.row] = change.saved_key;
    log.flags[change.row] = (log.flags[change.row] & ~log.kHadKey) | (change.flags & log.kHadKey);
    log.Mark(change.row);
  }
};

/// Adds the last steps to a page of entries and, if it goes to a checkpoint, notes its
/// fingerprints. They are of the very bytes that are saved, so no write that overlaps the save can
/// go unnoticed.
template <typename Key, typename DType>
struct FinishPage {
  Directory<Key> directory;
  const int32_t* rows;
  uint64_t* last_steps;     ///< May be null.
  RowContents<DType> page;  ///< Empty unless it goes to a checkpoint.

  MSHADOW_XINLINE void operator()(int64_t j) const {
    const int32_t row = rows[j];
    if (last_steps != nullptr) last_steps[j] = directory.last_steps[row];
    if (page.values.cols == 0) return;
    uint64_t& known = directory.changes.fingerprints[row];
    const uint64_t saved = page.Fingerprint(j);
    if (known == 0) known = saved;
    if (known != saved) directory.changes.Mark(row);
  }
};

}  // namespace mshadow::detail
