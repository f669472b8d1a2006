/// \file
/// Pairs of halves, which clients' kernels move as one element.
#pragma once

#include "base.h"

#if defined(__CUDA_ARCH__) && MSHADOW_USE_CUDA
#define MSHADOW_CUDA_HALF2 1
#else
/// Whether this is device code, where a pair is CUDA's `__half2`.
#define MSHADOW_CUDA_HALF2 0
#endif

namespace mshadow {
namespace half {

/// Two halves. Arithmetic treats each as half_t does.
class alignas(4) half2_t {
 public:
#if MSHADOW_CUDA_HALF2
  __half2 half2_;

  MSHADOW_XINLINE explicit half2_t(__half2 pair) : half2_(pair) {}
#else
  half_t half_t2[2];  ///< The halves. In device code they are the `__half2` called `half2_`.
#endif

  /// Leaves both unset.
  half2_t() = default;
  /// The pair in the order of memory.
  MSHADOW_XINLINE explicit half2_t(half_t low, half_t high) {
    const uint32_t bits = low.half_ | uint32_t{high.half_} << 16;
    memcpy(static_cast<void*>(this), &bits, sizeof(bits));
  }
  /// The same number twice.
  MSHADOW_XINLINE explicit half2_t(int both) : half2_t(half_t(both), half_t(both)) {}

  /// \cond
  MSHADOW_XINLINE half2_t operator+() const { return *this; }
  MSHADOW_XINLINE half2_t operator-() const { return half2_t(-Item(0), -Item(1)); }

#define MSHADOW_ON_BOTH(op)                                          \
  friend MSHADOW_XINLINE half2_t operator op(half2_t a, half2_t b) { \
    return half2_t(a.Item(0) op b.Item(0), a.Item(1) op b.Item(1));  \
  }                                                                  \
  MSHADOW_XINLINE half2_t& operator op## = (half2_t other) { return *this = *this op other; }
  MSHADOW_ON_BOTH(+)
  MSHADOW_ON_BOTH(-)
  MSHADOW_ON_BOTH(*)
  MSHADOW_ON_BOTH(/)
#undef MSHADOW_ON_BOTH

  friend MSHADOW_XINLINE half2_t operator%(half2_t a, half2_t b) {
    return half2_t(::fmodf(a.Item(0), b.Item(0)), ::fmodf(a.Item(1), b.Item(1)));
  }
  friend MSHADOW_XINLINE bool operator==(half2_t a, half2_t b) {
    return a.Item(0) == b.Item(0) && a.Item(1) == b.Item(1);
  }
  /// \endcond

 private:
  MSHADOW_XINLINE half_t Item(int i) const {
    return half_t::Binary(static_cast<uint16_t>(detail::BitCast<uint32_t>(*this) >> 16 * i));
  }
};

}  // namespace half

/// A pair has the flag of its halves.
template <>
struct DataType<half::half2_t> {
  static constexpr int kFlag = kFloat16;  ///< Its TypeFlag.
  static constexpr int kLanes = 2;        ///< The numbers in an element.
};

}  // namespace mshadow

/// A switch over float, double, half2_t for the flag of half, uint8, int32 and int64.
#define MSHADOW_TYPE_SWITCH_WITH_HALF2(flag, ...)                                             \
  MSHADOW_SWITCH_ON(                                                                          \
      flag, "MSHADOW_TYPE_SWITCH_WITH_HALF2",                                                 \
      MSHADOW_CASES_WIDE(__VA_ARGS__) MSHADOW_CASE(::mshadow::half::half2_t, __VA_ARGS__)     \
          MSHADOW_CASE(::std::uint8_t, __VA_ARGS__) MSHADOW_CASE(::std::int32_t, __VA_ARGS__) \
              MSHADOW_CASE(::std::int64_t, __VA_ARGS__))
