/// \file
/// An exponential that CPU loops can vectorise.
#pragma once

#include <cmath>

#include "bits.h"

namespace mshadow::kv {

/// e to the power `x`, within 2 units in the last place, for an operator's `Map`. A call to the C
/// library's `expf` would keep a CPU loop from using SIMD; this one has no calls and no branches.
MSHADOW_XINLINE float Exponential(float x) {
#ifdef __CUDA_ARCH__
  return expf(x);
#else
  using detail::BitCast;
  // Past 104 in either direction the result is 0 or infinite. Masks, as compilers will not turn a
  // choice between floats into SIMD where that might hide a floating-point exception.
  constexpr int32_t kLimit = 0x42d00000, kInfinity = 0x7f800000;
  const int32_t magnitude = BitCast<int32_t>(x) & INT32_MAX;
  const int32_t excess = -static_cast<int32_t>((magnitude > kLimit) & (magnitude <= kInfinity));
  x = BitCast<float>(BitCast<int32_t>(x) - (excess & (magnitude - kLimit)));

  // x = k ln 2 + r. Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  constexpr float kRounder = 0x1.8p23F, kLn2High = 0x1.62e4p-1F, kLn2Low = 0x1.7f7d1cp-20F;
  const int32_t k = BitCast<int32_t>(x * 0x1.715476p0F + kRounder) - BitCast<int32_t>(kRounder);
  const float r = (x - static_cast<float>(k) * kLn2High) - static_cast<float>(k) * kLn2Low;
  // A least-squares fit to (e^r - 1 - r) / r^2 at Chebyshev nodes of [-ln 2 / 2, ln 2 / 2].
  const float tail = (0.500000008F + r * 0.166665154F) +
                     r * r * (0.0416662615F + r * 0.00836922351F + r * r * 0.00139465619F);
  // 2^k in two factors, so that the result may be subnormal or overflow.
  const auto half = static_cast<uint32_t>(k >> 1), rest = static_cast<uint32_t>(k) - half;
  return (1 + (r + r * r * tail)) * BitCast<float>((half + 127) << 23) *
         BitCast<float>((rest + 127) << 23);
#endif
}

/// `exp(x)`, so that one operator serves both types.
MSHADOW_XINLINE double Exponential(double x) { return ::exp(x); }

}  // namespace mshadow::kv
