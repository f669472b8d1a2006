/// \file
/// How rows in host memory are read.
#pragma once

#include "../embedding/batch.h"
#include "../exec/copy_rows.h"
#include "../sort/segments.h"

namespace mshadow::detail {

/// A route that gathers rows in the order of their addresses, in which the bus is four times as
/// fast. It reads a row in host memory once; a second pass copies the `repeats`.
template <typename T, bool repeats>
struct InOrderRoute {
  Matrix<T> out, values, defaults;
  SortedBatch batch;
  int64_t boundary;

  /// This many stretches of the batch advance together, which keeps both tiers busy all the time.
  static constexpr int kStripes = 16;

  MSHADOW_XINLINE int64_t items() const { return RoundUp(out.rows, kStripes); }

  MSHADOW_XINLINE RowMove<T> operator()(int64_t item) const {
    const int64_t i = item % kStripes * CeilDiv(out.rows, kStripes) + item / kStripes;
    if (i >= out.rows) return {};
    const uint32_t row = batch.rows[i], position = batch.positions[i];
    const bool absent = row == batch.row_count;
    if (repeats != (i > 0 && row >= boundary && !absent && batch.rows[i - 1] == row)) return {};
    if (!repeats) return {absent ? defaults.Row(position) : values.Row(row), out.Row(position)};
    const int64_t first = FirstReached(0, i, [&](int64_t at) { return batch.rows[at] == row; });
    return {out.Row(batch.positions[first]), out.Row(position)};
  }

  // As a body for Map(), which keeps fewer rows in flight than CopyRows() does, and so more nearly
  // in order: a quarter faster over the bus.
  template <int n>
  MSHADOW_XINLINE Packet<T, n> Load(int64_t item, int64_t x) const {
    const T* from = (*this)(item).from;
    return from != nullptr ? LoadPacket<n>(from + x) : Packet<T, n>{};
  }
  template <int n>
  MSHADOW_XINLINE void Store(int64_t item, int64_t x, const Packet<T, n>& packet) const {
    if (T* to = (*this)(item).to) StorePacket(to + x, packet);
  }
};

}  // namespace mshadow::detail
