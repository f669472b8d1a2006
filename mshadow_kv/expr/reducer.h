/// \file
/// The ways in which many elements fold into one.
#pragma once

#include "../core/number.h"

/// Reducers. Their functions accept volatile references too.
namespace mshadow::red {

/// The extremes of each element type, for host and device code.
namespace limits {

/// The greatest finite value.
template <typename DType>
MSHADOW_XINLINE DType MaxValue() {
  if constexpr (detail::kIsNarrowFloat<DType>) {
    return DType::Binary(detail::kInfinityBits<DType> - 1);
  } else {
    return detail::kHighest<DType>;
  }
}

/// The lowest finite value.
template <typename DType>
MSHADOW_XINLINE DType MinValue() {
  if constexpr (detail::kIsNarrowFloat<DType>) {
    return -MaxValue<DType>();
  } else {
    return detail::kLowest<DType>;
  }
}

/// Infinity, or an integer type's greatest value.
template <typename DType>
MSHADOW_XINLINE DType PosInfValue() {
  if constexpr (detail::kIsReal<DType>) {
    return detail::BitCast<DType>(detail::BitsOf<DType>{detail::kInfinityBits<DType>});
  } else {
    return MaxValue<DType>();
  }
}

/// Minus infinity, or an integer type's lowest value.
template <typename DType>
MSHADOW_XINLINE DType NegInfValue() {
  if constexpr (detail::kIsReal<DType>) {
    return -PosInfValue<DType>();
  } else {
    return MinValue<DType>();
  }
}

}  // namespace limits

/// The sum; 0 for no elements.
struct sum {
  /// Sets `dst` to the result for no elements.
  template <typename Dst>
  MSHADOW_XINLINE static void SetInitValue(Dst& dst) {
    dst = std::remove_cv_t<Dst>(0);
  }
  /// Folds `src` into `dst`.
  template <typename Dst>
  MSHADOW_XINLINE static void Reduce(Dst& dst, std::remove_cv_t<Dst> src) {
    dst = static_cast<std::remove_cv_t<Dst>>(dst) + src;
  }
};

/// The greatest element, or NaN if there is one; minus infinity for no elements.
struct maximum {
  /// Sets `dst` to the result for no elements.
  template <typename Dst>
  MSHADOW_XINLINE static void SetInitValue(Dst& dst) {
    dst = limits::NegInfValue<std::remove_cv_t<Dst>>();
  }
  /// Folds `src` into `dst`.
  template <typename Dst>
  MSHADOW_XINLINE static void Reduce(Dst& dst, std::remove_cv_t<Dst> src) {
    if (src > dst || detail::IsNan(src)) dst = src;
  }
};

/// The least element, or NaN if there is one; infinity for no elements.
struct minimum {
  /// Sets `dst` to the result for no elements.
  template <typename Dst>
  MSHADOW_XINLINE static void SetInitValue(Dst& dst) {
    dst = limits::PosInfValue<std::remove_cv_t<Dst>>();
  }
  /// Folds `src` into `dst`.
  template <typename Dst>
  MSHADOW_XINLINE static void Reduce(Dst& dst, std::remove_cv_t<Dst> src) {
    if (src < dst || detail::IsNan(src)) dst = src;
  }
};

}  // namespace mshadow::red
