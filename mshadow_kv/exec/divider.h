/// \file
/// Division by a number that is fixed before a loop starts.
#pragma once

#include "../core/bits.h"

namespace mshadow::detail {

struct DivMod {
  int64_t quotient;
  int64_t remainder;
};

/// Divides any non-negative int64 with one multiplication and a shift (Granlund and Montgomery's
/// method); the GPU has no divide instruction.
class Divider {
 public:
  Divider() = default;
  /// A divisor of 0 acts as 1: it belongs to an empty loop.
  __attribute__((noinline)) explicit Divider(int64_t divisor) : divisor_(Max<int64_t>(divisor, 1)) {
    if (divisor_ == 1) return;
    shift_ = 64 - __builtin_clzll(divisor_ - 1);
    const __uint128_t excess = (uint64_t{1} << shift_) - divisor_;
    multiplier_ = static_cast<uint64_t>((excess << 64) / static_cast<uint64_t>(divisor_)) + 1;
  }

  MSHADOW_XINLINE DivMod operator()(int64_t dividend) const {
    const auto quotient = static_cast<int64_t>((MulHigh(dividend, multiplier_) + dividend) >>
                                               static_cast<int>(shift_));
    return {quotient, dividend - quotient * divisor_};
  }

  MSHADOW_XINLINE int64_t divisor() const { return divisor_; }

 private:
  int64_t divisor_ = 1;
  uint64_t multiplier_ = 1;
  int64_t shift_ = 0;  // So that there is no padding, and plans compare by their bytes.
};

}  // namespace mshadow::detail
