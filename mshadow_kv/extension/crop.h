/// \file
/// A rectangle within each image.
#pragma once

#include "../expr/strided.h"

namespace mshadow::expr {

/// The rectangle of `size` at (`top`, `left`) in the last two axes.
/// \throws Error if it is not within them.
template <typename E, typename DType, int kind>
auto crop(const Exp<E, DType, kind>& src, const Shape<2>& size, index_t top, index_t left) {
  constexpr int kDim = detail::kDimOf<E>;
  static_assert(kDim >= 2, "crop needs two axes or more");
  auto walk = detail::WalkOf(src.self());
  walk.Narrow("crop", kDim - 2, top, int64_t{top} + size[0]);
  walk.Narrow("crop", kDim - 1, left, int64_t{left} + size[1]);
  return detail::MakeStrided<detail::Course::kAlong>(src.self(), walk);
}

/// The rectangle of `size` in the middle; an odd margin leaves less before it.
template <typename E, typename DType, int kind>
auto crop(const Exp<E, DType, kind>& src, const Shape<2>& size) {
  const auto shape = detail::ShapeOf(src.self());
  const auto margin = [&](int axis) {
    return (detail::Max(shape[shape.kDimension - 2 + axis], size[axis]) - size[axis]) / 2;
  };
  return crop(src, size, margin(0), margin(1));
}

}  // namespace mshadow::expr
