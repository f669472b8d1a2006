/// \file
/// The node of an expression that is a formula over its operands' elements.
#pragma once

#include "elementwise.h"

namespace mshadow::detail {

/// Element (y, x) is `formula(y, x, plans...)`, which may read the plans anywhere.
template <typename Formula, typename DType, int dim, int dev_mask, typename... Plans>
class FormulaNode
    : public Node<FormulaNode<Formula, DType, dim, dev_mask, Plans...>, DType, dim, dev_mask> {
 public:
  FormulaNode(const Formula& formula, const Shape<dim>& shape, const Plans&... plans)
      : formula_(formula), operands_{{plans}...} {
    this->shape_ = shape;
  }

  MSHADOW_XINLINE DType Eval(int64_t y, int64_t x) const {
    return Round<DType>::Map(operands_.Pass(formula_, y, x));
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    return operands_.Bind(binder).Gathered();
  }

 private:
  Formula formula_;
  Operands<Plans...> operands_;
};

template <typename DType, typename Formula, int dim, typename... Es>
auto MakeFormula(const Formula& formula, const Shape<dim>& shape, const Es&... operands) {
  return FormulaNode<Formula, DType, dim, (kDevMaskOf<Es> & ...), PlanType<Es>...>(
      formula, shape, PlanOf(operands)...);
}

/// An element in the type in which it is summed.
template <typename Plan>
MSHADOW_XINLINE Accumulator<ElementOf<Plan>> Widened(const Plan& plan, int64_t y, int64_t x) {
  return plan.Eval(y, x);
}

/// An extent that was worked out from a call's arguments.
inline index_t Extent(const char* call, __int128_t extent) {
  Require(extent >= 0, call, "the result would have a negative extent");
  Require(extent <= kHighest<index_t>, call, "the result is larger than index_t can count");
  return static_cast<index_t>(extent);
}

}  // namespace mshadow::detail
