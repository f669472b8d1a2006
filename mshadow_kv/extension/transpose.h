/// \file
/// Axes in another order.
#pragma once

#include "../core/ids.h"
#include "../expr/formula.h"
#include "../expr/strided.h"

namespace mshadow {
namespace detail {

template <int dim>
void RequirePermutation(const char* call, const Shape<dim>& axes) {
  unsigned seen = 0;
  for (const index_t axis : axes.shape_) seen |= static_cast<uint64_t>(axis) < dim ? 1U << axis : 0;
  Require(seen + 1 == 1U << dim, call, axes, " does not name each axis once");
}

template <int dim>
struct TransposedPosition {
  Divider extents[dim];
  int64_t steps[dim];  ///< Of each source axis, in the result.

  template <typename Src>
  MSHADOW_XINLINE int64_t operator()(int64_t y, int64_t x, const Src& positions) const {
    int64_t rest = Max<int64_t>(ToInt64(positions.Eval(y, x)), 0), moved = 0;
    MSHADOW_UNROLL
    for (int axis = dim - 1; axis >= 0; --axis) {
      const DivMod index = extents[axis](rest);
      moved += index.remainder * steps[axis];
      rest = index.quotient;
    }
    return moved;
  }
};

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

/// `src` with two axes exchanged.
template <int a, int b, typename E, typename DType, int kind>
auto swapaxis(const Exp<E, DType, kind>& src) {
  constexpr int kLast = detail::kDimOf<E> - 1;
  static_assert(detail::Min(a, b) >= 0 && detail::Max(a, b) <= kLast,
                "swapaxis: the expression has no such axis");
  const auto from = detail::WalkOf(src.self());
  auto walk = from;
  walk.Adopt(a, from, b);
  walk.Adopt(b, from, a);
  constexpr auto kCourse =
      a == kLast || b == kLast ? detail::Course::kAcross : detail::Course::kAlong;
  return detail::MakeStrided<kCourse>(src.self(), walk);
}

/// For each flat position in a tensor of `shape`, where transpose() with `axes` puts that element.
/// \throws Error unless `axes` names each axis once.
template <typename E, typename DType, int kind, int dim>
auto transpose_indices(const Exp<E, DType, kind>& positions, const Shape<dim>& shape,
                       const Shape<dim>& axes) {
  detail::RequirePermutation("transpose_indices", axes);
  detail::TransposedPosition<dim> formula;
  int64_t step = 1;
  for (int axis = dim - 1; axis >= 0; step *= shape[axes[axis--]]) {
    formula.extents[axis] = detail::Divider(shape[axis]);
    formula.steps[axes[axis]] = step;
  }
  return detail::MakeFormula<DType>(formula, detail::ShapeOf(positions.self()), positions.self());
}

}  // namespace expr
}  // namespace mshadow
