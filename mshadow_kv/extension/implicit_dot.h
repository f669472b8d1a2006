/// \file
/// The product of two matrix expressions.
#pragma once

#include "../expr/formula.h"

namespace mshadow {
namespace detail {

struct InnerProduct {
  int64_t length;

  template <typename A, typename B>
  MSHADOW_XINLINE auto operator()(int64_t y, int64_t x, const A& a, const B& b) const {
    Accumulator<ElementOf<A>> sum = 0;
    for (int64_t i = 0; i < length; ++i) sum += Widened(a, y, i) * Widened(b, i, x);
    return sum;
  }
};

}  // namespace detail

namespace expr {

/// The matrix product of any two expressions. It nests and needs no BLAS, but each element is one
/// serial loop: between tensors, dot() is far faster.
/// \throws Error if the columns of `a` are not the rows of `b`.
template <typename A, typename B, typename DType, typename BType, int ka, int kb>
auto implicit_dot(const Exp<A, DType, ka>& a, const Exp<B, BType, kb>& b) {
  detail::CheckSameType<DType, BType>();
  static_assert(detail::kDimOf<A> == 2 && detail::kDimOf<B> == 2,
                "implicit_dot needs two matrices");
  const Shape<2> left = detail::ShapeOf(a.self()), right = detail::ShapeOf(b.self());
  detail::Require(left[1] == right[0], "implicit_dot", "cannot multiply shapes ", left, " and ",
                  right);
  return detail::MakeFormula<DType>(detail::InnerProduct{left[1]}, Shape2(left[0], right[1]),
                                    a.self(), b.self());
}

}  // namespace expr
}  // namespace mshadow
