/// \file
/// The patches of images as the columns of a matrix, which makes a convolution a product.
#pragma once

#include "window.h"

namespace mshadow {
namespace detail {

/// A window whose taps are `dilation` apart.
struct Taps {
  Window window;
  Divider count, dilation, stops;

  Taps(const char* call, int64_t length, int64_t taps, int64_t stride, int64_t apart)
      : window(call, length, (taps - 1) * apart + 1, stride),
        count(taps),
        dilation(apart),
        stops(window.stops()) {
    Require(apart >= 1, call, "dilation ", apart, " is below 1");
  }

  MSHADOW_XINLINE int64_t Index(int64_t stop, int64_t tap) const {
    return stop * window.stride() + tap * dilation.divisor();
  }

  /// The tap that is at `index` at a stop, if the remainder is 0.
  MSHADOW_XINLINE DivMod Tap(int64_t stop, int64_t index) const {
    return dilation(index - stop * window.stride());
  }
};

struct Patches {
  Taps down, across;
  Divider channels, height;
  Shape<2> shape;  ///< Of the matrix.

  template <int dim>
  Patches(const char* call, const Shape<dim>& images, int64_t size_y, int64_t size_x,
          int64_t stride_y, int64_t stride_x, int64_t dilate_y, int64_t dilate_x)
      : down(call, images[dim - 2], size_y, stride_y, dilate_y),
        across(call, images[dim - 1], size_x, stride_x, dilate_x),
        channels(images[dim - 3]),
        height(images[dim - 2]),
        shape(
            Shape2(Shape3(images[dim - 3], size_y, size_x).Size(),
                   Shape3(images.ProdShape(0, dim - 3), down.window.stops(), across.window.stops())
                       .Size())) {
    static_assert(dim >= 3, "images need three axes or more");
  }
};

struct Unpacking : Patches {
  using Patches::Patches;

  template <typename Src>
  MSHADOW_XINLINE ElementOf<Src> operator()(int64_t y, int64_t x, const Src& images) const {
    const auto [tap_row, tap_x] = across.count(y);
    const auto [channel, tap_y] = down.count(tap_row);
    const auto [stop_row, stop_x] = across.stops(x);
    const auto [image, stop_y] = down.stops(stop_row);
    return images.Eval(
        (image * channels.divisor() + channel) * height.divisor() + down.Index(stop_y, tap_y),
        across.Index(stop_x, tap_x));
  }
};

struct Packing : Patches {
  using Patches::Patches;

  template <typename Src>
  MSHADOW_XINLINE auto operator()(int64_t y, int64_t x, const Src& matrix) const {
    const auto [plane, row] = height(y);
    const auto [image, channel] = channels(plane);
    const Interval tall = down.window.Covering(row), wide = across.window.Covering(x);
    Accumulator<ElementOf<Src>> sum = 0;
    for (int64_t i = tall.begin; i < tall.end; ++i) {
      const DivMod tap_y = down.Tap(i, row);
      if (tap_y.remainder != 0) continue;
      const int64_t taps =
          (channel * down.count.divisor() + tap_y.quotient) * across.count.divisor();
      const int64_t stops = (image * down.stops.divisor() + i) * across.stops.divisor();
      for (int64_t j = wide.begin; j < wide.end; ++j) {
        const DivMod tap_x = across.Tap(j, x);
        if (tap_x.remainder == 0) sum += Widened(matrix, taps + tap_x.quotient, stops + j);
      }
    }
    return sum;
  }
};

}  // namespace detail

namespace expr {

/// A matrix with a row for each (channel, i, j) of a patch and a column for each (image, y, x) at
/// which a patch fits wholly. That element is `images[image][channel][y * stride_y + i *
/// dilate_y][x * stride_x + j * dilate_x]`; all axes before the channels count as `image`.
/// \throws Error if a patch is larger than an image, or a size, stride or dilation is below 1.
template <typename E, typename DType, int kind>
auto unpack_patch2col(const Exp<E, DType, kind>& images, index_t size_y, index_t size_x,
                      index_t stride_y, index_t stride_x, index_t dilate_y, index_t dilate_x) {
  const detail::Unpacking formula("unpack_patch2col", detail::ShapeOf(images.self()), size_y,
                                  size_x, stride_y, stride_x, dilate_y, dilate_x);
  return detail::MakeFormula<DType>(formula, formula.shape, images.self());
}

/// unpack_patch2col() with one stride and one dilation.
template <typename E, typename DType, int kind>
auto unpack_patch2col(const Exp<E, DType, kind>& images, index_t size_y, index_t size_x,
                      index_t stride, index_t dilate = 1) {
  return unpack_patch2col(images, size_y, size_x, stride, stride, dilate, dilate);
}

/// The gradient of unpack_patch2col(): images of `shape`, in which each pixel is the sum of the
/// elements of `matrix` that would be copies of it.
/// \throws Error as unpack_patch2col() does, or if `matrix` has another shape than its result.
template <typename E, typename DType, int kind, int dim>
auto pack_col2patch(const Exp<E, DType, kind>& matrix, const Shape<dim>& shape, index_t size_y,
                    index_t size_x, index_t stride_y, index_t stride_x, index_t dilate_y,
                    index_t dilate_x) {
  static_assert(detail::kDimOf<E> == 2, "pack_col2patch needs a matrix");
  const detail::Packing formula("pack_col2patch", shape, size_y, size_x, stride_y, stride_x,
                                dilate_y, dilate_x);
  const Shape<2> given = detail::ShapeOf(matrix.self());
  detail::Require(given == formula.shape, "pack_col2patch", "the patches of ", shape,
                  " have shape ", formula.shape, ", not ", given);
  return detail::MakeFormula<DType>(formula, shape, matrix.self());
}

/// pack_col2patch() with one stride and one dilation.
template <typename E, typename DType, int kind, int dim>
auto pack_col2patch(const Exp<E, DType, kind>& matrix, const Shape<dim>& shape, index_t size_y,
                    index_t size_x, index_t stride, index_t dilate = 1) {
  return pack_col2patch(matrix, shape, size_y, size_x, stride, stride, dilate, dilate);
}

}  // namespace expr
}  // namespace mshadow
