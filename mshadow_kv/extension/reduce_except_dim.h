/// \file
/// Reductions that keep one axis.
#pragma once

#include "../expr/reduce.h"
#include "../expr/scaled.h"

namespace mshadow {
namespace detail {

template <typename Reducer, int axis, typename Src, int dim, int dev_mask,
          typename DType = ElementOf<Src>>
class ReduceExceptNode
    : public ComputedNode<ReduceExceptNode<Reducer, axis, Src, dim, dev_mask, DType>, DType, 1,
                          dev_mask>,
      public Scaled<ReduceExceptNode<Reducer, axis, Src, dim, dev_mask, DType>, DType> {
  using Folder = FoldValues<Reducer, ElementOf<Src>>;
  using Acc = Accumulator<DType>;

 public:
  ReduceExceptNode(const Src& src, const Shape<dim>& from)
      : serial_(src, axis < dim - 1 ? SplitRows(from, axis) : AllRows(from), from[dim - 1],
                axis == dim - 1),
        from_(from) {
    this->shape_[0] = from[axis];
  }

  MSHADOW_XINLINE DType EvalAlone(int64_t /*y*/, int64_t x) const {
    return Round<DType>::Map(op::mul::Map(serial_[x], this->scale_));
  }

  template <typename Saver, typename Device, typename Dst>
  void AssignWhole(Call<Device>& call, const Dst& dst, int64_t /*rows*/, int64_t cols) const {
    FoldingOf<Saver, Folder>(call, dst, cols, serial_.src, this->scale_)
        .template Except<axis>(from_);
  }

  template <typename Lowering>
  auto LowerUnscaled(Lowering& lowering) const {
    return lowering.template Fold<Folder>(serial_.src, from_[1]);
  }

  template <typename Lowering>
  auto Lower(Lowering& lowering) const {
    const auto scaled = lowering.template Map<Acc>(Apply<op::mul, Acc>(), LowerUnscaled(lowering),
                                                   expr::scalar(this->scale_));
    return lowering.template Map<DType>(Apply<Round<DType>, DType>(), scaled);
  }

 private:
  SerialReduction<Folder, Src> serial_;
  Shape<dim> from_;
};

template <typename Reducer, typename Src, int dev_mask, typename DType>
inline constexpr int
    kStepsOf<ReduceExceptNode<Reducer, 0, Src, 2, dev_mask, DType>, Indexing::kOneARow> =
        kSureSteps | kStepsOf<Src, Indexing::kAlongRows>;

}  // namespace detail

namespace expr {

/// The reduction of `src` over every axis but `axis`, as MapReduceKeepHighDim() computes it. It
/// nests as reduce_with_axis() does. A factor is applied before the result is rounded.
template <int axis, typename Reducer, typename E, typename DType, int kind>
auto reduce_except_dim(const Exp<E, DType, kind>& src) {
  static_assert(0 <= axis && axis < detail::kDimOf<E>, "the expression has no such axis");
  return detail::ReduceExceptNode<Reducer, axis, detail::PlanType<E>, detail::kDimOf<E>,
                                  detail::kDevMaskOf<E>>(detail::PlanOf(src.self()),
                                                         detail::ShapeOf(src.self()));
}

/// reduce_except_dim() with `red::sum`.
template <int axis, typename E, typename DType, int kind>
auto sumall_except_dim(const Exp<E, DType, kind>& src) {
  return reduce_except_dim<axis, red::sum>(src);
}

/// The sum of the rows of a matrix: sumall_except_dim() for axis 1.
template <typename E, typename DType, int kind>
auto sum_rows(const Exp<E, DType, kind>& matrix) {
  return sumall_except_dim<1>(matrix);
}

}  // namespace expr
}  // namespace mshadow
