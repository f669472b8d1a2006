/// \file
/// The element-wise loop over a matrix, a packet at a time.
///
/// A body has `Load<n>(y, x)`, which computes `n` items from column `x` of row `y`, and
/// `Store(y, x, packet)`. They are apart so that the GPU can keep several loads in flight.
#pragma once

#include "../core/call.h"
#include "divider.h"
#include "packet.h"
#include "threads.h"

#if MSHADOW_CUDA_KERNELS
#include "launch.cuh"
#endif

namespace mshadow::detail {

/// Covers columns [x, stop) of row `y`.
template <int n, typename Body>
MSHADOW_FORCE_INLINE void MapSpan(const Body& body, int64_t y, int64_t x, int64_t stop,
                                  bool packed) {
  if (packed) {
#ifndef __CUDACC__
#pragma GCC unroll 2  // 7% faster on operands in the L2 cache.
#endif
    for (; x + n <= stop; x += n) body.Store(y, x, body.template Load<n>(y, x));
  }
  for (; x < stop; ++x) body.Store(y, x, body.template Load<1>(y, x));
}

/// Covers `rows` x `cols`, in packets of `n` as far as they fit a row if `packed`, else singly.
template <int n, typename Body>
void Map(const Call<cpu>& /*call*/, int64_t rows, int64_t cols, bool packed, const Body& shared) {
  // Long rows are cut up, so that threads can share a single one.
  constexpr int64_t kStretch = 4096;
  const int64_t stretches = CeilDiv(cols, kStretch);
  ParallelFor(rows * stretches, Min(cols, kStretch), [&](int64_t begin, int64_t end) {
    // A local copy cannot alias the stores, so it stays in registers.
    const Body body = shared;  // NOLINT(performance-unnecessary-copy-initialization)
    int64_t y = begin == 0 ? 0 : begin / stretches;
    int64_t x = (begin - y * stretches) * kStretch;
    for (int64_t i = begin; i < end; ++i) {
      const int64_t stop = Min(cols, x + kStretch);
      MapSpan<n>(body, y, x, stop, packed);
      x = stop;
      if (x == cols) ++y, x = 0;
    }
  });
}

#if MSHADOW_CUDA_KERNELS
struct MapTuning {
  static constexpr int kThreads = 256;
  /// Loads in flight. With one, a sigmoid is 6% short of memory speed; four gain nothing.
  static constexpr int kPackets = 2;
  /// Single items need twice the loads in flight to come near memory speed.
  static constexpr int kSingles = 4;
};

/// The columns of every row from `first_col` on, as `count` packets in all.
struct MapRegion {
  int64_t count;
  int64_t first_col;
  Divider per_row;
};

template <int n, int unroll, typename Body>
__device__ void MapBlock(const Body& body, const MapRegion& region, int64_t block) {
  const int64_t first = block * (MapTuning::kThreads * unroll) + threadIdx.x;
  DivMod at[unroll];
  decltype(body.template Load<n>(0, 0)) packets[unroll];
  MSHADOW_UNROLL
  for (int u = 0; u < unroll; ++u) {
    // Past the end, repeat the last packet: a branch here would make the loads wait for each other.
    at[u] = region.per_row(Min(first + u * MapTuning::kThreads, region.count - 1));
    packets[u] = body.template Load<n>(at[u].quotient, region.first_col + at[u].remainder * n);
  }
  MSHADOW_UNROLL
  for (int u = 0; u < unroll; ++u) {
    if (first + u * MapTuning::kThreads < region.count) {
      body.Store(at[u].quotient, region.first_col + at[u].remainder * n, packets[u]);
    }
  }
}

template <int n, typename Body>
__global__ void __launch_bounds__(MapTuning::kThreads)
    MapKernel(Body body, MapRegion packets, MapRegion singles, unsigned packet_blocks) {
  if (blockIdx.x < packet_blocks) {
    MapBlock<n, MapTuning::kPackets>(body, packets, blockIdx.x);
  } else {
    MapBlock<1, MapTuning::kSingles>(body, singles, blockIdx.x - packet_blocks);
  }
}

template <int n, typename Body>
void Map(const Call<gpu>& call, int64_t rows, int64_t cols, bool packed, const Body& body) {
  const int64_t per_row = packed ? cols / n : 0;
  const int64_t rest = cols - per_row * n;
  const MapRegion packets{rows * per_row, 0, Divider(per_row)};
  const MapRegion singles{rows * rest, per_row * n, Divider(rest)};
  const int64_t packet_blocks = CeilDiv(packets.count, MapTuning::kThreads * MapTuning::kPackets);
  const int64_t single_blocks = CeilDiv(singles.count, MapTuning::kThreads * MapTuning::kSingles);
  Launch(call, MapKernel<n, Body>, {packet_blocks + single_blocks, MapTuning::kThreads}, body,
         packets, singles, static_cast<unsigned>(packet_blocks));
}
#endif

}  // namespace mshadow::detail
