/// \file
/// The gradient of take(), as an expression.
#pragma once

#include "../expr/formula.h"
#include "checked_ids.h"

namespace mshadow {
namespace detail {

struct SumOfMatches {
  int64_t count;

  template <typename Ids, typename Grad>
  MSHADOW_XINLINE auto operator()(int64_t y, int64_t x, const Ids& ids, const Grad& grad) const {
    Accumulator<ElementOf<Grad>> sum = 0;
    for (int64_t i = 0; i < count; ++i) {
      if (ToInt64(ids.Eval(0, i)) == y) sum += Widened(grad, i, x);
    }
    return sum;
  }
};

}  // namespace detail

namespace expr {

/// A matrix of `rows` rows, in which row `r` is the sum of each `grad[i]` whose `index[i]` is `r`.
/// Every element scans all the ids, so AddTakeGrad() is far faster.
/// \throws Error if `index` has not one item for each row of `grad`.
template <typename Index, typename Id, int ki, typename Grad, typename DType, int kg>
auto take_grad(const Exp<Index, Id, ki>& index, const Exp<Grad, DType, kg>& grad, index_t rows) {
  detail::RequireOnePerRow("take_grad", index.self(), grad.self());
  const Shape<2> shape = detail::ShapeOf(grad.self());
  return detail::MakeFormula<DType>(detail::SumOfMatches{shape[0]}, Shape2(rows, shape[1]),
                                    index.self(), grad.self());
}

}  // namespace expr
}  // namespace mshadow
