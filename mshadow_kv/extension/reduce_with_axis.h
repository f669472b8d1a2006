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

template <typename Reducer, bool position, typename Src, int src_dim, int dim, int dev_mask>
class ReduceAxisNode : public Node<ReduceAxisNode<Reducer, position, Src, src_dim, dim, dev_mask>,
                                   ElementOf<Src>, dim, dev_mask>,
                       public AssignsWhole {
  using DType = ElementOf<Src>;
  using Folder =
      std::conditional_t<position, FoldPositions<Reducer, DType>, FoldValues<Reducer, DType>>;

 public:
  ReduceAxisNode(const Src& src, const Shape<src_dim>& from, int axis)
      : src_(src), from_(from), axis_(axis), src_cols_(from[src_dim - 1]) {
    Require(0 <= axis && axis < src_dim, "reduction", "shape ", from, " has no axis ", axis);
    for (int i = 0; i < dim; ++i) {
      this->shape_[i] = dim == src_dim ? (i == axis ? 1 : from[i]) : from[i < axis ? i : i + 1];
    }
    split_ = SplitRows(from, axis);
  }

  MSHADOW_XINLINE DType Eval(int64_t y, int64_t x) const {
    const int64_t result = y * this->shape_[dim - 1] + x;
    const bool along_row = axis_ == src_dim - 1;
    const auto [other, col] = src_cols_(result);
    const int64_t row = along_row ? result : split_.Row(0, other);
    auto state = Folder::Empty();
    for (int64_t k = 0; k < split_.extent; ++k) {
      const DType term =
          src_.Eval(along_row ? row : row + k * split_.inner.divisor(), along_row ? k : col);
      Folder::Merge(state, Folder::Of(term, k));
    }
    return Round<DType>::Map(Folder::Result(state));
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    return src_.Bind(binder).Gathered();
  }

  template <typename Saver, typename Device, typename Dst>
  void AssignWhole(Call<Device>& call, const Dst& dst, [[maybe_unused]] int64_t rows,
                   int64_t cols) const {
    // A client's reducer may not be able to merge partial results.
    if constexpr (std::is_base_of_v<red::ReducerBase<Reducer>, Reducer>) {
      BindFolding<Saver, Folder>(call, dst, cols, src_).Over(from_, axis_);
    } else {
      AssignPlan<Saver>(call, dst, *this, rows, cols);
    }
  }

 private:
  Src src_;
  Shape<src_dim> from_;
  int axis_;
  Divider src_cols_;
  RowSplit split_{};
};

template <typename Reducer, bool position, int dim, typename E>
auto MakeReduceAxis(const E& src, int axis) {
  return ReduceAxisNode<Reducer, position, PlanType<E>, kDimOf<E>, dim, kDevMaskOf<E>>(
      PlanOf(src), ShapeOf(src), axis);
}

}  // namespace detail

namespace expr {

/// The reduction of `src` over `axis`, which is removed. With `position`, it gives the index of the
/// first extreme instead, or of the first NaN. half and bfloat16 accumulate in float. It nests in
/// other expressions, where each result is one serial loop; a long axis is faster as a whole right
/// side.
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
