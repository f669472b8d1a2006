/// \file
/// The segment sum behind gradients, optimizers and bags.
///
/// A *list* has `size` items. `term(i)` says which source row item `i` adds, and `Pieces(...)`
/// finds the pieces that begin in a span of items: once for a CPU thread, and once for a GPU block,
/// whose tile has `kItemsPerGroup` items for each group of lanes. A *summer*, such as RunSummer,
/// adds up each piece.
#pragma once

#include "../exec/threads.h"
#include "../expr/assign.h"
#include "piece.h"

#if MSHADOW_CUDA_KERNELS
#include "../exec/launch.cuh"
#endif

namespace mshadow::detail {

template <typename List>
inline constexpr int kSmallestTile = 1;

/// Calls `emit` with each piece of `run` that begins in items [begin, end).
MSHADOW_ANY_CALLEE
template <typename Emit>
MSHADOW_XINLINE void EmitPieces(const Run& run, int64_t begin, int64_t end, const Emit& emit) {
  int64_t at = run.begin + RoundUp(Max<int64_t>(0, begin - run.begin), kPieceTerms);
  MSHADOW_ROLLED
  for (; at < Min<int64_t>(end, run.end); at += kPieceTerms)
    emit(Piece{run, static_cast<uint32_t>(at)});
}

template <typename List, typename Summer>
void RunSums(const Call<cpu>& /*call*/, const List& list, const Summer& summer) {
  ParallelFor(list.size, summer.columns.count, [&](int64_t begin, int64_t end) {
    const auto ready = summer.sink.Ready();
    list.Pieces(begin, end, [&](const Piece& piece) {
      decltype(list.term(0)) terms[kPieceTerms];
      const uint32_t count = Min(kPieceTerms, piece.run.end - piece.begin);
      for (uint32_t k = 0; k < count; ++k) terms[k] = list.term(piece.begin + k);
      summer.Sum(Lanes(), ready, piece, terms);
    });
  });
}

#if MSHADOW_CUDA_KERNELS
struct SumTuning {
  /// With 64 registers a thread, enough loads are in flight to fill the memory's pipeline.
  static constexpr int kThreads = 128, kBlocksEach = 8;
  /// Bounds the shared memory of narrow rows, which have many groups.
  static constexpr int kLargestTile = 512;
};

/// A block lists the pieces that begin in its tile of items, then its groups of lanes share them.
template <typename List, typename Summer>
__global__ void __launch_bounds__(SumTuning::kThreads, SumTuning::kBlocksEach)
    SumRunsKernel(List list, Summer summer, int tile, int log_lanes) {
  using Term = decltype(list.term(0));
  __shared__ int long_count, short_count, next;
  auto* pieces = &DynamicShared<Piece>();
  auto* terms = reinterpret_cast<Term*>(pieces + tile);
  auto* workspace = reinterpret_cast<uint32_t*>(terms + tile + kPieceTerms);

  const int64_t begin = int64_t{blockIdx.x} * tile;
  AwaitEarlierWork();
  const auto ready = summer.sink.Ready();
  if (threadIdx.x == 0) {
    long_count = short_count = 0;
    next = SumTuning::kThreads >> log_lanes;
  }
  __syncthreads();
  // Long pieces go first and together, so that neither groups nor warps wait for a straggler.
  list.Tile(begin, Min(list.size, begin + tile), terms, workspace, [&](const Piece& piece) {
    const bool is_long = piece.run.end - piece.begin > kTermsInFlight;
    pieces[is_long ? atomicAdd(&long_count, 1) : tile - 1 - atomicAdd(&short_count, 1)] = piece;
  });
  __syncthreads();

  const Lanes lanes(log_lanes);
  const int longs = long_count, count = longs + short_count, per_warp = kWarpSize >> log_lanes;
  for (int first = Warp() * per_warp; first < count; first = __shfl_sync(kWholeWarp, first, 0)) {
    const int i = first + (Lane() >> log_lanes);
    // With an address that all lanes share, the compiler would combine them, and wait for that
    // here.
    if (Lane() == 0) first = atomicAdd(&next + Lane(), per_warp);
    if (i < count) {
      const Piece piece = pieces[i < longs ? i : tile - 1 - (i - longs)];
      summer.Sum(lanes, ready, piece, terms + (piece.begin - static_cast<uint32_t>(begin)));
    }
  }
}

template <typename List, typename Summer>
void SumInTiles(const Call<gpu>& call, const List& list, const Summer& summer) {
  const int log_lanes = summer.columns.LogLanes(Summer::kPacket);
  const int groups = SumTuning::kThreads >> log_lanes;
  // A small batch gets smaller tiles, so that the whole GPU has work.
  const int64_t spread =
      Max<int64_t>(CeilDiv(list.size, int64_t{Multiprocessors(call)} * SumTuning::kBlocksEach),
                   kSmallestTile<List>);
  const int tile = static_cast<int>(Min<int64_t>(
      Min(groups * List::kItemsPerGroup, SumTuning::kLargestTile), RoundUp(spread, groups)));
  [[maybe_unused]] const size_t shared_bytes =
      tile * (sizeof(Piece) + sizeof(uint32_t)) +
      (tile + kPieceTerms) * sizeof(decltype(list.term(0)));
  Launch(call, SumRunsKernel<List, Summer>,
         {CeilDiv(list.size, tile), SumTuning::kThreads, shared_bytes, true}, list, summer, tile,
         log_lanes);
}

/// A list that knows more about its runs may overload this.
template <typename List, typename Summer>
void RunSums(const Call<gpu>& call, const List& list, const Summer& summer) {
  SumInTiles(call, list, summer);
}
#endif

template <int n, typename Device, typename List, typename Src, typename Sink>
void SumRunsBy(Call<Device>& call, const List& list, Src src, int64_t src_rows, int64_t cols,
               Sink sink) {
  using Acc = Accumulator<ElementOf<Src>>;
  Binder binder(call, n);
  const Access target = binder.Target(sink);
  const Access source = src.Bind(binder);
  const auto tree = PieceTree<Acc>::InScratch(call, list.arrivals, list.size, RoundUp(cols, n));
  const auto run = [&](const auto& plan, bool packs) {
    const Columns columns = Columns::Of(cols, n, packs && target.packs_rows);
    RunSums(call, list,
            RunSummer<n, std::decay_t<decltype(plan)>, Sink>{plan, sink, columns, tree});
  };
  if (source.reads_target) {
    const auto copy = Materialize(call, src, src_rows, cols);
    run(copy, PacksRowsOf<Device>(cols, copy));
  } else {
    run(src, source.packs_rows);
  }
}

/// Sums the runs of `list` over rows of `src`, which has `src_rows` x `cols` elements, into `sink`.
/// A sink's `Bind(binder)` binds the tensors that it writes; a source that reads them is copied.
template <typename Device, typename List, typename Src, typename Sink>
void SumRuns(Call<Device>& call, const List& list, const Src& src, int64_t src_rows, int64_t cols,
             const Sink& sink) {
  if (list.size == 0 || cols == 0) return;
  WithPacketFor<Device, kPacketSize<Device, ElementOf<Src>>>(cols, [&](auto width) {
    SumRunsBy<decltype(width)::kItems>(call, list, src, src_rows, cols, sink);
  });
}

}  // namespace mshadow::detail
