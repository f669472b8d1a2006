/// \file
/// Sums across the threads of a warp or a block, and the barrier across a grid.
#pragma once

#include <cooperative_groups.h>

#include "cooperative.cuh"

namespace mshadow::detail {

/// Needs LaunchTogether().
__device__ inline void SyncGrid() {
  if (gridDim.x == 1) {
    __syncthreads();
  } else {
    cooperative_groups::this_grid().sync();
  }
}

__device__ inline unsigned LanesBelow() { return (1U << Lane()) - 1; }

/// The sum of `value` over this lane and those below it.
__device__ inline uint32_t WarpPrefixSum(uint32_t value) {
  MSHADOW_UNROLL
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const uint32_t below = __shfl_up_sync(kWholeWarp, value, distance);
    if (Lane() >= distance) value += below;
  }
  return value;
}

struct PrefixSum {
  uint32_t before;
  uint32_t total;
};

/// The sums of `value` over the threads before this one, and over the whole block. Every thread
/// must call it.
__device__ inline PrefixSum BlockPrefixSum(uint32_t value) {
  __shared__ uint32_t warp_totals[kWarpSize];
  const uint32_t within = WarpPrefixSum(value);
  __syncthreads();  // The previous call may still be reading.
  if (Lane() == kWarpSize - 1) warp_totals[Warp()] = within;
  __syncthreads();
  const uint32_t total =
      Lane() < static_cast<int>(blockDim.x / kWarpSize) ? warp_totals[Lane()] : 0;
  const uint32_t through = WarpPrefixSum(total);
  return {__shfl_sync(kWholeWarp, through - total, Warp()) + within - value,
          __shfl_sync(kWholeWarp, through, kWarpSize - 1)};
}

/// Calls `put(k, place)` for each bit k of `items`, which are below `most`. The warp's places run
/// on from `first`, and neighbouring lanes get neighbouring ones.
template <typename Put>
__device__ __forceinline__ void PutInTurn(uint32_t first, uint32_t items, int most,
                                          const Put& put) {
#pragma unroll 4
  for (int k = 0; k < most; ++k) {
    const bool has = (items >> k & 1) != 0;
    const unsigned votes = __ballot_sync(kWholeWarp, has);
    if (has) put(k, first + __popc(votes & LanesBelow()));
    first += __popc(votes);
  }
}

/// PutInTurn() at the end of a list whose length is `*count`, with one atomic for the warp.
template <typename Put>
__device__ __forceinline__ void WarpAppend(uint32_t* count, uint32_t items, int most,
                                           const Put& put) {
  if (!__any_sync(kWholeWarp, items != 0)) return;
  uint32_t first = WarpPrefixSum(__popc(items));
  if (Lane() == kWarpSize - 1) first = atomicAdd(count, first);
  PutInTurn(__shfl_sync(kWholeWarp, first, kWarpSize - 1), items, most, put);
}

/// The same with one atomic for the block. Every thread must call it.
template <typename Put>
__device__ void BlockAppend(uint32_t* count, uint32_t items, int most, const Put& put) {
  __shared__ uint32_t first;
  const PrefixSum sum = BlockPrefixSum(__popc(items));
  if (threadIdx.x == 0) first = atomicAdd(count, sum.total);
  __syncthreads();
  PutInTurn(first + __shfl_sync(kWholeWarp, sum.before, 0), items, most, put);
}

/// The OR of `flags` over the block. Every thread must call it.
__device__ inline uint32_t BlockUnion(uint32_t flags) {
  __shared__ uint32_t all;
  __syncthreads();  // The previous call may still be reading.
  if (threadIdx.x == 0) all = 0;
  __syncthreads();
  if (flags != 0) atomicOr(&all, flags);
  __syncthreads();
  return all;
}

}  // namespace mshadow::detail
