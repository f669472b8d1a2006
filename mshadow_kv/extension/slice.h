/// \file
/// A box within a tensor.
#pragma once

#include "../expr/strided.h"

namespace mshadow::expr {

/// Indices [begin, end) of every axis. It can be assigned to if `src` can, and that always copies
/// elements, from a Tensor too.
/// \throws Error if they are not within `src`.
template <typename E, typename DType, int kind, int dim>
auto slice(const Exp<E, DType, kind>& src, const Shape<dim>& begin, const Shape<dim>& end) {
  static_assert(detail::kDimOf<E> == dim, "slice needs a begin and an end for every axis");
  auto walk = detail::WalkOf(src.self());
  for (int axis = 0; axis < dim; ++axis) walk.Narrow("slice", axis, begin[axis], end[axis]);
  return detail::MakeStrided<detail::Course::kAlong, true>(src.self(), walk);
}

/// Indices [begin, end) of `axis`, and all of the other axes.
template <int axis, typename E, typename DType, int kind>
auto slice(const Exp<E, DType, kind>& src, index_t begin, index_t end) {
  static_assert(0 <= axis && axis < detail::kDimOf<E>, "slice: the expression has no such axis");
  auto walk = detail::WalkOf(src.self());
  walk.Narrow("slice", axis, begin, end);
  return detail::MakeStrided<detail::Course::kAlong, true>(src.self(), walk);
}

}  // namespace mshadow::expr
