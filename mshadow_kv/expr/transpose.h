/// \file
/// The node behind `.T()`.
#pragma once

#include "node.h"

namespace mshadow::detail {

template <typename Src, int src_dim, int dev_mask>
class TransposeNode
    : public Node<TransposeNode<Src, src_dim, dev_mask>, ElementOf<Src>, 2, dev_mask> {
 public:
  TransposeNode(const Src& src, const Shape<2>& src_shape) : src_(src) {
    this->shape_ = Shape2(src_shape[1], src_shape[0]);
  }

  MSHADOW_XINLINE ElementOf<Src> Eval(int64_t y, int64_t x) const { return src_.Eval(x, y); }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    Access access = src_.Bind(binder).Gathered();
    access.grain = {this->shape_[0], 1};
    return access;
  }

  const Src& source() const { return src_; }

 private:
  Src src_;
};

template <typename Src, int dev_mask>
inline constexpr bool kMayTranspose<TransposeNode<Src, 2, dev_mask>> = true;

}  // namespace mshadow::detail
