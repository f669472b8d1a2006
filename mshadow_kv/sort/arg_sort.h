/// \file
/// The positions that would sort a tensor.
#pragma once

#include "../extension/broadcast.h"
#include "../extension/range.h"
#include "segmented_sort.h"

namespace mshadow {
namespace detail {

template <typename Position, typename Device>
void RequireCounts(const Call<Device>& call, int64_t keys) {
  call.Require(static_cast<uint64_t>(keys - 1) <= uint64_t{kHighest<Position>},
               "positions of this type cannot count ", keys, " keys");
}

/// Sorts each row of `keys`, and writes where its keys came from.
template <typename Device, typename Key, typename Position>
void SortPositions(Call<Device>& call, const Matrix<Key>& keys, const Matrix<Position>& positions,
                   bool ascending) {
  const auto columns = expr::tcast<Position>(expr::range<int64_t>(0, keys.cols));
  AssignPlan<sv::saveto>(call, positions, expr::repmat(columns, keys.rows), keys.rows, keys.cols);
  Unpadded(call, positions, [&](Position* data) { SortRows(call, keys, data, ascending); });
}

}  // namespace detail

namespace kv {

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
  detail::RequireCounts<Position>(call, from.cols);
  if constexpr (dim == 1) {
    using Input = detail::Numbered<Key, Position>;
    Sort(call,
         detail::SortJob<Key, Position, Input>{{keys.dptr_},
                                               {call.template Scratch<Key>(n), positions.dptr_},
                                               n,
                                               detail::KeyOrder<Key>(ascending)});
  } else {
    detail::SortPositions(call, detail::Materialize(call, from, from.rows, from.cols),
                          detail::PlanOf(positions), ascending);
  }
}

}  // namespace kv
}  // namespace mshadow
