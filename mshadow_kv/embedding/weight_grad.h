/// \file
/// The gradient of an id's weight in its bag: a dot product, whose order depends on the width
/// alone.
#pragma once

#include "../exec/for_each_row.h"
#include "piece.h"

namespace mshadow::detail {

/// The dot product of `row` and of row `term.row` of `grad`, times `term.scale`.
template <typename DType, typename Src, typename Real>
MSHADOW_XINLINE float WeightGrad(const Lanes& lanes, const DType* row, int64_t cols,
                                 const Src& grad, const ScaledRow<Real>& term) {
#ifdef __CUDA_ARCH__
  constexpr int kItems = 1;  // Packets would tie the order to the alignment.
#else
  constexpr int kItems = kPacketSize<cpu, DType>;
#endif
  Packet<Real, kItems> sums{};
  lanes.ForEachPacket<kItems>({cols, cols - cols % kItems}, [&](int64_t x, auto width) {
    constexpr int kLoaded = decltype(width)::kItems;
    const auto weights = CastPacket<Real>(LoadPacket<kLoaded>(row + x));
    const auto grads = CastPacket<Real>(grad.template Load<kLoaded>(term.row, x));
    for (int i = 0; i < kLoaded; ++i) sums[i] += weights[i] * grads[i];
  });
  for (int i = 1; i < kItems; ++i) sums[0] += sums[i];
  return static_cast<float>(lanes.Sum(sums[0]) * term.scale);
}

}  // namespace mshadow::detail
