/// \file
/// A sorting network over registers, for a group of threads.
#pragma once

#include "../exec/launch.cuh"

namespace mshadow::detail {

/// Sorts the `items` items of each of 2^k neighbouring threads, so that they ascend by thread and
/// then by index. It is not stable. The network's depth is a run-time choice, so one copy of the
/// code serves every size.
template <typename Item, int items, int threads>
class Bitonic {
 public:
  /// `exchange` holds `items` for each thread. Groups wider than a warp use it, and need the whole
  /// block to call; narrower ones need the whole warp.
  __device__ static void Sort(Item (&mine)[items], int group, Item* exchange) {
    SortOwn(mine);
    MSHADOW_ROLLED
    for (int size = 2; size <= group; size *= 2) {
      // Comparing mirror images merges two ascending halves, with no descending runs to keep.
      Meet<true>(mine, size - 1, (threadIdx.x & (size / 2)) != 0, exchange);
      MSHADOW_ROLLED
      for (int distance = size / 4; distance > 0; distance /= 2) {
        Meet<false>(mine, distance, (threadIdx.x & distance) != 0, exchange);
      }
      MergeOwn(mine);
    }
  }

 private:
  static constexpr int kLogItems = BitWidth(items - 1);

  __device__ static void Order(Item& low, Item& high) {
    const Item lesser = Min(low, high);
    high = high < low ? low : high;
    low = lesser;
  }

  __device__ static Item Choose(const Item& mine, const Item& other, bool greater) {
    if constexpr (sizeof(Item) == 4) {
      return greater ? max(mine, other) : min(mine, other);
    } else {
      return (other < mine) != greater ? other : mine;
    }
  }

  /// Batcher's odd-even merge sort, which needs a fifth fewer comparisons than a bitonic one.
  __device__ static void SortOwn(Item (&mine)[items]) {
    MSHADOW_UNROLL
    for (int level = 0; level < kLogItems; ++level) {
      MSHADOW_UNROLL
      for (int step = kLogItems - 1; step >= 0; --step) {
        MSHADOW_UNROLL
        for (int i = 0; i < items; ++i) {
          const int j = i + (1 << step);
          const bool same_merge = step <= level && i >> (level + 1) == j >> (level + 1);
          if (same_merge && (i >> step & 1) == (step == level ? 0 : 1))
            Order(mine[i], mine[j % items]);
        }
      }
    }
  }

  __device__ static void MergeOwn(Item (&mine)[items]) {
    MSHADOW_UNROLL
    for (int step = kLogItems - 1; step >= 0; --step) {
      MSHADOW_UNROLL
      for (int i = 0; i < items; ++i) {
        if ((i >> step & 1) == 0) Order(mine[i], mine[i | 1 << step]);
      }
    }
  }

  __device__ static Item Shuffle(const Item& item, int mask) {
    if constexpr (std::is_integral_v<Item>) {
      return __shfl_xor_sync(kWholeWarp, item, mask);
    } else {
      return item.Shuffle(mask);
    }
  }

  /// Keeps the lesser or the `greater` of each item and that of thread `threadIdx.x ^ mask`.
  template <bool mirrored>
  __device__ static void Meet(Item (&mine)[items], int mask, bool greater, Item* exchange) {
    if (mask < kWarpSize) {
      MSHADOW_UNROLL
      for (int i = 0; i < items / 2; ++i) {
        const int j = items - 1 - i;
        const Item for_i = Shuffle(mine[mirrored ? j : i], mask);
        const Item for_j = Shuffle(mine[mirrored ? i : j], mask);
        mine[i] = Choose(mine[i], for_i, greater);
        mine[j] = Choose(mine[j], for_j, greater);
      }
      return;
    }
    __syncthreads();
    MSHADOW_UNROLL
    for (int i = 0; i < items; ++i) exchange[i * threads + threadIdx.x] = mine[i];
    __syncthreads();
    MSHADOW_UNROLL
    for (int i = 0; i < items; ++i) {
      const Item other = exchange[(mirrored ? items - 1 - i : i) * threads + (threadIdx.x ^ mask)];
      mine[i] = Choose(mine[i], other, greater);
    }
  }
};

}  // namespace mshadow::detail
