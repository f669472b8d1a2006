/// \file
/// The order of distinct ranks, for a program that cannot stop to launch a sort.
#pragma once

#include "segments.h"
#include "select.h"

namespace mshadow::detail {

/// A sample cuts the ranks into buckets, within which each counts those below it.
struct SampleSort {
  /// The counting is quadratic, and from here on would cost more than a cache miss an item.
  static constexpr int64_t kMostItems = 1 << 20;

  const WideRank* ranks;
  int64_t n;
  // Scratch. The arrays have `n` items.
  WideRank* grouped;
  int32_t *buckets, *grouped_items;
  uint32_t* counters;  ///< kSelectCounters of them.

  /// Calls `put(i, place)` for each item, where place 0 is the lowest.
  template <typename Team, typename Put>
  MSHADOW_XINLINE void operator()(Team& team, const Put& put) const {
    constexpr int64_t kItemsPerBucket = 32;  // Fewer would only move the counting to the sample.
    const int64_t count = Min<int64_t>(n / kItemsPerBucket, kSelectCounters - 1);
    WideRank *sample = grouped, *splitters = grouped + count;
    team.ForEach(count + 1, [&](int64_t k) {
      counters[k] = 0;
      buckets[k] = 0;
      const auto stride = static_cast<uint32_t>(n) / static_cast<uint32_t>(Max<int64_t>(count, 1));
      if (k < count) sample[k] = ranks[k * stride + MulHigh(Mix(k), stride)];
    });
    // Each of the sample is compared with the rest in parts, so that the whole team has work.
    constexpr int64_t kPart = 128;
    team.ForEach(count * CeilDiv(count, kPart), [&](int64_t item) {
      const uint32_t k = static_cast<uint32_t>(item) % static_cast<uint32_t>(count);
      const int64_t first = static_cast<uint32_t>(item) / static_cast<uint32_t>(count) * kPart;
      AtomicAdd(buckets + k, Below(sample + first, Min(kPart, count - first), sample[k]));
    });
    team.ForEach(count, [&](int64_t k) { splitters[buckets[k]] = sample[k]; });
    team.ForEach(n, [&](int64_t i) {
      const WideRank rank = ranks[i];
      const int64_t bucket = FirstReached(0, count, [&](int64_t k) { return splitters[k] > rank; });
      buckets[i] = static_cast<int32_t>(bucket);
      AtomicAdd(counters + bucket, 1);
    });
    team.Scan(
        count + 1, [&](int64_t k) { return counters[k]; },
        [&](int64_t k, uint32_t start) { counters[k] = start; });
    team.ForEach(n, [&](int64_t i) {
      const uint32_t at = AtomicAdd(counters + buckets[i], 1);
      grouped[at] = ranks[i];
      grouped_items[at] = static_cast<int32_t>(i);
    });
    team.ForEach(n, [&](int64_t at) {
      const int32_t i = grouped_items[at], bucket = buckets[i];
      const uint32_t start = bucket > 0 ? counters[bucket - 1] : 0;
      put(i, start + Below(grouped + start, counters[bucket] - start, grouped[at]));
    });
  }

 private:
  MSHADOW_XINLINE static uint32_t Below(const WideRank* list, int64_t length, WideRank rank) {
    uint32_t below = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 4
#endif
    for (int32_t i = 0; i < static_cast<int32_t>(length); ++i) below += list[i] < rank;
    return below;
  }
};

}  // namespace mshadow::detail
