/// \file
/// The first pass of a search, which reads every row: for each query and strip, a bound that no
/// merit of the strip exceeds.
#pragma once

#include "../exec/divider.h"
#include "scorer.h"

#if MSHADOW_CUDA_KERNELS
#include "bounds.cuh"
#endif

namespace mshadow::detail {

/// The best merit itself. A strip's queries are neighbouring items, so its rows stay in the cache.
struct BestOfStrip {
  Scorer scorer;
  Matrix<float> bounds;
  Divider queries;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    const auto [strip, y] = queries(i);
    float best = -INFINITY;
    MSHADOW_ROLLED
    for (int64_t x = strip * kStripRows; x < (strip + 1) * kStripRows; ++x)
      best = Max(best, scorer.Merit(y, x));
    bounds.REval(y, strip) = best;
  }
};

/// Fills `bounds`, which has a row for each query and a column for each strip.
template <typename Device>
void BoundStrips(const Call<Device>& call, const Scorer& scorer, const Matrix<float>& bounds) {
#if MSHADOW_CUDA_KERNELS
  if constexpr (!Device::kDevCPU) {
    if (scorer.packs ? BoundOnTensorCores<Scorer::kPacket>(call, scorer, bounds)
                     : BoundOnTensorCores<1>(call, scorer, bounds))
      return;
  }
#endif
  ForEach(call, bounds.rows * bounds.cols, BestOfStrip{scorer, bounds, Divider(bounds.rows)},
          kStripRows * scorer.rows.cols);
}

}  // namespace mshadow::detail
