/// \file
/// What the loops that reduce a matrix of terms share.
///
/// A *folder* has a `State`, `Empty()`, `Of(element, position)`, and `Merge(state, other)`, which
/// is associative and commutative. A *sink* is called with the number of each result and its state.
/// How a loop groups the terms depends on shapes and alignment alone, so the bits repeat.
#pragma once

#include "../core/call.h"
#include "divider.h"
#include "packet.h"
#include "threads.h"

#if MSHADOW_CUDA_KERNELS
#include "shuffle.cuh"
#endif

namespace mshadow::detail {

/// Rows seen as three axes: `outer` x `extent` x `inner`.
struct RowSplit {
  int64_t outer, extent;
  Divider inner;

  MSHADOW_XINLINE int64_t others() const { return outer * inner.divisor(); }

  /// The row at `index` of the middle axis, and at `other` of the two others flattened.
  MSHADOW_XINLINE int64_t Row(int64_t index, int64_t other) const {
    const auto [before, after] = inner(other);
    return (before * extent + index) * inner.divisor() + after;
  }
};

/// Where a loop that cuts each result's terms into parts puts their states.
template <typename State, typename Sink>
struct PartSink {
  Sink sink;
  int64_t parts;
  State* partials;  ///< A row for each result; null if states go straight to the sink.

  MSHADOW_XINLINE void operator()(int64_t result, int64_t part, const State& state) const {
    if (partials != nullptr) {
      partials[result * parts + part] = state;
    } else {
      sink(result, state);
    }
  }
};

/// Partial states, as the terms of a second loop.
template <typename State>
struct Partials {
  const State* states;
  int64_t parts;

  template <int n>
  MSHADOW_XINLINE Packet<State, 1> Load(int64_t y, int64_t x) const {
    return {{states[y * parts + x]}};
  }
};

/// The folder of that loop.
template <typename Folder>
struct MergeStates : Folder {
  MSHADOW_XINLINE static auto Of(const typename Folder::State& state, int64_t /*position*/) {
    return state;
  }
};

template <typename Folder, int n>
MSHADOW_XINLINE auto EmptyStates() {
  return Splat<n>(Folder::Empty());
}

/// Folds each item into the state of its lane. Item `i` has the position `first + i * step`.
template <typename Folder, typename State, typename T, int n>
MSHADOW_XINLINE void FoldEach(Packet<State, n>& states, const Packet<T, n>& items, int64_t first,
                              int step) {
  MSHADOW_UNROLL
  for (int i = 0; i < n; ++i) Folder::Merge(states[i], Folder::Of(items[i], first + i * step));
}

#if MSHADOW_CUDA_KERNELS
struct FoldTuning {
  static constexpr int kLogThreads = 8, kThreads = 1 << kLogThreads;
  /// Terms are cut into parts until there are this many blocks, which an H100 holds at once. It is
  /// no property of the GPU, so that the bits are none either.
  static constexpr int64_t kBlocks = 512;
};

/// Merges each of the `states` over groups of 2^`log_lanes` adjacent threads, and gives all of them
/// the results. The whole block must call it.
template <typename Folder, typename State, int n>
__device__ void MergeLanes(Packet<State, n>& states, int log_lanes) {
  const auto in_warp = [&](int log_count) {
    MSHADOW_ROLLED
    for (int distance = 1; distance < 1 << log_count; distance *= 2) {
      MSHADOW_UNROLL
      for (State& state : states.item) Folder::Merge(state, ShuffleXor(state, distance));
    }
  };
  in_warp(Min(log_lanes, 5));
  if (log_lanes <= 5) return;
  __shared__ Packet<State, n> of_warp[kWarpSize];
  if (Lane() == 0) of_warp[Warp()] = states;
  __syncthreads();
  const int others = (1 << (log_lanes - 5)) - 1;
  states = of_warp[(Warp() & ~others) | (Lane() & others)];
  in_warp(log_lanes - 5);
}
#endif

}  // namespace mshadow::detail
