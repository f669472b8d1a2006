/// \file
/// The extents of a tensor.
#pragma once

#include <iosfwd>
#include <string>

#include "error.h"

namespace mshadow {

/// The extents of `dim` axes, outermost first.
template <int dim>
struct Shape {
  static constexpr int kDimension = dim;   ///< The number of axes.
  static constexpr int kSubdim = dim - 1;  ///< One less.

  index_t shape_[dim];  ///< The extents.

  /// The extent of `axis`.
  MSHADOW_XINLINE index_t& operator[](int axis) { return shape_[axis]; }
  /// The extent of `axis`.
  MSHADOW_XINLINE const index_t& operator[](int axis) const { return shape_[axis]; }

  /// Whether every extent is equal.
  MSHADOW_XINLINE bool operator==(const Shape& other) const {
    for (int axis = 0; axis < dim; ++axis) {
      if (shape_[axis] != other[axis]) return false;
    }
    return true;
  }
  /// Whether any extent differs.
  MSHADOW_XINLINE bool operator!=(const Shape& other) const { return !(*this == other); }

  /// The product of the extents of axes [begin, end).
  /// \throws Error on the host, if one is negative or the product does not fit `index_t`.
  MSHADOW_XINLINE index_t ProdShape(int begin, int end) const {
    index_t product = 1;
    for (int axis = begin; axis < end; ++axis) {
#ifdef __CUDA_ARCH__
      product *= shape_[axis];
#else
      const auto extent = static_cast<int64_t>(shape_[axis]);
      detail::Require(extent >= 0, "Shape", *this, " has a negative extent");
      detail::Require(!__builtin_mul_overflow(product, extent, &product), "Shape", *this,
                      " has more elements than index_t can count");
#endif
    }
    return product;
  }

  /// The number of elements. Throws as ProdShape() does.
  MSHADOW_XINLINE index_t Size() const { return ProdShape(0, dim); }

  /// One axis of Size() elements.
  MSHADOW_XINLINE Shape<1> FlatTo1D() const { return {{Size()}}; }

  /// The product of the leading axes, and the last axis.
  MSHADOW_XINLINE Shape<2> FlatTo2D() const { return {{ProdShape(0, dim - 1), shape_[dim - 1]}}; }

  /// Axes [begin, end).
  template <int begin, int end>
  MSHADOW_XINLINE Shape<end - begin> Slice() const {
    static_assert(0 <= begin && begin < end && end <= dim, "Slice: no such axes");
    Shape<end - begin> part{};
    for (int axis = begin; axis < end; ++axis) part[axis - begin] = shape_[axis];
    return part;
  }

  /// All axes but the first.
  MSHADOW_XINLINE auto SubShape() const { return Slice<1, dim>(); }
};

/// A shape of one axis.
MSHADOW_XINLINE Shape<1> Shape1(index_t s0) { return {{s0}}; }
/// A shape of two axes.
MSHADOW_XINLINE Shape<2> Shape2(index_t s0, index_t s1) { return {{s0, s1}}; }
/// A shape of three axes.
MSHADOW_XINLINE Shape<3> Shape3(index_t s0, index_t s1, index_t s2) { return {{s0, s1, s2}}; }
/// A shape of four axes.
MSHADOW_XINLINE Shape<4> Shape4(index_t s0, index_t s1, index_t s2, index_t s3) {
  return {{s0, s1, s2, s3}};
}
/// A shape of five axes.
MSHADOW_XINLINE Shape<5> Shape5(index_t s0, index_t s1, index_t s2, index_t s3, index_t s4) {
  return {{s0, s1, s2, s3, s4}};
}

/// Prints `(2,3)`, or `(5,)` for one axis.
template <typename Traits, int dim>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                             const Shape<dim>& shape) {
  std::string text;
  detail::Phrase(shape).AppendTo(text);
  return out << text.c_str();
}

}  // namespace mshadow
