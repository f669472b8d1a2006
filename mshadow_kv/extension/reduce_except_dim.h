/// \file
/// Reductions that keep one axis.
#pragma once

#include "../expr/reduce.h"

namespace mshadow {
namespace detail {

template <typename Reducer, typename Src, int dim, int dev_mask>
class ReduceExceptNode : public Node<ReduceExceptNode<Reducer, Src, dim, dev_mask>, ElementOf<Src>,
                                     1, dev_mask, expr::type::kComplex> {
  using DType = ElementOf<Src>;

 public:
  ReduceExceptNode(const Src& src, const Shape<dim>& src_shape, int axis)
      : src_(src), src_shape_(src_shape), axis_(axis) {
    this->shape_[0] = src_shape[axis];
  }

  template <typename Saver, typename R, typename Device, int dst_dim, typename DstType>
  void AssignTo(TRValue<R, Device, dst_dim, DstType>* dst) const {
    CheckSameType<DstType, DType>();
    CheckOperand<Device, dst_dim, ReduceExceptNode>();
    AssignReductionExcept<Saver, Reducer>("reduction", dst, src_, src_shape_, axis_, scale_);
  }

  friend ReduceExceptNode operator*(ReduceExceptNode node, expr::ScalarExp<DType> factor) {
    node.scale_ = op::mul::Map(node.scale_, factor.scalar_);
    return node;
  }
  friend ReduceExceptNode operator*(expr::ScalarExp<DType> factor, const ReduceExceptNode& node) {
    return node * factor;
  }
  template <typename Number, std::enable_if_t<kIsNumber<Number>, int> = 0>
  friend ReduceExceptNode operator*(const ReduceExceptNode& node, Number factor) {
    return node * expr::scalar(Cast<DType>::Map(factor));
  }
  template <typename Number, std::enable_if_t<kIsNumber<Number>, int> = 0>
  friend ReduceExceptNode operator*(Number factor, const ReduceExceptNode& node) {
    return node * factor;
  }

 private:
  Src src_;
  Shape<dim> src_shape_;
  int axis_;
  DType scale_ = DType(1);
};

}  // namespace detail

namespace expr {

/// The reduction of `src` over every axis but `axis`, as MapReduceKeepHighDim() computes it. It
/// must be the whole right side of an assignment, optionally times a number.
template <int axis, typename Reducer, typename E, typename DType, int kind>
auto reduce_except_dim(const Exp<E, DType, kind>& src) {
  static_assert(0 <= axis && axis < detail::kDimOf<E>, "the expression has no such axis");
  return detail::ReduceExceptNode<Reducer, detail::PlanType<E>, detail::kDimOf<E>,
                                  detail::kDevMaskOf<E>>(detail::PlanOf(src.self()),
                                                         detail::ShapeOf(src.self()), axis);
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
