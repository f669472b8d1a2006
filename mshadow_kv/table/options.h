/// \file
/// The settings and statistics of a kv::HashTable.
#pragma once

#include <cmath>

#include "../core/bits.h"

namespace mshadow::detail::io {
struct Manifest;
}

namespace mshadow::kv {

/// What a new row holds: a function of the table's seed, the key and the column alone. It is
/// computed in float, rounded to the nearest element, and repeats on each device.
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
  friend struct detail::io::Manifest;

  enum class Kind { kConstant, kUniform, kNormal };

  Initializer(Kind kind, float offset, float scale) : kind_(kind), offset_(offset), scale_(scale) {}

  Kind kind_ = Kind::kConstant;
  float offset_ = 0;
  float scale_ = 0;
};

/// What a score means, and so which keys a full table gives up: those with the lowest scores and,
/// among equals, the lowest keys. A *step* is one call that refreshes scores.
enum class Eviction {
  kNone,    ///< None: new keys are refused. Scores are those of kLru.
  kLru,     ///< A score is the number, from 1, of the last step that had the key, or was imported.
  kLfu,     ///< A score is how often the key has occurred in steps since it got its row.
  kCustom,  ///< A score is the last that the caller gave for the key, or 0.
};

/// The settings of a HashTable, which are fixed once it is made.
struct TableOptions {
  int64_t dim = 0;          ///< The width of a row; at least 1.
  int64_t state_dim = 0;    ///< The width of a row's optimizer state; see StateDim().
  int64_t max_size = 0;     ///< The most keys to hold; 0 to grow while memory lasts, to 2^31 - 1.
  Initializer initializer;  ///< What FindOrInsert gives a new key.
  uint64_t seed = 0;        ///< The initializer's seed.
  Eviction eviction = Eviction::kNone;  ///< What happens at `max_size`.

  /// A key gets a row once it has occurred this often in calls that add keys, and never sooner.
  int64_t admit_after = 1;
  /// How many waiting keys are sure to be remembered. Beyond that, the counts of those seen longest
  /// ago are forgotten. The list grows with use, to 53 bytes for each.
  int64_t waiting_keys = 1 << 20;

  /// The most GPU memory for rows and their state; the rest go to pinned host memory. 0 for no
  /// limit. The index and the scores always stay on the GPU.
  int64_t gpu_bytes = 0;
  /// How many calls of Insert, Assign, Accumulate and FindOrInsert pass between those that begin
  /// with a HashTable::Rebalance(); 0 for never. See also Extras::rebalances. Captured calls do
  /// not count.
  int64_t rebalance_every = 32;

  /// Whether SaveIncremental() can be used, which takes 24 bytes for each key of capacity.
  bool incremental = false;
};

/// What HashTable::stats() reports. Counts run from the table's creation.
struct TableStats {
  int64_t size = 0;      ///< The number of keys.
  int64_t capacity = 0;  ///< The number that fit without growth.
  uint64_t step = 0;     ///< The number of calls that have refreshed scores.
  uint64_t lookups = 0;  ///< Keys given to Find, Contains, FindOrInsert and their row-number forms.
  uint64_t hits = 0;     ///< Those that were present when the call began.
  uint64_t evicted = 0;  ///< Keys that were evicted.
  uint64_t refused = 0;  ///< New keys for which there was no room, once a call.
  size_t device_bytes = 0;  ///< The table's memory on its device, the streams' scratch aside.
  size_t host_bytes = 0;    ///< A GPU table's rows and state in host memory.
};

}  // namespace mshadow::kv
