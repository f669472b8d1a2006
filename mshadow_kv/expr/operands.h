/// \file
/// The plans of a node that has any number of operands.
#pragma once

#include <utility>

#include "binder.h"

namespace mshadow::detail {

template <size_t position, typename Plan>
struct Operand {
  Plan plan;
};

template <size_t position, typename Plan>
MSHADOW_XINLINE Plan& At(Operand<position, Plan>& operands) {
  return operands.plan;
}

template <size_t position, typename Plan>
MSHADOW_XINLINE const Plan& At(const Operand<position, Plan>& operands) {
  return operands.plan;
}

template <typename Positions, typename... Plans>
struct OperandList;

template <size_t... positions, typename... Plans>
struct OperandList<std::index_sequence<positions...>, Plans...> : Operand<positions, Plans>... {
  /// `function(y, x, plans...)`.
  template <typename Function>
  MSHADOW_XINLINE auto Pass(const Function& function, int64_t y, int64_t x) const {
    return function(y, x, At<positions>(*this)...);
  }

  /// `function(plans...)`, on the host.
  template <typename Function>
  auto Apply(const Function& function) const {
    return function(At<positions>(*this)...);
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    return (At<positions>(*this).Bind(binder) & ...);
  }
};

/// An aggregate: `{{plans}...}` makes one.
template <typename... Plans>
using Operands = OperandList<std::index_sequence_for<Plans...>, Plans...>;

}  // namespace mshadow::detail
