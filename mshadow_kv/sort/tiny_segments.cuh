/// \file
/// Sorts segments that would leave most of a sorting network idle: each key counts those before it.
#pragma once

#include "radix_block.cuh"

namespace mshadow::detail {

/// A warp's sort of a segment for each lane. Their items are dealt out to the lanes in order, so
/// that loads and stores are coalesced.
template <typename Key, typename Value>
struct TinySorter {
  using Rank = typename KeyOrder<Key>::Rank;

  /// Counting is quadratic, and from here on no faster than the network.
  static constexpr uint32_t kLongest = 12;
  /// The items that a lane holds at once.
  static constexpr int kItems = PairsIn<Key, Value>(8), kSlots = kItems * kWarpSize;

  struct Storage {
    Rank ranks[kSlots];
    uint8_t owners[kSlots];
  };

  /// `span` is empty in a lane that has no such segment.
  __device__ static void Sort(Storage& shared, const Pairs<Key, Value>& pairs,
                              const KeyOrder<Key>& order, Span span) {
    while (__any_sync(kWholeWarp, span.length > 0)) {
      const uint32_t end = WarpPrefixSum(span.length), start = end - span.length;
      const uint32_t length = end <= kSlots ? span.length : 0;
      const int last = __popc(__ballot_sync(kWholeWarp, end <= kSlots)) - 1;
      __syncwarp();
      MSHADOW_ROLLED
      for (uint32_t i = 0; i < length; ++i) shared.owners[start + i] = Lane();
      __syncwarp();
      SortSlots(shared, pairs, order, __shfl_sync(kWholeWarp, end, last), span.begin - start,
                start << 8 | length);
      span.length -= length;
    }
  }

 private:
  /// A lane's segment is `shift` further on in the list than in the slots, where it has `extent`:
  /// its start, and below that its length.
  __device__ static void SortSlots(Storage& shared, const Pairs<Key, Value>& pairs,
                                   const KeyOrder<Key>& order, uint32_t count, uint32_t shift,
                                   uint32_t extent) {
    Key keys[kItems];
    Value values[kItems];
    int owners[kItems];
    const auto for_each_slot = [&](const auto& body) {
      MSHADOW_UNROLL
      for (int k = 0; k < kItems; ++k) {
        if (k * kWarpSize < count) body(k, Min<uint32_t>(k * kWarpSize + Lane(), count - 1));
      }
    };
    MSHADOW_UNROLL
    for (int k = 0; k < kItems; ++k) {
      // Past the end, a repeated load spares a branch that would hold up the next ones.
      const uint32_t slot = Min<uint32_t>(k * kWarpSize + Lane(), count - 1);
      owners[k] = shared.owners[slot];
      const uint32_t i = slot + __shfl_sync(kWholeWarp, shift, owners[k]);
      keys[k] = pairs.key(i), values[k] = pairs.value(i);
    }
    for_each_slot(
        [&](int k, uint32_t /*slot*/) { shared.ranks[k * kWarpSize + Lane()] = order(keys[k]); });
    __syncwarp();
    for_each_slot([&](int k, uint32_t slot) {
      const uint32_t own = __shfl_sync(kWholeWarp, extent, owners[k]), start = own >> 8;
      uint32_t place = start + __shfl_sync(kWholeWarp, shift, owners[k]);
      const Rank rank = order(keys[k]);
      MSHADOW_ROLLED
      for (uint32_t j = start; j < start + (own & 0xff); ++j)
        place += (shared.ranks[j] < rank) | ((shared.ranks[j] == rank) & (j < slot));
      if (k * kWarpSize + Lane() < count) pairs.Put(place, keys[k], values[k]);
    });
  }
};

}  // namespace mshadow::detail
