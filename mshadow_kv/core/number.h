/// \file
/// What the library needs to know about each element type.
#pragma once

#include <limits>
#include <type_traits>

#include "half.h"

namespace mshadow::detail {

template <typename T>
inline constexpr bool kIsNarrowFloat =
    std::is_same_v<T, half::half_t> || std::is_same_v<T, bfloat::bf16_t>;

template <typename T>
inline constexpr bool kIsReal = std::is_floating_point_v<T> || kIsNarrowFloat<T>;

template <typename T>
inline constexpr bool kIsNumber = std::is_arithmetic_v<T> || std::is_enum_v<T> || kIsNarrowFloat<T>;

/// The type in which values of `T` are summed.
template <typename T>
using Accumulator = std::conditional_t<kIsNarrowFloat<T>, float, T>;

/// The bits of a real type's significand, the implied one included.
template <typename T>
inline constexpr int kDigits = std::is_same_v<T, half::half_t>     ? 11
                               : std::is_same_v<T, bfloat::bf16_t> ? 8
                                                                   : std::numeric_limits<T>::digits;

template <typename T>
inline constexpr BitsOf<T> kSignBit = BitsOf<T>{1} << (8 * sizeof(T) - 1);

template <typename T>
inline constexpr BitsOf<T> kInfinityBits = kSignBit<T> - (BitsOf<T>{1} << (kDigits<T> - 1));

// Variables, because device code cannot call the functions.
template <typename T>
inline constexpr T kLowest = std::numeric_limits<T>::lowest();

template <typename T>
inline constexpr T kHighest = std::numeric_limits<T>::max();

template <typename T>
MSHADOW_XINLINE bool IsNan(T value) {
  if constexpr (kIsReal<T>) {
    return (BitCast<BitsOf<T>>(value) & (kSignBit<T> - 1)) > kInfinityBits<T>;
  } else {
    return false;
  }
}

template <typename T>
MSHADOW_XINLINE bool IsInf(T value) {
  if constexpr (kIsReal<T>) {
    return (BitCast<BitsOf<T>>(value) & (kSignBit<T> - 1)) == kInfinityBits<T>;
  } else {
    return false;
  }
}

/// Stops a parameter from taking part in template argument deduction.
template <typename T>
using Given = typename std::enable_if<true, T>::type;

}  // namespace mshadow::detail
