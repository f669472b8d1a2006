/// \file
/// The 16-bit floating-point element types.
#pragma once

#include <type_traits>

#include "bits.h"

// <cuda_fp16.h> would add a third of an empty file's time to every build.
struct __half;  // NOLINT(bugprone-reserved-identifier)

namespace mshadow {
namespace detail {

/// By masks, as a branch would keep a CPU loop from using SIMD.
MSHADOW_XINLINE uint32_t Choose(bool first, uint32_t a, uint32_t b) {
  return b ^ ((a ^ b) & -static_cast<uint32_t>(first));
}

MSHADOW_XINLINE float HalfToFloat(uint16_t bits) {
#ifdef __CUDA_ARCH__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#else
  const uint32_t sign = (bits & 0x8000U) << 16;
  const int32_t magnitude = bits & 0x7fff;
  const uint32_t normal = (magnitude << 13) + Choose(magnitude >= 0x7c00, 224U << 23, 112U << 23);
  const auto subnormal = BitCast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return BitCast<float>(sign | Choose(magnitude >= 0x0400, normal, subnormal));
#endif
}

MSHADOW_XINLINE uint16_t FloatToHalf(float value) {
#ifdef __CUDA_ARCH__
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const uint32_t sign = (BitCast<uint32_t>(value) >> 16) & 0x8000U;
  const int32_t magnitude = BitCast<int32_t>(value) & INT32_MAX;
  // Floats in [0.5, 1) are spaced like subnormal halves, so the addition does the rounding.
  const uint32_t subnormal = BitCast<uint32_t>(BitCast<float>(magnitude) + 0.5F) - 0x3f000000U;
  const uint32_t normal = (magnitude - (112U << 23) + 0xfffU + (magnitude >> 13 & 1)) >> 13;
  const uint32_t finite = Choose(magnitude < 0x38800000, subnormal, normal);
  const uint32_t number = sign | Choose(magnitude >= 0x47800000, 0x7c00U, finite);  // From 2^16.
  return Choose(magnitude > 0x7f800000, 0x7fffU, number);  // The NaN that CUDA gives.
#endif
}

MSHADOW_XINLINE uint16_t FloatToBfloat(float value) {
  const auto bits = BitCast<uint32_t>(value);
  const bool nan = (bits & 0x7fffffffU) > 0x7f800000U;
  return (bits >> 16) | (nan ? 0x40U : 0U);  // A NaN's payload may lie wholly in the bits cut off.
}

/// Ties go to even.
MSHADOW_XINLINE uint16_t FloatToNearestBfloat(float value) {
  const auto bits = BitCast<uint32_t>(value);
  const bool nan = (bits & 0x7fffffffU) > 0x7f800000U;
  return Choose(nan, FloatToBfloat(value), (bits + 0x7fffU + (bits >> 16 & 1)) >> 16);
}

template <typename T>
using IfArithmetic = std::enable_if_t<std::is_arithmetic_v<T> || std::is_enum_v<T>, int>;

template <typename T>
using IfFloatLike = std::enable_if_t<std::is_convertible_v<const T&, float>, int>;

// Apart, so that a client's call with a half finds none of `detail` by argument-dependent lookup.
namespace narrow {

/// Assignment and the compound operators of a type that computes in float.
template <typename Self>
struct NarrowFloat {
/// \cond
#define MSHADOW_NARROW_COMPOUND(assign, op)                              \
  template <typename Number>                                             \
  MSHADOW_XINLINE Self& operator assign(const Number& other) {           \
    Self& self = static_cast<Self&>(*this);                              \
    return self = static_cast<float>(self) op static_cast<float>(other); \
  }                                                                      \
  template <typename Number>                                             \
  MSHADOW_XINLINE void operator assign(const Number& other) volatile {   \
    volatile Self& self = static_cast<volatile Self&>(*this);            \
    self = static_cast<float>(self) op static_cast<float>(other);        \
  }
  MSHADOW_NARROW_COMPOUND(+=, +)
  MSHADOW_NARROW_COMPOUND(-=, -)
  MSHADOW_NARROW_COMPOUND(*=, *)
  MSHADOW_NARROW_COMPOUND(/=, /)
#undef MSHADOW_NARROW_COMPOUND
  /// \endcond

  MSHADOW_XINLINE Self operator+() const { return static_cast<const Self&>(*this); }
  MSHADOW_XINLINE Self operator-() const { return -static_cast<float>(+*this); }
};

}  // namespace narrow
}  // namespace detail

/// IEEE binary16.
namespace half {

/// An IEEE binary16 number. It computes in float and rounds to nearest even; arithmetic with any
/// built-in number gives a `half_t`.
class half_t : public detail::narrow::NarrowFloat<half_t> {
 public:
  /// \cond
  union {
    uint16_t half_;
#ifdef __CUDA_FP16_TYPES_EXIST__
    __half cuhalf_;
#endif
  };
  /// \endcond

  /// Leaves the value unset, like a float.
  half_t() = default;
  /// Rounds a float.
  MSHADOW_XINLINE half_t(float value) : half_(detail::FloatToHalf(value)) {}
  /// Rounds any other number, by way of float.
  template <typename Number, detail::IfArithmetic<Number> = 0>
  MSHADOW_XINLINE explicit half_t(Number value) : half_t(static_cast<float>(value)) {}
  /// Takes the bits of CUDA's half.
  MSHADOW_XINLINE explicit half_t(const __half& value) {
    memcpy(&half_, static_cast<const void*>(__builtin_addressof(value)), sizeof(half_));
  }

  /// The number with these bits, which it keeps in the public field `half_`. That is also the
  /// `__half` called `cuhalf_`, if `<cuda_fp16.h>` or a header of `compat/` was included first.
  MSHADOW_XINLINE static half_t Binary(uint16_t bits) { return detail::BitCast<half_t>(bits); }

  /// The exact value.
  MSHADOW_XINLINE operator float() const { return detail::HalfToFloat(half_); }
  /// The exact value.
  MSHADOW_XINLINE operator float() const volatile { return detail::HalfToFloat(half_); }

  /// Rounds any number.
  template <typename Number, detail::IfFloatLike<Number> = 0>
  MSHADOW_XINLINE half_t& operator=(const Number& value) {
    half_ = detail::FloatToHalf(static_cast<float>(value));
    return *this;
  }
  /// Rounds any number.
  template <typename Number, detail::IfFloatLike<Number> = 0>
  MSHADOW_XINLINE void operator=(const Number& value) volatile {
    half_ = detail::FloatToHalf(static_cast<float>(value));
  }
};

}  // namespace half

/// bfloat16.
namespace bfloat {

/// The upper half of a float. It computes in float and truncates; arithmetic with another `bf16_t`
/// gives a `bf16_t`, with a double a double, and with anything else a float.
class bf16_t : public detail::narrow::NarrowFloat<bf16_t> {
 public:
  uint16_t bf16_;  ///< The bits.

  /// Leaves the value unset, like a float.
  bf16_t() = default;
  /// Truncates a float. A NaN stays a NaN.
  MSHADOW_XINLINE bf16_t(float value) : bf16_(detail::FloatToBfloat(value)) {}
  /// Truncates any other number, by way of float.
  template <typename Number, detail::IfArithmetic<Number> = 0>
  MSHADOW_XINLINE explicit bf16_t(Number value) : bf16_t(static_cast<float>(value)) {}

  /// The number with these bits.
  MSHADOW_XINLINE static bf16_t Binary(uint16_t bits) { return detail::BitCast<bf16_t>(bits); }

  /// The exact value.
  MSHADOW_XINLINE operator float() const { return detail::BitCast<float>(uint32_t{bf16_} << 16); }
  /// The exact value.
  MSHADOW_XINLINE operator float() const volatile { return Binary(bf16_); }

  /// Truncates any number.
  template <typename Number, detail::IfFloatLike<Number> = 0>
  MSHADOW_XINLINE bf16_t& operator=(const Number& value) {
    bf16_ = detail::FloatToBfloat(static_cast<float>(value));
    return *this;
  }
  /// Truncates any number.
  template <typename Number, detail::IfFloatLike<Number> = 0>
  MSHADOW_XINLINE void operator=(const Number& value) volatile {
    bf16_ = detail::FloatToBfloat(static_cast<float>(value));
  }
};

}  // namespace bfloat

namespace detail::narrow {

/// The narrow result of `A op B`. Other pairs have none, and fall to the built-in operators.
template <typename A, typename B>
using NarrowResult =
    std::enable_if_t<(std::is_same_v<A, B> && std::is_base_of_v<NarrowFloat<A>, A>) ||
                         (std::is_same_v<A, half::half_t> && std::is_arithmetic_v<B>) ||
                         (std::is_arithmetic_v<A> && std::is_same_v<B, half::half_t>),
                     std::conditional_t<std::is_arithmetic_v<A>, B, A>>;

/// \cond
// Found through the base class NarrowFloat.
#define MSHADOW_NARROW_OPERATOR(op)                                                                \
  template <typename A, typename B>                                                                \
  MSHADOW_XINLINE NarrowResult<std::remove_cv_t<A>, std::remove_cv_t<B>> operator op(const A& a,   \
                                                                                     const B& b) { \
    return static_cast<float>(a) op static_cast<float>(b);                                         \
  }
MSHADOW_NARROW_OPERATOR(+)
MSHADOW_NARROW_OPERATOR(-)
MSHADOW_NARROW_OPERATOR(*)
MSHADOW_NARROW_OPERATOR(/)
#undef MSHADOW_NARROW_OPERATOR
/// \endcond

}  // namespace detail::narrow
}  // namespace mshadow
