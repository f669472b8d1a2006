/// \file
/// The base of nodes that must be a whole right side, optionally times a number.
#pragma once

#include "elementwise.h"

namespace mshadow::detail {

/// `Self` defines `AssignTo<Saver>(dst)`, which applies `scale_`.
template <typename Self, typename DType, int dim, int dev_mask>
struct ScaledNode : Node<Self, DType, dim, dev_mask, expr::type::kComplex> {
  DType scale_ = DType(1);

  friend Self operator*(Self node, const expr::ScalarExp<DType>& factor) {
    node.scale_ = op::mul::Map(node.scale_, factor.scalar_);
    return node;
  }
  friend Self operator*(const expr::ScalarExp<DType>& factor, const Self& node) {
    return node * factor;
  }

  template <typename Number, std::enable_if_t<kIsNumber<Number>, int> = 0>
  friend Self operator*(const Self& node, Number factor) {
    return node * expr::scalar(Cast<DType>::Map(factor));
  }
  template <typename Number, std::enable_if_t<kIsNumber<Number>, int> = 0>
  friend Self operator*(Number factor, const Self& node) {
    return node * factor;
  }
};

}  // namespace mshadow::detail
