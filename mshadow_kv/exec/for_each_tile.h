/// \file
/// A parallel loop over tiles, each of which a warp or a CPU thread takes in several phases.
#pragma once

#include "for_each.h"
#include "lanes.h"

namespace mshadow::detail {

/// Runs `body(lanes, i, workspace)` for each of `n` tiles of `cost` operations. The lanes share a
/// `Body::Workspace`, which starts unset.
template <typename Body>
void ForEachTile(const Call<cpu>& /*call*/, int64_t n, int64_t cost, const Body& body) {
  ParallelFor(n, cost, [&](int64_t begin, int64_t end) {
    typename Body::Workspace workspace;
    for (int64_t i = begin; i < end; ++i) body(Lanes(), i, workspace);
  });
}

#if MSHADOW_CUDA_KERNELS
/// Small blocks end evenly.
inline constexpr int kTileWarps = 4;

template <typename Body>
__global__ void __launch_bounds__(kTileWarps* kWarpSize, Body::kWarpsEach / kTileWarps)
    ForEachTileKernel(int64_t n, Body body) {
  __shared__ typename Body::Workspace workspaces[kTileWarps];
  const int64_t i = GlobalThread() / kWarpSize;
  AwaitEarlierWork();
  if (i < n) body(Lanes(/*log_count=*/5), i, workspaces[Warp()]);
}

/// A multiprocessor should hold `Body::kWarpsEach` warps.
template <typename Body>
void ForEachTile(const Call<gpu>& call, int64_t n, int64_t /*cost*/, const Body& body) {
  Launch(call, ForEachTileKernel<Body>, {CeilDiv(n, kTileWarps), kTileWarps * kWarpSize, 0, true},
         n, body);
}
#endif

}  // namespace mshadow::detail
