/// \file
/// A parallel loop over rows, each of which a few lanes share.
#pragma once

#include "for_each.h"
#include "lanes.h"

namespace mshadow::detail {

/// Runs `body(lanes, i)` for each of `n` rows, which have about `cols` elements.
template <typename Body>
void ForEachRow(const Call<cpu>& /*call*/, int64_t n, int64_t cols, const Body& body) {
  ParallelFor(n, cols + kItemCost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(Lanes(), i);
  });
}

#if MSHADOW_CUDA_KERNELS
template <typename Body>
struct InLanes {
  /// Eight lanes read a whole sector of floats at a time, and few idle on narrow rows.
  static constexpr int kLogLanes = 3;

  Body body;

  __device__ void operator()(int64_t i) const { body(Lanes(kLogLanes), i >> kLogLanes); }
};

template <typename Body>
void ForEachRow(const Call<gpu>& call, int64_t n, int64_t /*cols*/, const Body& body) {
  ForEach(call, n << InLanes<Body>::kLogLanes, InLanes<Body>{body});
}
#endif

}  // namespace mshadow::detail
