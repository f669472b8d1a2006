/// \file
/// The threads of one block that share a row, or a part of one, in the loop of map_rows.h.
#pragma once

#include "fold.h"

namespace mshadow::detail {

struct RowLanesTuning {
  static constexpr int kLogThreads = 8, kLogMostThreads = 9;
  static constexpr int kThreads = 1 << kLogThreads, kMostThreads = 1 << kLogMostThreads;
  /// Of the largest blocks on a multiprocessor. It keeps a kernel to 64 registers.
  static constexpr int kResident = 2;
};

struct ColumnSpan {
  int64_t begin;
  int size;
};

/// 2^`log_lanes` adjacent threads, which take a span's packets of `n` in turn.
template <int n>
struct RowLanes {
  /// Up to 16 elements: more would cost halves the registers that keep a multiprocessor full.
  static constexpr int kInFlight = n > 4 ? 2 : 4;

  int log_lanes;

  __device__ int lane() const { return static_cast<int>(threadIdx.x) & ((1 << log_lanes) - 1); }

  /// Gives every lane the merger of their states. The whole block must call it.
  template <typename Folder, typename State>
  __device__ __forceinline__ State Merge(const State& state) const {
    Packet<State, 1> states{{state}};
    if (log_lanes > 5) __syncthreads();  // The merge before may still be reading.
    MergeLanes<Folder>(states, log_lanes);
    return states[0];
  }

  /// Folds this lane's share of the span.
  template <typename Folder, typename State, typename Src>
  __device__ __forceinline__ void FoldInto(State& state, const Src& src, int64_t y,
                                           ColumnSpan span) const {
    ForEachPacket(src, y, span, [&](int64_t x, const auto& packet) {
      MSHADOW_UNROLL
      for (int i = 0; i < n; ++i) Folder::Merge(state, Folder::Of(packet[i], x + i));
    });
  }

  template <typename Folder, typename Src>
  __device__ __forceinline__ auto Fold(const Src& src, int64_t y, int64_t cols) const {
    auto state = Folder::Empty();
    FoldInto<Folder>(state, src, y, {0, static_cast<int>(cols)});
    return Merge<Folder>(state);
  }

  template <typename Body>
  __device__ __forceinline__ void Write(const Body& body, int64_t y, ColumnSpan span) const {
    ForEachPacket(body, y, span, [&](int64_t x, const auto& packet) { body.Store(y, x, packet); });
  }

 private:
  /// Calls `use(x, src.Load<n>(y, x))` for this lane's packets.
  template <typename Src, typename Use>
  __device__ __forceinline__ void ForEachPacket(const Src& src, int64_t y, ColumnSpan span,
                                                const Use& use) const {
    const int step = n << log_lanes;
    MSHADOW_ROLLED
    for (int x = lane() * n; x < span.size; x += kInFlight * step) {
      decltype(src.template Load<n>(0, 0)) packets[kInFlight];
      // Past the end, repeat the last packet: a branch would make the loads wait for each other.
      MSHADOW_UNROLL
      for (int k = 0; k < kInFlight; ++k)
        packets[k] = src.template Load<n>(y, span.begin + Min(x + k * step, span.size - n));
      MSHADOW_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        if (k == 0 || x + k * step < span.size) use(span.begin + x + k * step, packets[k]);
      }
    }
  }
};

}  // namespace mshadow::detail
