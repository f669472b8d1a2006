/// \file
/// Axes in another order.
#pragma once

#include "../expr/strided.h"

namespace mshadow {
namespace detail {

template <int dim>
void RequirePermutation(const char* call, const Shape<dim>& axes) {
  unsigned seen = 0;
  for (const index_t axis : axes.shape_) seen |= static_cast<uint64_t>(axis) < dim ? 1U << axis : 0;
  Require(seen + 1 == 1U << dim, call, axes, " does not name each axis once");
}

}  // namespace detail

namespace expr {

/// Axis `i` of the result is axis `axes[i]` of `src`.
/// \throws Error unless `axes` names each axis once.
template <typename E, typename DType, int kind>
auto transpose(const Exp<E, DType, kind>& src, const Shape<detail::kDimOf<E>>& axes) {
  detail::RequirePermutation("transpose", axes);
  const auto from = detail::WalkOf(src.self());
  auto walk = from;
  for (int axis = 0; axis < detail::kDimOf<E>; ++axis) walk.Adopt(axis, from, axes[axis]);
  return detail::MakeStrided<detail::Course::kAcross>(src.self(), walk);
}

}  // namespace expr
}  // namespace mshadow
