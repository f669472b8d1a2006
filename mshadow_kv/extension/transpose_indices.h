/// \file
/// Where a transpose puts each element.
#pragma once

#include "../core/ids.h"
#include "../expr/formula.h"
#include "transpose.h"

namespace mshadow {
namespace detail {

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
