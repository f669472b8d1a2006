/// \file
/// Reductions over one axis.
#pragma once

#include "../expr/reduce.h"

namespace mshadow {
namespace detail {

template <typename Reducer, bool position, typename Src, int dim, int dev_mask>
class ReduceAxisNode : public Node<ReduceAxisNode<Reducer, position, Src, dim, dev_mask>,
                                   ElementOf<Src>, dim, dev_mask>,
                       public AssignsWhole {
  using DType = ElementOf<Src>;

 public:
  template <int src_dim>
  ReduceAxisNode(const Src& src, const Shape<src_dim>& from, int axis) : src_(src) {
    Require(0 <= axis && axis < src_dim, "reduction", "shape ", from, " has no axis ", axis);
    for (int i = 0; i < dim; ++i) {
      this->shape_[i] = dim == src_dim ? (i == axis ? 1 : from[i]) : from[i < axis ? i : i + 1];
    }
    split_ = AxisSplit::At(from, axis);
    inner_ = Divider(split_.inner);
    src_cols_ = Divider(from[src_dim - 1]);
    row_step_ = axis == src_dim - 1 ? 0 : from.ProdShape(axis + 1, src_dim - 1);
    col_step_ = axis == src_dim - 1 ? 1 : 0;
  }

  MSHADOW_XINLINE DType Eval(int64_t y, int64_t x) const {
    const auto [before, after] = inner_(y * this->shape_[dim - 1] + x);
    const auto [row, col] = src_cols_(before * split_.extent * split_.inner + after);
    Accumulator<DType> result;
    Reducer::SetInitValue(result);
    int64_t best = 0;
    for (int64_t k = 0; k < split_.extent; ++k) {
      const Accumulator<DType> so_far = result;
      Reducer::Reduce(result,
                      Accumulator<DType>(src_.Eval(row + k * row_step_, col + k * col_step_)));
      if (position && result != so_far && !IsNan(so_far)) best = k;
    }
    return position ? Cast<DType>::Map(best) : Cast<DType>::Map(result);
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    return src_.Bind(binder).Gathered();
  }

  template <typename Saver, typename Device, typename Dst>
  void AssignWhole(Call<Device>& call, const Dst& dst, int64_t rows, int64_t cols) const {
    if (position || split_.extent <= kShortAxis) {
      AssignPlan<Saver>(call, dst, *this, rows, cols);
    } else {
      AssignReduction<Saver, Reducer, false>(call, dst, rows, cols, src_, src_cols_.divisor(),
                                             split_, DType(1));
    }
  }

 private:
  /// Up to here the tree would be a single level anyway.
  static constexpr int64_t kShortAxis = kReductionFanIn;

  Src src_;
  AxisSplit split_{};
  Divider inner_, src_cols_;
  int64_t row_step_ = 0, col_step_ = 0;
};

template <typename Reducer, bool position, int dim, typename E>
auto MakeReduceAxis(const E& src, int axis) {
  return ReduceAxisNode<Reducer, position, PlanType<E>, dim, kDevMaskOf<E>>(PlanOf(src),
                                                                            ShapeOf(src), axis);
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
