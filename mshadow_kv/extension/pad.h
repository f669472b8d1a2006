/// \file
/// A border of zeros around each image.
#pragma once

#include "../expr/formula.h"

namespace mshadow {
namespace detail {

struct Padding {
  int64_t top, left, height, width;
  Divider padded_height;

  template <typename Src>
  MSHADOW_XINLINE ElementOf<Src> operator()(int64_t y, int64_t x, const Src& src) const {
    const auto [image, row] = padded_height(y);
    const bool inside = top <= row && row < top + height && left <= x && x < left + width;
    return inside ? src.Eval(image * height + row - top, x - left) : ElementOf<Src>(0);
  }
};

}  // namespace detail

namespace expr {

/// `src` with `pad_y` zeros at both ends of its last axis but one, and `pad_x` of its last.
/// \throws Error if either is negative.
template <typename E, typename DType, int kind>
auto pad(const Exp<E, DType, kind>& src, int64_t pad_y, int64_t pad_x) {
  constexpr int kDim = detail::kDimOf<E>;
  static_assert(kDim >= 2, "pad needs two axes or more");
  detail::Require(pad_y >= 0 && pad_x >= 0, "pad", "the border ", pad_y, " x ", pad_x,
                  " is negative");
  auto shape = detail::ShapeOf(src.self());
  const int64_t height = shape[kDim - 2], width = shape[kDim - 1];
  shape[kDim - 2] = detail::Extent("pad", height + 2 * __int128_t{pad_y});
  shape[kDim - 1] = detail::Extent("pad", width + 2 * __int128_t{pad_x});
  return detail::MakeFormula<DType>(
      detail::Padding{pad_y, pad_x, height, width, detail::Divider(shape[kDim - 2])}, shape,
      src.self());
}

/// pad() with one border for both axes.
template <typename E, typename DType, int kind>
auto pad(const Exp<E, DType, kind>& src, int64_t border) {
  return pad(src, border, border);
}

}  // namespace expr
}  // namespace mshadow
