/// \file
/// Scores as probabilities.
#pragma once

#include "../expr/formula.h"
#include "../expr/tensor.h"
#include "softmax_rows.h"

namespace mshadow {
namespace detail {

/// Finds the greatest score, and the sum of each score's exponential over that one's, in one pass.
template <typename DType>
struct FoldPowers {
  using Real = Accumulator<DType>;
  struct State {
    Real peak, total;
  };

  MSHADOW_XINLINE static State Empty() { return {FoldPeak<Real>::Empty(), 0}; }
  MSHADOW_XINLINE static State Of(DType score, int64_t /*position*/) { return {score, 1}; }
  MSHADOW_XINLINE static void Merge(State& state, const State& other) {
    const bool rises = other.peak > state.peak;
    const State high = rises ? other : state, low = rises ? state : other;
    // Two scores of minus infinity have no difference.
    const Real ratio = kv::Exponential(low.peak == high.peak ? 0 : low.peak - high.peak);
    state = {high.peak, high.total + low.total * ratio};
  }
};

template <typename State>
struct KeepStates {
  State* states;

  MSHADOW_XINLINE void operator()(int64_t i, const State& state) const { states[i] = state; }
};

/// The states are one for each row, or else one for each column of every `classes` rows.
template <typename DType, bool of_rows>
struct Normalizing {
  Matrix<DType> dst, src;
  const typename FoldPowers<DType>::State* states;
  Divider classes;

  template <int n>
  MSHADOW_XINLINE Packet<DType, n> Load(int64_t y, int64_t x) const {
    Packet<DType, n> items = src.template Load<n>(y, x);
    MSHADOW_UNROLL
    for (int i = 0; i < n; ++i) {
      const auto state = states[of_rows ? y : classes(y).quotient * src.cols + x + i];
      items[i] = Round<DType>::Map(
          kv::Exponential(static_cast<Accumulator<DType>>(items[i]) - state.peak) / state.total);
    }
    return items;
  }

  template <int n>
  MSHADOW_XINLINE void Store(int64_t y, int64_t x, const Packet<DType, n>& items) const {
    dst.Store(y, x, items);
  }
};

/// The softmax of long rows, or across every `classes` rows. It reads the scores twice.
template <bool of_rows, typename Device, typename DType>
void SoftmaxInTwoPasses(Call<Device>& call, const Matrix<DType>& dst, const Matrix<DType>& src,
                        int64_t classes) {
  using Folder = FoldPowers<DType>;
  using State = typename Folder::State;
  constexpr int kPacket = kPacketSize<Device, DType>;
  const bool packed = PacksRows<Device>(dst, src);
  const KeepStates<State> kept{call.template Scratch<State>(src.rows * src.cols / classes)};
  if constexpr (of_rows) {
    FoldRows<Folder, kPacket, true>(call, src, {1, src.rows, Divider()}, src.cols, packed, false,
                                    kept);
  } else {
    FoldColumns<Folder, kPacket>(call, src, {src.rows / classes, classes, Divider()}, src.cols,
                                 packed, false, kept);
  }
  Map<kPacket>(call, src.rows, src.cols, packed,
               Normalizing<DType, of_rows>{dst, src, kept.states, Divider(classes)});
}

}  // namespace detail

/// `exp(src - max) / sum` along axis 1, or along the only axis, on `dst`'s stream and without
/// waiting. half and bfloat16 compute in float. `dst` may be `src`.
/// \throws Error if the shapes differ.
template <typename Device, int dim, typename DType>
void Softmax(Tensor<Device, dim, DType> dst, const Tensor<Device, dim, DType>& src) {
  static_assert(dim <= 3 && detail::kIsReal<DType>, "Softmax needs reals, in one to three axes");
  detail::Call<Device> call("Softmax", dst.stream_);
  detail::RequireShape(call, "dst", dst, src.shape_);
  detail::RequireTensors(call, src);
  if (src.shape_.Size() == 0) return;
  const auto out = detail::PlanOf(dst);
  auto in = detail::PlanOf(src);
  if (in.footprint().Overlaps(out.footprint()) && !in.footprint().SameElements(out.footprint()))
    in = detail::Materialize(call, in, in.rows, in.cols);
  if constexpr (dim == 3) {
    detail::SoftmaxInTwoPasses<false>(call, out, in, src.size(1));
  } else if (in.cols > detail::kLongestSoftmaxRow<DType>) {
    detail::SoftmaxInTwoPasses<true>(call, out, in, in.cols);
  } else {
    detail::SoftmaxRows(call, out, in);
  }
}

}  // namespace mshadow
