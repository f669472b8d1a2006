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

template <typename Positions, typename... Plans>
struct OperandList;

template <size_t... positions, typename... Plans>
struct OperandList<std::index_sequence<positions...>, Plans...> : Operand<positions, Plans>... {
  explicit OperandList(const Plans&... plans) : Operand<positions, Plans>{plans}... {}

  /// `function(y, x, plans...)`.
  template <typename Function>
  MSHADOW_XINLINE auto Pass(const Function& function, int64_t y, int64_t x) const {
    return function(y, x, static_cast<const Operand<positions, Plans>&>(*this).plan...);
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    return (static_cast<Operand<positions, Plans>&>(*this).plan.Bind(binder) & ...);
  }
};

template <typename... Plans>
using Operands = OperandList<std::index_sequence_for<Plans...>, Plans...>;

}  // namespace mshadow::detail
