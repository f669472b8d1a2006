/// \file
/// The positions that would sort a tensor.
#pragma once

#include "../extension/broadcast.h"
#include "../extension/range.h"
#include "segmented_sort.h"

namespace mshadow::kv {

/// Writes, for each row of the last axis, the positions of its keys in sorted order, as a stable
/// SortByKey() would leave them. `keys` is not changed. It runs on the stream of `keys`, does not
/// wait, and takes up to 2^32 - 2 keys.
/// \throws Error if the shapes differ, the tensors overlap, or `Position` cannot count a row.
template <typename Device, int dim, typename Key, typename Position>
void ArgSort(const Tensor<Device, dim, Key>& keys, Tensor<Device, dim, Position> positions,
             bool ascending = true) {
  static_assert(std::is_integral_v<Position>, "positions must be integers");
  detail::Call<Device> call("kv::ArgSort", keys.stream_);
  detail::RequirePairs(call, keys, positions);
  const auto from = detail::PlanOf(keys);
  const int64_t n = from.rows * from.cols;
  detail::RequireBatch(call, n);
  if (n == 0) return;
  call.Require(static_cast<uint64_t>(from.cols - 1) <= uint64_t{detail::kHighest<Position>},
               "positions of this type cannot count ", from.cols, " keys");
  if constexpr (dim == 1) {
    using Input = detail::Numbered<Key, Position>;
    Sort(call,
         detail::SortJob<Key, Position, Input>{{keys.dptr_},
                                               {call.template Scratch<Key>(n), positions.dptr_},
                                               n,
                                               detail::KeyOrder<Key>(ascending)});
  } else {
    const auto copy = detail::Materialize(call, from, from.rows, from.cols);
    const auto to = detail::PlanOf(positions);
    const auto columns = expr::tcast<Position>(expr::range<int64_t>(0, to.cols));
    detail::AssignPlan<sv::saveto>(call, to, expr::repmat(columns, to.rows), to.rows, to.cols);
    detail::Unpadded(call, to,
                     [&](Position* data) { detail::SortRows(call, copy, data, ascending); });
  }
}

}  // namespace mshadow::kv
