/// \file
/// The extremes of each element type, and the tests for values beyond them.
#pragma once

#include "number.h"

/// A test for NaN in every element type.
namespace mshadow::isnan_typed {

/// Whether `value` is a NaN.
template <typename DType>
MSHADOW_XINLINE bool IsNan(DType value) {
  return detail::IsNan(value);
}

}  // namespace mshadow::isnan_typed

/// A test for infinity in every element type.
namespace mshadow::isinf_typed {

/// Whether `value` is infinite.
template <typename DType>
MSHADOW_XINLINE bool IsInf(DType value) {
  return detail::IsInf(value);
}

}  // namespace mshadow::isinf_typed

/// The extremes of each element type, for host and device code.
namespace mshadow::red::limits {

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

}  // namespace mshadow::red::limits
