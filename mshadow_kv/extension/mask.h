/// \file
/// Rows times a factor each.
#pragma once

#include "../expr/elementwise.h"
#include "broadcast.h"

namespace mshadow::expr {

/// Row `i` is `matrix[i] * factors[i]`.
/// \throws Error if `factors` has not one item for each row.
template <typename Factors, typename FType, int kf, typename E, typename DType, int ke>
auto mask(const Exp<Factors, FType, kf>& factors, const Exp<E, DType, ke>& matrix) {
  static_assert(detail::kDimOf<E> == 2, "mask needs a matrix");
  return matrix * broadcast<0>(factors, detail::ShapeOf(matrix.self()));
}

}  // namespace mshadow::expr
