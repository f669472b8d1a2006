/// \file
/// The base of nodes with a loop of their own, such as reductions and scans. Inside another
/// expression, that loop runs first, into scratch.
#pragma once

#include "assign.h"

namespace mshadow::detail {

/// `Self` defines `AssignWhole`, and `EvalAlone(y, x)` for a client's plan, which binds nothing.
template <typename Self, typename DType, int dim, int dev_mask>
class ComputedNode : public Node<Self, DType, dim, dev_mask>, public AssignsWhole {
 public:
  template <int n>
  MSHADOW_XINLINE Packet<DType, n> Load(int64_t y, int64_t x) const {
    if (computed_.data != nullptr) return computed_.template Load<n>(y, x);
    Packet<DType, n> packet{};
    // One copy of the slow code, and still no index that would push the packet out of registers.
    MSHADOW_ROLLED
    for (int i = 0; i < n; ++i) {
      MSHADOW_UNROLL
      for (int j = 1; j < n; ++j) packet[j - 1] = packet[j];
      packet[n - 1] = static_cast<const Self&>(*this).EvalAlone(y, x + i);
    }
    return packet;
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    const Shape<2> flat = this->shape_.FlatTo2D();
    if (computed_.data == nullptr && flat.Size() > 0) {
      const auto scratch = ScratchMatrix<DType>(binder.call(), flat[0], flat[1]);
      static_cast<const Self&>(*this).template AssignWhole<sv::saveto>(binder.call(), scratch,
                                                                       flat[0], flat[1]);
      computed_ = scratch;
    }
    return computed_.Bind(binder);
  }

 private:
  Matrix<DType> computed_{};
};

}  // namespace mshadow::detail
