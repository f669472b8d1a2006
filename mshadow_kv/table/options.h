/// \file
/// The settings of a kv::HashTable.
#pragma once

#include <cmath>

#include "../core/bits.h"

namespace mshadow::kv {

/// What a new row holds: a function of the table's seed, the key and the column alone. It is
/// computed in float, and repeats on each device.
class Initializer {
 public:
  /// Zeros.
  Initializer() = default;
  /// `value` everywhere.
  static Initializer Constant(float value) { return {Kind::kConstant, value, 0}; }
  /// Uniform between `low` and `high`.
  static Initializer Uniform(float low, float high) { return {Kind::kUniform, low, high - low}; }
  /// Normal with this mean and standard deviation.
  static Initializer Normal(float mean, float deviation) {
    return {Kind::kNormal, mean, deviation};
  }

  /// The element at `column` of the row of `key`.
  MSHADOW_XINLINE float operator()(uint64_t seed, uint64_t key, int64_t column) const {
    if (kind_ == Kind::kConstant) return offset_;
    const uint64_t bits = detail::Mix(detail::Mix(seed, key), column);
    const float first = static_cast<float>(bits >> 40) * 0x1p-24F;
    if (kind_ == Kind::kUniform) return offset_ + scale_ * first;
    // Box and Muller's transform.
    const float angle = static_cast<float>(bits & 0xffffffU) * (0x1p-24F * 6.2831853F);
    return offset_ + scale_ * sqrtf(-2 * logf(1 - first)) * cosf(angle);
  }

 private:
  enum class Kind { kConstant, kUniform, kNormal };

  Initializer(Kind kind, float offset, float scale) : kind_(kind), offset_(offset), scale_(scale) {}

  Kind kind_ = Kind::kConstant;
  float offset_ = 0;
  float scale_ = 0;
};

/// The settings of a HashTable, which are fixed once it is made.
struct TableOptions {
  int64_t dim = 0;          ///< The width of a row; at least 1.
  int64_t state_dim = 0;    ///< The width of a row's optimizer state; see StateDim().
  int64_t max_size = 0;     ///< The most keys to hold; 0 to grow while memory lasts, to 2^31 - 1.
  Initializer initializer;  ///< What FindOrInsert gives a new key.
  uint64_t seed = 0;        ///< The initializer's seed.
};

}  // namespace mshadow::kv
