/// \file
/// The built-in element-wise operators, and the ways in which a result is stored.
#pragma once

#include "../core/config.h"

namespace mshadow {

/// Operators for `expr::F`. An operator is any type with a static `Map`.
namespace op {

/// Addition.
struct plus {
  /// `a + b`.
  template <typename DType>
  MSHADOW_XINLINE static DType Map(DType a, DType b) {
    return a + b;
  }
};

/// Subtraction.
struct minus {
  /// `a - b`.
  template <typename DType>
  MSHADOW_XINLINE static DType Map(DType a, DType b) {
    return a - b;
  }
};

/// Multiplication.
struct mul {
  /// `a * b`.
  template <typename DType>
  MSHADOW_XINLINE static DType Map(DType a, DType b) {
    return a * b;
  }
};

/// Division.
struct div {
  /// `a / b`.
  template <typename DType>
  MSHADOW_XINLINE static DType Map(DType a, DType b) {
    return a / b;
  }
};

/// The second of two operands.
struct right {
  /// `b`.
  template <typename DType>
  MSHADOW_XINLINE static DType Map(DType /*a*/, DType b) {
    return b;
  }
};

/// The operand itself; `dst = F<op::identity>(src)` copies elements where `dst = src` rebinds.
struct identity {
  /// `a`.
  template <typename DType>
  MSHADOW_XINLINE static DType Map(DType a) {
    return a;
  }
};

}  // namespace op

namespace detail {

template <typename Op>
struct SaveBy {
  using OPType = Op;

  template <typename DType>
  MSHADOW_XINLINE static void Save(DType& dst, DType src) {
    dst = Op::Map(dst, src);
  }
};

template <int sign>
struct AddsProduct {
  static constexpr default_real_t AlphaBLAS() { return sign; }
  static constexpr default_real_t BetaBLAS() { return 1; }
};

}  // namespace detail

/// Savers: types with a static `Save(dst, src)`, and its operator as `OPType`.
namespace sv {

/// `dst = src`.
struct saveto {
  using OPType = op::right;  ///< The operator that it applies.

  /// Stores `src`, and never reads `dst`.
  template <typename DType>
  MSHADOW_XINLINE static void Save(DType& dst, DType src) {
    dst = src;
  }

  /// The factor of a product that BLAS stores this way.
  static constexpr default_real_t AlphaBLAS() { return 1; }
  /// The factor of what was there.
  static constexpr default_real_t BetaBLAS() { return 0; }
};

/// `dst += src`.
struct plusto : detail::SaveBy<op::plus>, detail::AddsProduct<1> {};
/// `dst -= src`.
struct minusto : detail::SaveBy<op::minus>, detail::AddsProduct<-1> {};
/// `dst *= src`.
struct multo : detail::SaveBy<op::mul> {};
/// `dst /= src`.
struct divto : detail::SaveBy<op::div> {};

}  // namespace sv
}  // namespace mshadow
