/// \file
/// Arrays that have a small item for each row of a table.
#pragma once

#include "../exec/packet.h"

namespace mshadow::detail {

/// The GPU maps memory 2 MiB at a time, so a table's columns share one range of addresses, as a
/// series of pages. A page has this many items of each column in turn: enough to be read as fast as
/// one long array.
inline constexpr uint32_t kPageRows = 1024;

template <typename T>
struct Column {
  char* start = nullptr;  ///< Within the first page. Null for a column that the table lacks.
  uint32_t page_bytes = 0;

  /// A plain array.
  MSHADOW_XINLINE static Column Of(void* items) {
    return {static_cast<char*>(items), kPageRows * sizeof(T)};
  }

  MSHADOW_XINLINE T& operator[](int64_t row) const {
    const auto at = static_cast<uint32_t>(row);
    const uintptr_t page =
        reinterpret_cast<uintptr_t>(start) + uint64_t{at / kPageRows} * page_bytes;
    return AtGlobalAddress<T>(page)[at % kPageRows];
  }
};

}  // namespace mshadow::detail
