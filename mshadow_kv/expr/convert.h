/// \file
/// The operators that convert an element to another type.
#pragma once

#include "../core/number.h"
#include "../exec/packet.h"

namespace mshadow::detail {

template <typename DType>
struct Cast {
  template <typename From>
  MSHADOW_XINLINE static DType Map(From value) {
    if constexpr (kIsNarrowFloat<From> && !std::is_same_v<From, DType>) {
      return static_cast<DType>(static_cast<float>(value));
    } else {
      return static_cast<DType>(value);
    }
  }
};

/// Cast for the library's own results, which must not drift toward zero as mshadow's bfloat16 does.
template <typename DType>
struct Round {
  template <typename From>
  MSHADOW_XINLINE static DType Map(From value) {
    if constexpr (std::is_same_v<DType, bfloat::bf16_t> && !std::is_same_v<From, DType>) {
      return DType::Binary(FloatToNearestBfloat(static_cast<float>(value)));
    } else {
      return Cast<DType>::Map(value);
    }
  }
};

/// Cast of a real to an integer type that stops at the type's limits, and takes NaN to 0.
template <typename DType>
struct Saturate {
  MSHADOW_XINLINE static DType Map(double value) {
    if (value >= static_cast<double>(kHighest<DType>)) return kHighest<DType>;
    if (value <= static_cast<double>(kLowest<DType>)) return kLowest<DType>;
    return IsNan(value) ? DType(0) : static_cast<DType>(value);
  }
};

/// Each item, by Round.
template <typename DType, typename From, int n>
MSHADOW_XINLINE Packet<DType, n> CastPacket(const Packet<From, n>& packet) {
  Packet<DType, n> result;
  MSHADOW_UNROLL
  for (int i = 0; i < n; ++i) result[i] = Round<DType>::Map(packet[i]);
  return result;
}

}  // namespace mshadow::detail
