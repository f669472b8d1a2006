/// \file
/// What a table's kernels see of it, and how they look keys up.
#pragma once

#include "../exec/copy_rows.h"
#include "../expr/matrix.h"
#include "index.h"

namespace mshadow::detail {

/// What growth and insertion change. It lives on the device, so that a captured graph stays right.
template <typename Key>
struct TableHeader {
  Index<Key> index;
  int32_t capacity;
  int32_t size;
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

template <typename Key>
struct LookUpRows {
  const TableHeader<Key>* header;
  const Key* keys;
  int32_t* rows;

  MSHADOW_XINLINE void operator()(int64_t i) const { rows[i] = header->index.Find(keys[i]); }
};

template <typename Key, typename DType>
struct FindRoute {
  const TableHeader<Key>* header;
  const Key* keys;
  Matrix<DType> values, out;
  Matrix<DType> defaults;  ///< Null for zeros; a stride of 0 repeats one row.
  bool* found;

  MSHADOW_XINLINE RowMove<DType> operator()(int64_t i) const {
    const int32_t row = header->index.Find(keys[i]);
    if (found != nullptr) found[i] = row != kNoRow;
    return {row != kNoRow ? values.Row(row) : defaults.Row(i), out.Row(i)};
  }
};

}  // namespace mshadow::detail
