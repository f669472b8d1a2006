/// \file
/// Images enlarged by repeating their pixels.
#pragma once

#include "../expr/formula.h"

namespace mshadow {
namespace detail {

struct Enlarging {
  Divider scale;

  template <typename Src>
  MSHADOW_XINLINE ElementOf<Src> operator()(int64_t y, int64_t x, const Src& src) const {
    return src.Eval(scale(y).quotient, scale(x).quotient);
  }
};

}  // namespace detail

namespace expr {

/// `src` with each element repeated `scale` times along each of the last two axes.
/// \throws Error if `scale` is below 1.
template <typename E, typename DType, int kind>
auto upsampling_nearest(const Exp<E, DType, kind>& src, int64_t scale) {
  constexpr int kDim = detail::kDimOf<E>;
  static_assert(kDim >= 2, "upsampling_nearest needs two axes or more");
  detail::Require(scale >= 1, "upsampling_nearest", "scale ", scale, " is below 1");
  auto shape = detail::ShapeOf(src.self());
  for (const int axis : {kDim - 2, kDim - 1})
    shape[axis] = detail::Extent("upsampling_nearest", __int128_t{scale} * shape[axis]);
  return detail::MakeFormula<DType>(detail::Enlarging{detail::Divider(scale)}, shape, src.self());
}

}  // namespace expr
}  // namespace mshadow
