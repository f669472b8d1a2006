/// \file
/// A batch sorted by row, as a list for SumRuns().
#pragma once

#include <algorithm>

#include "sum_runs.h"

namespace mshadow::detail {

/// A batch's positions, in the order of their rows and then of themselves.
struct SortedBatch {
  uint32_t* rows;
  uint32_t* positions;
  uint32_t* arrivals;  ///< Zeros, for one sum.
  int64_t size;
  uint32_t row_count;       ///< Also the row of ids that name none, which so come last.
  bool renumbered = false;  ///< Whether rows count the distinct ids, instead of being the ids.
};

/// The term of a batch whose position `i` adds source row `i`.
struct OwnRow {
  MSHADOW_XINLINE uint32_t operator()(uint32_t position) const { return position; }
};

#if MSHADOW_CUDA_KERNELS
/// How many items next to `from`, going in `direction` and `limit` at most, have its row. A warp
/// searches together: first at doubling distances, then 32 ways at a time.
__device__ inline uint32_t RunExtent(const uint32_t* from, int direction, uint32_t limit) {
  const uint32_t row = *from;
  const auto matching = [&](int64_t distance) {
    const bool same = from[direction * Min<int64_t>(distance, limit)] == row;
    return __popc(__ballot_sync(kWholeWarp, same && distance <= limit));
  };
  const int doublings = matching(int64_t{1} << Lane());
  if (doublings == 0) return 0;
  uint32_t extent = 1U << (doublings - 1);
  for (uint32_t span = extent; span > 1;) {
    span = Max(span / kWarpSize, 1U);
    extent += span * matching(extent + int64_t{span} * (Lane() + 1));
  }
  return extent;
}
#endif

/// `TermOf` turns a position into its term. The runs of `padding`, and of no row, are left out.
template <typename TermOf>
struct SortedList : SortedBatch {
  /// A piece's worth. Larger tiles leave a longer tail, and smaller ones spend more on their runs.
  static constexpr int kItemsPerGroup = 32;

  TermOf term_of;
  uint32_t padding;

  MSHADOW_XINLINE auto term(int64_t i) const { return term_of(positions[i]); }
  MSHADOW_XINLINE bool Wanted(uint32_t row) const { return row != row_count && row != padding; }

  template <typename Emit>
  void Pieces(int64_t begin, int64_t end, const Emit& emit) const {
    if (begin == end) return;
    auto at = static_cast<uint32_t>(std::lower_bound(rows, rows + begin, rows[begin]) - rows);
    while (at < end) {
      Run run{rows[at], at, Max(at, static_cast<uint32_t>(begin))};
      while (run.end < end && rows[run.end] == run.row) ++run.end;
      if (run.end == end) run.end = std::upper_bound(rows + end, rows + size, run.row) - rows;
      if (Wanted(run.row)) EmitPieces(run, begin, end, emit);
      at = run.end;
    }
  }

#if MSHADOW_CUDA_KERNELS
  template <typename Term, typename Emit>
  __device__ void Tile(int64_t begin, int64_t end, Term* terms, uint32_t* tile_rows,
                       const Emit& emit) const {
    __shared__ uint32_t first_begin, last_end;
    const auto count = static_cast<int>(end - begin);
    const auto reach = static_cast<int>(Min(size, end + kPieceTerms) - begin);
    // From the last thread down, as the first two warps have more to do.
    for (int i = SumTuning::kThreads - 1 - threadIdx.x; i < reach; i += SumTuning::kThreads) {
      const uint32_t row = rows[begin + i];
      terms[i] = term(begin + i);
      if (i < count) tile_rows[i] = row;
    }
    if (Warp() < 2) {
      const bool back = Warp() == 0;
      const uint32_t extent = RunExtent(rows + (back ? begin : end - 1), back ? -1 : 1,
                                        static_cast<uint32_t>(back ? begin : size - end));
      if (Lane() == 0) (back ? first_begin : last_end) = back ? begin - extent : end + extent;
    }
    __syncthreads();

    for (int i = threadIdx.x; i < count; i += SumTuning::kThreads) {
      const uint32_t row = tile_rows[i];
      if ((i > 0 && tile_rows[i - 1] == row) || !Wanted(row)) continue;
      int last = i, step = 1;
      const auto same = [&] { return last + step < count && tile_rows[last + step] == row; };
      for (; same(); step *= 2) last += step;
      while ((step /= 2) > 0) last += same() ? step : 0;
      const auto base = static_cast<uint32_t>(begin);
      const Run run{row, i == 0 ? first_begin : base + i,
                    last == count - 1 ? last_end : base + last + 1};
      EmitPieces(run, begin, end, emit);
    }
  }
#endif
};

}  // namespace mshadow::detail
