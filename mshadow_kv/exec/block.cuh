/// \file
/// Sums across the threads of a warp or a block, and the barrier across a grid.
#pragma once

#include <cooperative_groups.h>

#include "launch.cuh"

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
