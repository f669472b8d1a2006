/// \file
/// The node behind `.T()`.
#pragma once

#include "node.h"

namespace mshadow::detail {

template <typename Src, int dev_mask>
class TransposeNode : public Node<TransposeNode<Src, dev_mask>, ElementOf<Src>, 2, dev_mask> {
 public:
  TransposeNode(const Src& src, const Shape<2>& src_shape) : src_(src) {
    this->shape_ = Shape2(src_shape[1], src_shape[0]);
  }

  MSHADOW_XINLINE ElementOf<Src> Eval(int64_t y, int64_t x) const { return src_.Eval(x, y); }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    return src_.Bind(binder).Gathered();
  }

 private:
  Src src_;
};

}  // namespace mshadow::detail
