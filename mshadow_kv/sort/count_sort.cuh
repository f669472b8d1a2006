/// \file
/// The GPU's sort for a few thousand pairs: each finds its place by counting the keys before it.
/// That is quadratic, but the whole GPU shares the work and there are no passes to wait between.
#pragma once

#include "../exec/block.cuh"
#include "../exec/packet.h"
#include "order.h"

namespace mshadow::detail {

struct CountSortTuning {
  static constexpr int kThreads = 512;
  /// Every block holds all the ranks in shared memory.
  static constexpr size_t kRankBytes = 32768;
};

/// A block places one group of 32 pairs, a pair a lane. Its warps share the groups to compare with.
template <typename Key, typename Value, typename Input>
__global__ void __launch_bounds__(CountSortTuning::kThreads)
    CountSortKernel(SortJob<Key, Value, Input> job) {
  using Rank = typename KeyOrder<Key>::Rank;
  constexpr int kPacket = kPacketSize<gpu, Rank>;
  __shared__ alignas(16) Rank ranks[CountSortTuning::kRankBytes / sizeof(Rank)];
  __shared__ uint32_t places[kWarpSize];
  if (job.Skipped()) return;

  const int n = static_cast<int>(job.n);
  const int groups = static_cast<int>(gridDim.x), own_group = static_cast<int>(blockIdx.x);
  const int own = own_group * kWarpSize + Lane();
  const bool writer = Warp() == 0 && own < n;
  const auto loaded_key = Splat<1>(job.input.key(Min(own, n - 1)));
  const Value value = writer ? job.input.value(own) : Value{};
  if (Warp() == 0) places[Lane()] = 0;
  constexpr int kBatch = 8;  // Loads in flight.
  for (int first = static_cast<int>(threadIdx.x); first < groups * kWarpSize;
       first += kBatch * CountSortTuning::kThreads) {
    Packet<decltype(job.input.key(0)), kBatch> loaded;
    MSHADOW_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      loaded[k] = job.input.key(Min(n - 1, first + k * CountSortTuning::kThreads));
    }
    const auto keys = Decode(job.input, loaded, kBatch);
    MSHADOW_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      const int i = first + k * CountSortTuning::kThreads;
      if (i < groups * kWarpSize) ranks[i] = i < n ? job.order(keys[k]) : kHighest<Rank>;
    }
  }
  __syncthreads();

  const Rank rank = ranks[own];
  uint32_t place = 0;
  const auto count = [&](int group, const auto& precedes) {
    MSHADOW_UNROLL
    for (int j = 0; j < kWarpSize; j += kPacket) {
      const auto others = LoadPacket<kPacket>(ranks + group * kWarpSize + j);
      MSHADOW_UNROLL
      for (int k = 0; k < kPacket; ++k) place += precedes(others[k]);
    }
  };
  for (int group = Warp(); group < groups; group += CountSortTuning::kThreads / kWarpSize) {
    if (group < own_group) {
      count(group, [&](Rank other) { return other <= rank; });
    } else {
      count(group, [&](Rank other) { return other < rank; });
    }
  }
  if (Warp() == 0) place += __popc(__match_any_sync(kWholeWarp, rank) & LanesBelow());
  atomicAdd(&places[Lane()], place);
  job.kInPlace ? SyncGrid() : __syncthreads();
  if (writer) job.output.Put(places[Lane()], Decode(job.input, loaded_key, 1)[0], value);
}

/// Sorts and returns true, if the job is small enough.
template <typename Key, typename Value, typename Input>
bool CountSort(const Call<gpu>& call, const SortJob<Key, Value, Input>& job) {
  constexpr auto kKernel = CountSortKernel<Key, Value, Input>;
  const Grid grid{CeilDiv(job.n, kWarpSize), CountSortTuning::kThreads};
  if (job.n * sizeof(typename KeyOrder<Key>::Rank) > CountSortTuning::kRankBytes ||
      grid.blocks > ResidentBlocks(call, kKernel, grid.threads)) {
    return false;
  }
  job.kInPlace ? LaunchTogether(call, kKernel, grid, job) : Launch(call, kKernel, grid, job);
  return true;
}

}  // namespace mshadow::detail
