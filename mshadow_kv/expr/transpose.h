/// \file
/// The node behind `.T()`.
#pragma once

#include <utility>

#include "node.h"

namespace mshadow::detail {

struct Position {
  int64_t y = 0, x = 0;

  MSHADOW_XINLINE Position Plus(const Position& step, int64_t times) const {
    return {y + step.y * times, x + step.x * times};
  }
};

/// The elements that are `step` apart from `first` on. Spelled out, they stay in registers.
template <typename Plan, size_t... i>
MSHADOW_XINLINE Packet<ElementOf<Plan>, sizeof...(i)> LoadStepping(
    const Plan& plan, Position first, Position step, std::index_sequence<i...> /*items*/) {
  return {{plan.Eval(first.Plus(step, i).y, first.Plus(step, i).x)...}};
}

template <typename Src, int src_dim, int dev_mask>
class TransposeNode
    : public Node<TransposeNode<Src, src_dim, dev_mask>, ElementOf<Src>, 2, dev_mask> {
 public:
  TransposeNode(const Src& src, const Shape<2>& src_shape) : src_(src) {
    this->shape_ = Shape2(src_shape[1], src_shape[0]);
  }

  template <int n>
  MSHADOW_XINLINE Packet<ElementOf<Src>, n> Load(int64_t y, int64_t x) const {
    return LoadStepping(src_, {x, y}, {1, 0}, std::make_index_sequence<n>());
  }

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
