/// \file
/// Reductions along the last axis, for use inside expressions.
///
/// Each has the shape of its operand, with the row's result in every element. It also stands for
/// one element a row: beside, or assigned to, a shape without the last axis or with an extent of 1
/// for it. They nest to any depth. Where they run along the destination's rows, the whole statement
/// is one loop that reads memory once, and equal ones are computed once. half and bfloat16
/// accumulate in float, and every run gives the same bits.
#pragma once

#include "reduce_except_dim.h"

namespace mshadow {
namespace detail {

/// Its elements are those of the accumulator.
template <typename Reducer, typename Src, int dim, int dev_mask>
class RowReduceNode : public Node<RowReduceNode<Reducer, Src, dim, dev_mask>,
                                  Accumulator<ElementOf<Src>>, dim, dev_mask> {
  using Acc = Accumulator<ElementOf<Src>>;

 public:
  RowReduceNode(const Src& src, const Shape<dim>& shape) : results_(src, shape.FlatTo2D()) {
    this->shape_ = shape;
  }

  template <int n>
  MSHADOW_XINLINE Packet<Acc, n> Load(int64_t y, int64_t /*x*/) const {
    return Splat<n>(results_.Eval(0, y));
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    return results_.Bind(binder).Gathered();
  }

  template <typename Lowering>
  auto Lower(Lowering& lowering) const {
    return results_.LowerUnscaled(lowering);
  }

 private:
  ReduceExceptNode<Reducer, 0, Src, 2, dev_mask, Acc> results_;
};

template <typename Reducer, typename Src, int dim, int dev_mask>
inline constexpr bool kIsRowValue<RowReduceNode<Reducer, Src, dim, dev_mask>> = true;

template <typename Reducer, typename Src, int dim, int dev_mask>
inline constexpr int kStepsOf<RowReduceNode<Reducer, Src, dim, dev_mask>, Indexing::kAlongRows> =
    kSureSteps | kStepsOf<Src, Indexing::kAlongRows>;

template <typename Reducer, typename E>
auto MakeRowReduce(const E& src) {
  static_assert(kDimOf<E> >= 1, "a reduction needs an expression with a shape");
  return RowReduceNode<Reducer, PlanType<E>, Max(kDimOf<E>, 1), kDevMaskOf<E>>(PlanOf(src),
                                                                               ShapeOf(src));
}

}  // namespace detail

namespace kv {

/// The reduction of each row by a `Reducer`, which has `SetInitValue(dst)` and `Reduce(dst, src)`
/// for the accumulator's type. `Reduce` also merges partial results, in any order.
template <typename Reducer, typename E, typename DType, int kind>
auto row_reduce(const expr::Exp<E, DType, kind>& src) {
  return detail::Rounded<DType>(detail::MakeRowReduce<Reducer>(src.self()));
}

/// The sum of each row.
template <typename E, typename DType, int kind>
auto row_sum(const expr::Exp<E, DType, kind>& src) {
  return row_reduce<red::sum>(src);
}

/// The greatest element of each row, or NaN if it has one.
template <typename E, typename DType, int kind>
auto row_max(const expr::Exp<E, DType, kind>& src) {
  return row_reduce<red::maximum>(src);
}

/// The least element of each row, or NaN if it has one.
template <typename E, typename DType, int kind>
auto row_min(const expr::Exp<E, DType, kind>& src) {
  return row_reduce<red::minimum>(src);
}

/// The mean of each row of reals; NaN for rows of no elements. It divides before it rounds, so a
/// row's sum need not fit a half.
template <typename E, typename DType, int kind>
auto row_mean(const expr::Exp<E, DType, kind>& src) {
  static_assert(detail::kIsReal<DType>, "row_mean needs reals: convert with tcast");
  const auto sum = detail::MakeRowReduce<red::sum>(src.self());
  return detail::Rounded<DType>(sum / sum.shape_[decltype(sum)::kDim - 1]);
}

}  // namespace kv
}  // namespace mshadow
