/// \file
/// The reduction across rows: over a RowSplit's middle axis, with a result for each column.
#pragma once

#include "fold_rows.h"
#include "lanes.h"

namespace mshadow::detail {

/// Folds the packets at column `x` of the rows `row + k * step`, unrolled.
template <typename Folder, typename State, int n, typename Src, size_t... k>
MSHADOW_FORCE_INLINE void FoldDown(Packet<State, n>& states, const Src& src, int64_t row,
                                   int64_t step, int64_t x, int64_t position,
                                   std::index_sequence<k...> /*rows*/) {
  (FoldEach<Folder>(states, src.template Load<n>(row + k * step, x), position + k, 0), ...);
}

/// Result (y, x) folds column `x` of the rows at `y` of the split's outer and inner axes.
template <typename Folder, int n, typename Src, typename Sink>
void FoldColumns(Call<cpu>& call, const Src& shared, const RowSplit& split, int64_t cols,
                 bool packed, bool staged, const Sink& sink) {
  // A tile's states stay in the L1 cache, and each set of it holds the rows that are read at once.
  constexpr int64_t kTile = 2048, kRowsAtOnce = 8;
  // Parts keep the rounding short, and let threads share few columns.
  const int64_t span = Max<int64_t>(1024, kTermsPerPart / cols), tiles = CeilDiv(cols, kTile);
  const int64_t step = split.inner.divisor();
  const auto fold_tile = [&](const Src src, int64_t y, int64_t part, int64_t first_x,
                             const auto& out) {
    const int64_t width = Min(kTile, cols - first_x), end = Min(split.extent, (part + 1) * span);
    typename Folder::State states[kTile];
    for (int64_t x = 0; x < width; ++x) states[x] = Folder::Empty();
    const auto fold = [&](int64_t term, auto rows) {
      const int64_t row = split.Row(term, y);
      Lanes().ForEachPacket<n>(Columns::Of(width, n, packed), [&](int64_t x, auto packet) {
        constexpr int kItems = decltype(packet)::kItems;
        auto sums = LoadPacket<kItems>(states + x);
        FoldDown<Folder>(sums, src, row, step, first_x + x, term, rows);
        StorePacket(states + x, sums);
      });
    };
    int64_t term = part * span;
    for (; term + kRowsAtOnce <= end; term += kRowsAtOnce)
      fold(term, std::make_index_sequence<kRowsAtOnce>());
    for (; term < end; ++term) fold(term, std::make_index_sequence<1>());
    for (int64_t x = 0; x < width; ++x) out(y * cols + first_x + x, part, states[x]);
  };
  FoldInParts<Folder>(
      call, split.others() * cols, CeilDiv(split.extent, span), staged, sink, [&](const auto& out) {
        const int64_t cost = Min(span, split.extent) * Min(kTile, cols);
        ParallelFor(split.others() * out.parts * tiles, cost, [&](int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i)
            fold_tile(shared, i / tiles / out.parts, i / tiles % out.parts, i % tiles * kTile, out);
        });
      });
}

#if MSHADOW_CUDA_KERNELS
struct ColumnTuning : FoldTuning {
  /// Blocks on a multiprocessor. Aiming for more, the compiler would save registers by waiting for
  /// one load before it starts the next.
  static constexpr int kResident = 4;
  /// Loads in flight: with that many blocks, they fill the memory's pipeline.
  static constexpr int kPackets = 8, kSingles = 16;
};

/// A block's threads are 2^`log_lanes` adjacent packets of results, in as many *ways* as that
/// leaves. The ways take a part's rows in turn, and then merge.
template <typename Folder, int n, typename Src, typename Sink>
__global__ void __launch_bounds__(ColumnTuning::kThreads, ColumnTuning::kResident)
    FoldColumnsKernel(Src src, RowSplit split, Sink sink, Divider per_row, int64_t packets,
                      Divider tiles, int64_t span, int log_lanes) {
  constexpr int kInFlight = n > 1 ? ColumnTuning::kPackets : ColumnTuning::kSingles;
  const auto [part, tile] = tiles(blockIdx.x);
  const int ways = ColumnTuning::kThreads >> log_lanes,
            way = static_cast<int>(threadIdx.x) >> log_lanes;
  const int64_t packet = (tile << log_lanes) + (threadIdx.x & ((1U << log_lanes) - 1));
  const auto [y, column] = per_row(Min(packet, packets - 1));
  const int64_t end = Min(split.extent, (part + 1) * span), step = split.inner.divisor();
  const int64_t first_row = split.Row(0, y);

  auto states = EmptyStates<Folder, n>();
  int64_t term = part * span + way;
  MSHADOW_ROLLED
  for (; term + (kInFlight - 1) * ways < end; term += kInFlight * ways) {
    decltype(src.template Load<n>(0, 0)) loaded[kInFlight];
    MSHADOW_UNROLL
    for (int k = 0; k < kInFlight; ++k)
      loaded[k] = src.template Load<n>(first_row + (term + k * ways) * step, column * n);
    MSHADOW_UNROLL
    for (int k = 0; k < kInFlight; ++k) FoldEach<Folder>(states, loaded[k], term + k * ways, 0);
  }
  MSHADOW_ROLLED
  for (; term < end; term += ways)
    FoldEach<Folder>(states, src.template Load<n>(first_row + term * step, column * n), term, 0);

  __shared__ typename Folder::State others[ColumnTuning::kThreads];
  MSHADOW_UNROLL
  for (int i = 0; i < n; ++i) {
    // Each round's writers use slots that the round before did not read.
    MSHADOW_ROLLED
    for (unsigned half = ColumnTuning::kThreads / 2; half >> log_lanes != 0; half /= 2) {
      if (half <= threadIdx.x && threadIdx.x < 2 * half) others[threadIdx.x] = states[i];
      __syncthreads();
      if (threadIdx.x < half) Folder::Merge(states[i], others[threadIdx.x + half]);
    }
    if (ways > 1) __syncthreads();
    if (way == 0 && packet < packets) sink(packet * n + i, part, states[i]);
  }
}

template <typename Folder, int n, typename Src, typename Sink>
void FoldColumns(Call<gpu>& call, const Src& src, const RowSplit& split, int64_t cols, bool packed,
                 bool staged, const Sink& sink) {
  const int width = packed && cols % n == 0 ? n : 1;
  const int64_t per_row = cols / width, packets = split.others() * per_row;
  const int64_t batch = width > 1 ? ColumnTuning::kPackets : ColumnTuning::kSingles;
  // A warp reads along a row as far as that goes, and ways are added while each has a full batch.
  const int log_lanes =
      Max(Min(5, CeilLog2(per_row)),
          ColumnTuning::kLogThreads + 1 - BitWidth(Max<int64_t>(split.extent / batch, 1)));
  const int64_t tiles = CeilDiv(packets, 1 << log_lanes);
  const int64_t round = batch * ColumnTuning::kThreads >> log_lanes;
  const int64_t span =
      Max(2 * round, RoundUp(CeilDiv(split.extent, CeilDiv(ColumnTuning::kBlocks, tiles)), round));
  FoldInParts<Folder>(call, split.others() * cols, CeilDiv(split.extent, span), staged, sink,
                      [&](const auto& out) {
                        using Out = std::decay_t<decltype(out)>;
                        Launch(call,
                               width == n ? FoldColumnsKernel<Folder, n, Src, Out>
                                          : FoldColumnsKernel<Folder, 1, Src, Out>,
                               {tiles * out.parts, ColumnTuning::kThreads}, src, split, out,
                               Divider(per_row), packets, Divider(tiles), span, log_lanes);
                      });
}
#endif

}  // namespace mshadow::detail
