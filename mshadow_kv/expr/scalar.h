/// \file
/// A single number as an expression.
#pragma once

#include "node.h"

namespace mshadow::expr {

/// A number that fits any shape.
template <typename DType>
struct ScalarExp : detail::Node<ScalarExp<DType>, DType, 0, detail::kAnyDevice, type::kMapper> {
  DType scalar_;  ///< The number.

  /// Wraps `value`.
  ScalarExp(DType value) : scalar_(value) {}

  /// \cond
  MSHADOW_XINLINE DType Eval(int64_t /*y*/, int64_t /*x*/) const { return scalar_; }

  template <typename Device>
  detail::Access Bind(detail::Binder<Device>& /*binder*/) const {
    return {};
  }
  /// \endcond
};

/// `value` as an expression. Operators do this to plain numbers by themselves.
template <typename DType>
ScalarExp<DType> scalar(DType value) {
  return {value};
}

}  // namespace mshadow::expr
