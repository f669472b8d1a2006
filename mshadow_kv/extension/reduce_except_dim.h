/// \file
/// Reductions that keep one axis.
#pragma once

#include "../expr/reduce.h"
#include "../expr/scaled.h"

namespace mshadow {
namespace detail {

template <typename Reducer, int axis, typename Src, int dim, int dev_mask>
class ReduceExceptNode : public ScaledNode<ReduceExceptNode<Reducer, axis, Src, dim, dev_mask>,
                                           ElementOf<Src>, 1, dev_mask> {
 public:
  ReduceExceptNode(const Src& src, const Shape<dim>& src_shape) : src_(src), src_shape_(src_shape) {
    this->shape_[0] = src_shape[axis];
  }

  template <typename Saver, typename R, typename Device, int dst_dim, typename DType>
  void AssignTo(TRValue<R, Device, dst_dim, DType>* dst) const {
    if constexpr (Assignable<Device, dst_dim, DType, ReduceExceptNode, ElementOf<Src>>())
      AssignReductionExcept<Saver, Reducer, axis>(dst, src_, src_shape_, this->scale_);
  }

 private:
  Src src_;
  Shape<dim> src_shape_;
};

}  // namespace detail

namespace expr {

/// The reduction of `src` over every axis but `axis`, as MapReduceKeepHighDim() computes it. It
/// must be the whole right side of an assignment, optionally times a number.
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
