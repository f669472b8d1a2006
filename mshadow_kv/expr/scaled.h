/// \file
/// The base of nodes that take a factor into their own loop.
#pragma once

#include "elementwise.h"

namespace mshadow::detail {

/// `Self` applies `scale_`. If it `nests`, a real factor of integers is left to the element-wise
/// product, which keeps its value; otherwise one that is not whole throws Error.
template <typename Self, typename DType, bool nests = true>
struct Scaled {
  template <typename Number>
  using IfFactor =
      std::enable_if_t<kIsNumber<Number> && (!nests || kIsReal<DType> || !kIsReal<Number>), int>;

  Accumulator<DType> scale_ = 1;

  template <typename Number, IfFactor<Number> = 0>
  friend Self operator*(Self node, Number factor) {
    node.scale_ = op::mul::Map(node.scale_, AsElement<Accumulator<DType>>(factor).scalar_);
    return node;
  }
  template <typename Number, IfFactor<Number> = 0>
  friend Self operator*(Number factor, const Self& node) {
    return node * factor;
  }

  friend Self operator*(const Self& node, const expr::ScalarExp<DType>& factor) {
    return node * factor.scalar_;
  }
  friend Self operator*(const expr::ScalarExp<DType>& factor, const Self& node) {
    return node * factor.scalar_;
  }
};

}  // namespace mshadow::detail
