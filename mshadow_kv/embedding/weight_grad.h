/// \file
/// The gradient of an id's weight in its bag: a dot product, whose order depends on the width
/// alone.
#pragma once

#include "../exec/for_each.h"
#include "piece.h"

namespace mshadow::detail {

/// Eight lanes read a whole sector of floats at a time, and few idle on narrow rows.
inline constexpr int kLogWeightLanes = 3;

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

/// Runs `body(lanes, i)` for each of `n` ids, whose rows have about `cols` elements.
template <typename Body>
void ForEachWeight(const Call<cpu>& /*call*/, int64_t n, int64_t cols, const Body& body) {
  ParallelFor(n, cols + kItemCost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(Lanes(), i);
  });
}

#if MSHADOW_CUDA_KERNELS
template <typename Body>
struct InWeightLanes {
  Body body;

  __device__ void operator()(int64_t i) const {
    body(Lanes(kLogWeightLanes), i >> kLogWeightLanes);
  }
};

template <typename Body>
void ForEachWeight(const Call<gpu>& call, int64_t n, int64_t /*cols*/, const Body& body) {
  ForEach(call, n << kLogWeightLanes, InWeightLanes<Body>{body});
}
#endif

}  // namespace mshadow::detail
