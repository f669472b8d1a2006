/// \file
/// The first pass of a search, which reads every row: for each query and strip, a bound that no
/// merit of the strip exceeds.
#pragma once

#include <algorithm>

#include "scorer.h"

#if MSHADOW_CUDA_KERNELS
#include "bounds.cuh"
#endif

namespace mshadow::detail {

/// Fills `bounds`, which has a row for each query and a column for each strip. On the CPU a bound
/// is the best merit itself, and a row is decoded once for all queries.
inline void BoundStrips(Call<cpu>& call, const Scorer& scorer, const Matrix<float>& bounds) {
  const int64_t cols = scorer.rows.cols;
  const int threads = ThreadsFor(bounds.rows * bounds.cols * kStripRows * cols);
  const auto floats = ScratchMatrix<float>(call, threads, scorer.queries.cols);
  const auto best = ScratchMatrix<float>(call, threads, scorer.queries.rows);
  const bool decodes = bounds.rows > 1;
  ForEachPart(threads, bounds.cols, [&](int thread, int64_t begin, int64_t end) {
    for (int64_t strip = begin; strip < end; ++strip) {
      float* own = best.Row(thread);
      std::fill_n(own, bounds.rows, -INFINITY);
      for (int64_t x = strip * kStripRows; x < (strip + 1) * kStripRows; ++x) {
        if (!scorer.InUse(x)) continue;
        QuantizedMatrix<float> row = scorer.RowAt(x);
        if (decodes) {
          row.ForEachPacket<Scorer::kCpuPacket>(
              0, true, [&](const auto& packet, int64_t at) { floats.Store(thread, at, packet); });
          row = {reinterpret_cast<uint8_t*>(floats.Row(thread)), 1,
                 RoundUp(cols, Scorer::kCpuPacket), 0, kv::RowType::kFloat32};
        }
        for (int64_t y = 0; y < bounds.rows; ++y) own[y] = Max(own[y], scorer.Merit(y, x, row));
      }
      for (int64_t y = 0; y < bounds.rows; ++y) bounds.REval(y, strip) = own[y];
    }
  });
}

}  // namespace mshadow::detail
