/// \file
/// Reductions over one axis.
#pragma once

#include "../expr/reduce.h"

namespace mshadow {
namespace detail {

/// The folder that finds the first extreme, or the first NaN.
template <typename Reducer, typename DType>
struct FoldPositions {
  struct State {
    Accumulator<DType> value;
    int64_t position;
  };

  MSHADOW_XINLINE static State Empty() {
    return {FoldValues<Reducer, DType>::Empty(), kHighest<int64_t>};
  }
  MSHADOW_XINLINE static State Of(DType element, int64_t position) { return {element, position}; }
  MSHADOW_XINLINE static void Merge(State& state, const State& other) {
    auto best = state.value;
    Reducer::Reduce(best, other.value);
    const bool keeps = (best == state.value) | IsNan(state.value);
    const bool ties = (best == other.value) | IsNan(other.value);
    if ((!keeps) | (ties & (other.position < state.position))) state = {best, other.position};
  }
  MSHADOW_XINLINE static int64_t Result(const State& state) {
    return state.position == kHighest<int64_t> ? 0 : state.position;
  }
};

/// A client's reducer may not be able to merge partial results.
template <typename Reducer>
inline constexpr bool kMerges = std::is_base_of_v<red::ReducerBase<Reducer>, Reducer>;

/// The results of a SerialReduction, in rows of `cols`.
template <typename DType, typename Reduction>
struct SerialResults {
  Reduction reduction;
  int64_t cols;

  MSHADOW_XINLINE DType Eval(int64_t y, int64_t x) const {
    return Round<DType>::Map(reduction[y * cols + x]);
  }

  template <int n>
  MSHADOW_XINLINE Packet<DType, n> Load(int64_t y, int64_t x) const {
    return LoadEach<n>(*this, y, x);
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    return reduction.src.Bind(binder).Gathered();
  }
};

template <typename Reducer, bool position, typename Src, int src_dim, int dim, int dev_mask>
class ReduceAxisNode
    : public ComputedNode<ReduceAxisNode<Reducer, position, Src, src_dim, dim, dev_mask>,
                          ElementOf<Src>, dim, dev_mask> {
  using DType = ElementOf<Src>;
  using Folder =
      std::conditional_t<position, FoldPositions<Reducer, DType>, FoldValues<Reducer, DType>>;

 public:
  /// `from` has that axis.
  ReduceAxisNode(const Src& src, const Shape<src_dim>& from, int axis)
      : serial_{{src, axis < src_dim - 1 ? SplitRows(from, axis) : AllRows(from), from[src_dim - 1],
                 axis < src_dim - 1},
                0},
        from_(from),
        axis_(axis) {
    for (int i = 0; i < dim; ++i) {
      this->shape_[i] = dim == src_dim ? (i == axis ? 1 : from[i]) : from[i < axis ? i : i + 1];
    }
    serial_.cols = this->shape_[dim - 1];
  }

  MSHADOW_XINLINE DType EvalAlone(int64_t y, int64_t x) const { return serial_.Eval(y, x); }

  template <typename Saver, typename Device, typename Dst>
  void AssignWhole(Call<Device>& call, const Dst& dst, [[maybe_unused]] int64_t rows,
                   int64_t cols) const {
    if constexpr (kMerges<Reducer>) {
      FoldingOf<Saver, Folder>(call, dst, cols, serial_.reduction.src).Over(from_, axis_);
    } else {
      AssignPlan<Saver>(call, dst, serial_, rows, cols);
    }
  }

  template <typename Lowering>
  auto Lower(Lowering& lowering) const {
    lowering.Expect(axis_ == src_dim - 1);
    return lowering.template Map<DType>(
        Apply<Round<DType>, DType>(),
        lowering.template Fold<Folder>(serial_.reduction.src, from_[src_dim - 1]));
  }

 private:
  SerialResults<DType, SerialReduction<Folder, Src, kMerges<Reducer>>> serial_;
  Shape<src_dim> from_;
  int axis_;
};

template <typename Reducer, bool position, typename Src, int src_dim, int dim, int dev_mask>
inline constexpr int
    kStepsOf<ReduceAxisNode<Reducer, position, Src, src_dim, dim, dev_mask>, Indexing::kOneARow> =
        kMerges<Reducer> ? kPossibleSteps : 0;

template <typename Reducer, bool position, int dim, typename E>
auto MakeReduceAxis(const E& src, int axis) {
  const auto from = ShapeOf(src);
  Require(0 <= axis && axis < kDimOf<E>, "reduction", "shape ", from, " has no axis ", axis);
  return ReduceAxisNode<Reducer, position, PlanType<E>, kDimOf<E>, dim, kDevMaskOf<E>>(PlanOf(src),
                                                                                       from, axis);
}

}  // namespace detail

namespace expr {

/// The reduction of `src` over `axis`, which is removed. With `position`, it gives the index of the
/// first extreme instead, or of the first NaN. half and bfloat16 accumulate in float. Inside
/// another expression it joins that one's loop if it runs along the destination's rows, and is
/// otherwise computed first. A client's reducer takes each result's elements in order, on one
/// thread.
/// \throws Error if there is no such axis.
template <typename Reducer, bool position, typename E, typename DType, int kind>
auto reduce_with_axis(const Exp<E, DType, kind>& src, int axis) {
  static_assert(detail::kDimOf<E> >= 2, "reduce_with_axis needs two axes or more");
  return detail::MakeReduceAxis<Reducer, position, detail::kDimOf<E> - 1>(src.self(), axis);
}

/// As reduce_with_axis(), but the axis stays, with extent 1.
template <typename Reducer, bool position, typename E, typename DType, int kind>
auto reduce_keepdim(const Exp<E, DType, kind>& src, int axis) {
  static_assert(detail::kDimOf<E> >= 1, "reduce_keepdim needs an expression with a shape");
  return detail::MakeReduceAxis<Reducer, position, detail::kDimOf<E>>(src.self(), axis);
}

}  // namespace expr
}  // namespace mshadow
