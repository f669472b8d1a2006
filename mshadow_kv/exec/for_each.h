/// \file
/// A parallel loop over independent items.
#pragma once

#include "../core/call.h"
#include "threads.h"

#if MSHADOW_CUDA_KERNELS
#include "launch.cuh"
#endif

namespace mshadow::detail {

/// An item of a general loop is taken to miss the cache once, which costs this many operations.
inline constexpr int64_t kItemCost = 16;

template <typename Body>
void ForEachOnHost(int64_t n, const Body& body, int64_t cost = kItemCost) {
  ParallelFor(n, cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i);
  });
}

/// Runs `body(i)`, which is `cost` operations, for each i in [0, n), in any order.
template <typename Body>
void ForEach(const Call<cpu>& /*call*/, int64_t n, const Body& body, int64_t cost = kItemCost) {
  ForEachOnHost(n, body, cost);
}

#if MSHADOW_CUDA_KERNELS
template <typename Body>
__global__ void ForEachKernel(int64_t n, Body body) {
  const int64_t i = GlobalThread();
  AwaitEarlierWork();
  if (i < n) body(i);
}

template <typename Body>
void ForEach(const Call<gpu>& call, int64_t n, const Body& body, int64_t /*cost*/ = kItemCost) {
  constexpr int kThreads = 256;
  Launch(call, ForEachKernel<Body>, {CeilDiv(n, kThreads), kThreads, 0, true}, n, body);
}
#endif

}  // namespace mshadow::detail
