/// \file
/// The GPU's scan along rows, which reads each term once.
#pragma once

#include "fold.h"
#include "mailbox.cuh"

namespace mshadow::detail {

struct ScanTuning {
  static constexpr int kLogThreads = 8, kLogMostThreads = 9;
  /// Of the largest blocks on a multiprocessor: 64 registers for the most that a thread holds, and
  /// else 40.
  static constexpr int Resident(size_t held_bytes) { return held_bytes >= 64 ? 2 : 3; }
  /// What a thread holds of a long row, as states. A tile holds them while it waits for the tiles
  /// before it, so fewer would leave too little in flight.
  static constexpr int kHeldBytes = 128;
  /// Rows of so few packets have a lane for every two, so that a load uses whole cache lines.
  static constexpr int kShortRow = 64;
  static constexpr int kFewPackets = 2, kSingles = 4;
};

/// `a` and then `b`.
template <typename Folder, typename State>
__device__ __forceinline__ State Merged(State a, const State& b) {
  Folder::Merge(a, b);
  return a;
}

template <typename Folder, typename State, int n>
__device__ __forceinline__ Packet<State, n> After(const State& before, Packet<State, n> states) {
  MSHADOW_UNROLL
  for (State& state : states.item) state = Merged<Folder>(before, state);
  return states;
}

template <typename State>
struct LanePrefix {
  State before, total;
};

/// The states of the lanes before this one, and of all, in groups of `width` lanes of a warp.
template <typename Folder, typename State>
__device__ __forceinline__ LanePrefix<State> ScanLanes(State state, int width) {
  const int lane = Lane() & (width - 1);
  MSHADOW_UNROLL
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const State below = ShuffleUp(state, distance);
    if (lane >= distance) state = Merged<Folder>(below, state);
  }
  const State below = ShuffleUp(state, 1);
  return {lane == 0 ? Folder::Empty() : below, ShuffleFrom(state, Lane() | (width - 1))};
}

/// The totals of a row's tiles, of each 32 of those, of each 32 of those, and so on. Unlike a
/// look-back that stops at the first finished tile, it groups the terms alike in every run.
template <typename State>
struct TileTotals {
  using Box = Mailbox<State>;

  Box* boxes;  ///< Twice as many as there are tiles, which is room for every level.
  Divider per_row;
  int levels;

  /// The state of the totals at `level` that come before this tile's in its group of 32. A warp
  /// calls it. It relies, as CUB's scan does, on blocks being started in order.
  template <typename Folder>
  __device__ State Before(int64_t y, int64_t tile, int level) const {
    const int place = Place(tile, level);
    const Box* group = Own(y, tile, level) - place;
    const State earlier = Lane() < place ? group[Lane()].Await(1) : Folder::Empty();
    return ScanLanes<Folder>(earlier, kWarpSize).total;
  }

  /// Puts a tile's total, and those of the groups that end with it. A warp calls it.
  template <typename Folder>
  __device__ void Publish(int64_t y, int64_t tile, State total) const {
    MSHADOW_ROLLED
    for (int level = 0;; ++level) {
      if (Lane() == 0) Own(y, tile, level)->Put(total, 1);
      if (Place(tile, level) != kWarpSize - 1 || level + 1 == levels) return;
      total = Merged<Folder>(Before<Folder>(y, tile, level), total);
    }
  }

 private:
  __device__ static int Place(int64_t tile, int level) {
    return static_cast<int>(tile >> 5 * level) % kWarpSize;
  }

  __device__ Box* Own(int64_t y, int64_t tile, int level) const {
    int64_t count = per_row.divisor(), first = 2 * y * count;
    for (int below = 0; below < level; ++below, count = (count + kWarpSize - 1) >> 5)
      first += count;
    return boxes + first + (tile >> 5 * level);
  }
};

/// 2^`log_lanes` threads take a tile of a row, and each warp of them a stretch of that tile.
template <typename Folder, int n, int held, typename Src, typename Sink>
__global__ void __launch_bounds__(1 << ScanTuning::kLogMostThreads,
                                  ScanTuning::Resident(held * n * sizeof(typename Folder::State)))
    ScanRowsKernel(Src src, Sink sink, int64_t rows, int64_t cols, int log_lanes,
                   TileTotals<typename Folder::State> tiles, bool exclusive) {
  using State = typename Folder::State;
  const int width = Min(1 << log_lanes, kWarpSize);
  const int lane = static_cast<int>(threadIdx.x) & ((1 << log_lanes) - 1);
  const auto [y, tile] = tiles.per_row(GlobalThread() >> log_lanes);
  const int64_t begin = (tile * held << log_lanes) * n;
  const int last = static_cast<int>(Min<int64_t>(cols - begin, held * n << log_lanes)) - n;
  const int first = ((lane & -width) * held + (lane & (width - 1))) * n;

  decltype(src.template Load<n>(0, 0)) terms[held];
  // Past an end, repeat the last packet: nothing that is stored comes after it.
  MSHADOW_UNROLL
  for (int k = 0; k < held; ++k)
    terms[k] = src.template Load<n>(Min(y, rows - 1), begin + Min(first + k * width * n, last));
  Packet<State, n> results[held];
  State of_warp = Folder::Empty();
  MSHADOW_UNROLL
  for (int k = 0; k < held; ++k) {
    State running = Folder::Empty();
    MSHADOW_UNROLL
    for (int i = 0; i < n; ++i) {
      const State next = Merged<Folder>(running, Folder::Of(terms[k][i], 0));
      results[k][i] = exclusive ? running : next;
      running = next;
    }
    const auto prefix = ScanLanes<Folder>(running, width);
    results[k] = After<Folder>(Merged<Folder>(of_warp, prefix.before), results[k]);
    Folder::Merge(of_warp, prefix.total);
  }

  State before = Folder::Empty();
  if (log_lanes > 5) {
    __shared__ State of_warps[kWarpSize], of_levels[kWarpSize];
    const int warps = static_cast<int>(blockDim.x) / kWarpSize;
    if (Lane() == 0) of_warps[Warp()] = of_warp;
    __syncthreads();
    const State own = Lane() < warps ? of_warps[Lane()] : Folder::Empty();
    const auto prefix = ScanLanes<Folder>(own, 1 << (log_lanes - 5));
    if (tiles.levels > 0) {
      // A warp for each level, so that their waits overlap.
      if (Warp() == warps - 1)
        tiles.template Publish<Folder>(y, tile, ShuffleFrom(prefix.total, 0));
      if (Warp() < tiles.levels) {
        const State earlier = tiles.template Before<Folder>(y, tile, Warp());
        if (Lane() == 0) of_levels[Warp()] = earlier;
      }
      __syncthreads();
      for (int level = 0; level < tiles.levels; ++level)
        before = Merged<Folder>(of_levels[level], before);
    }
    Folder::Merge(before, ShuffleFrom(prefix.before, Warp()));
  }

  MSHADOW_UNROLL
  for (int k = 0; k < held; ++k) {
    const int x = Opaque(first) + k * width * n;
    if (y < rows && x <= last) sink.Store(y, begin + x, After<Folder>(before, results[k]));
  }
}

template <typename Folder, int n, int held, typename Src, typename Sink>
void ScanRowsBy(Call<gpu>& call, const Src& src, const Sink& sink, int64_t rows, int64_t cols,
                bool exclusive) {
  using Totals = TileTotals<typename Folder::State>;
  const int64_t lanes = CeilDiv(cols, n * held);
  const int log_lanes = Min(ScanTuning::kLogMostThreads, CeilLog2(lanes));
  const int threads = 1 << Max(ScanTuning::kLogThreads, log_lanes);
  const int64_t tiles = CeilDiv(lanes, 1 << log_lanes);
  const Totals totals{tiles > 1 ? Totals::Box::Empty(call, 2 * rows * tiles) : nullptr,
                      Divider(tiles), static_cast<int>(CeilDiv(CeilLog2(tiles), 5))};
  Launch(call, ScanRowsKernel<Folder, n, held, Src, Sink>,
         {CeilDiv(rows * tiles, threads >> log_lanes), threads}, src, sink, rows, cols, log_lanes,
         totals, exclusive);
}

template <typename Folder, int n, typename Src, typename Sink>
void ScanRows(Call<gpu>& call, const Src& src, const Sink& sink, int64_t rows, int64_t cols,
              bool packed, bool exclusive) {
  using Tuning = ScanTuning;
  constexpr int kHeld = Max<int>(1, Tuning::kHeldBytes / sizeof(Packet<typename Folder::State, n>));
  if (!packed)
    return ScanRowsBy<Folder, 1, Tuning::kSingles>(call, src, sink, rows, cols, exclusive);
  if (cols <= Tuning::kShortRow * n)
    return ScanRowsBy<Folder, n, Tuning::kFewPackets>(call, src, sink, rows, cols, exclusive);
  ScanRowsBy<Folder, n, kHeld>(call, src, sink, rows, cols, exclusive);
}

}  // namespace mshadow::detail
