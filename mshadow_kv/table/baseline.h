/// \file
/// What a kv::HashTable held at its last checkpoint, from which the next finds what has changed.
#pragma once

#include <vector>

#include "../expr/matrix.h"
#include "ledger.h"
#include "shard.h"

namespace mshadow::detail {

/// The files from which a table's contents came, or to which they went.
struct Lineage {
  std::vector<uint64_t> ids;  ///< A full checkpoint and its increments; empty if there is none.
  uint64_t step = 0;          ///< Of the table, just after the last.
  int64_t size = 0;           ///< Likewise.
  kv::Shard shard;
  bool merged = false;  ///< Other files' keys are there too.
  bool exact = false;   ///< It held just what the files do.
};

/// The key and a fingerprint of each row's entry. Comparing finds every change, whoever made it,
/// and costs the table's other calls nothing.
template <typename Key, typename DType>
struct Baseline {
  static constexpr int kKey = 0, kPrint = 1, kWords = 2;
  static constexpr uint64_t kNothing = 0, kStale = 1;

  Ledger<Key> ledger;
  Matrix<DType> values;
  Matrix<float> state;
  Matrix<uint64_t> words;

  /// Neither kNothing nor kStale.
  MSHADOW_XINLINE uint64_t Fingerprint(int64_t row) const {
    uint64_t print = Mix(Mix(ledger.keys[row], ledger.touched[row]), ledger.scores[row]);
    return Mix(Mix(print, Digest(values, row)), Digest(state, row)) | 2;
  }

  template <typename T>
  MSHADOW_XINLINE static uint64_t Digest(const Matrix<T>& matrix, int64_t row) {
    uint64_t sum = 0;
    for (int64_t x = 0; x < matrix.cols; ++x)
      sum += Mix(BitCast<BitsOf<T>>(matrix.Eval(row, x)) + x * kHashSalt<uint64_t>);
    return sum;
  }

  MSHADOW_XINLINE bool Live(int64_t row) const {
    return row < ledger.header->census.extent && ledger.Live(row);
  }

  /// Once FindStale has run.
  MSHADOW_XINLINE bool Changed(int64_t row) const {
    return Live(row) && words.Eval(row, kPrint) <= kStale;
  }

  MSHADOW_XINLINE Key OldKey(int64_t row) const { return static_cast<Key>(words.Eval(row, kKey)); }

  /// Whether OldKey() has left the table. Once FindStale has run.
  MSHADOW_XINLINE bool Erased(int64_t row) const {
    return words.Eval(row, kPrint) == kStale &&
           ledger.header->census.index.Find(OldKey(row)) == kNoRow;
  }
};

template <typename Key, typename DType>
struct FindStale : Baseline<Key, DType> {
  MSHADOW_XINLINE void operator()(int64_t row) const {
    uint64_t& print = this->words.REval(row, this->kPrint);
    if (print > this->kStale && (!this->Live(row) || print != this->Fingerprint(row)))
      print = this->kStale;
  }
};

/// Makes the baseline what the table holds now. FindStale runs first.
template <typename Key, typename DType>
struct Renew : Baseline<Key, DType> {
  MSHADOW_XINLINE void operator()(int64_t row) const {
    uint64_t* own = this->words.Row(row);
    if (own[this->kPrint] > this->kStale) return;
    own[this->kKey] = static_cast<uint64_t>(this->ledger.keys[row]);
    own[this->kPrint] = this->Live(row) ? this->Fingerprint(row) : this->kNothing;
  }
};

template <typename Key, typename DType>
struct MarkStale : Baseline<Key, DType> {
  const int32_t* rows;
  RowResolver resolve;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    const int64_t row = resolve(rows[i]);
    if (row == kNoRow || this->words.cols == 0) return;
    uint64_t* print = this->words.Row(row) + this->kPrint;
    if (AtomicLoad(print) != this->kNothing) AtomicStore(print, this->kStale);
  }
};

}  // namespace mshadow::detail
