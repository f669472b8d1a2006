/// \file
/// A vector repeated along the other axes of a shape.
#pragma once

#include "../exec/divider.h"
#include "../expr/lowering.h"

namespace mshadow {
namespace detail {

template <typename Src, int dim, bool along_rows, int dev_mask>
class BroadcastNode
    : public Node<BroadcastNode<Src, dim, along_rows, dev_mask>, ElementOf<Src>, dim, dev_mask> {
 public:
  BroadcastNode(const Src& src, const Shape<dim>& shape, int axis)
      : src_(src), rows_per_item_(shape.ProdShape(axis + 1, dim - 1)), length_(shape[axis]) {
    this->shape_ = shape;
  }

  template <int n>
  MSHADOW_XINLINE Packet<ElementOf<Src>, n> Load(int64_t y, int64_t x) const {
    if constexpr (along_rows) {
      return src_.template Load<n>(0, x);
    } else {
      return Splat<n>(src_.Eval(0, dim == 2 ? y : length_(rows_per_item_(y).quotient).remainder));
    }
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    const Access access = src_.Bind(binder);
    return along_rows ? access.Moved() : access.Gathered();
  }

  template <typename Lowering>
  auto Lower(Lowering& lowering) const {
    const int64_t length = length_.divisor();
    lowering.Expect(rows_per_item_.divisor() == 1 && length == lowering.job().rows);
    return lowering.OneARow(src_, length);
  }

 private:
  Src src_;
  Divider rows_per_item_, length_;
};

template <typename Src, int dim, int dev_mask>
inline constexpr int kStepsOf<BroadcastNode<Src, dim, false, dev_mask>, Indexing::kAlongRows> =
    kStepsIfRepeated<Src>;

}  // namespace detail

namespace expr {

/// An expression of `shape` whose element at index `i` of `axis` is `vector[i]`.
/// \throws Error if `vector` is not as long as that axis.
template <int axis, typename E, typename DType, int kind, int dim>
auto broadcast(const Exp<E, DType, kind>& vector, const Shape<dim>& shape) {
  static_assert(detail::kDimOf<E> == 1, "broadcast needs an expression of one axis");
  static_assert(0 <= axis && axis < dim, "broadcast: the shape has no such axis");
  const Shape<1> length = detail::ShapeOf(vector.self());
  detail::Require(length[0] == shape[axis], "broadcast", "shape ", length, " does not fit axis ",
                  axis, " of ", shape);
  return detail::BroadcastNode<detail::PlanType<E>, dim, axis == dim - 1, detail::kDevMaskOf<E>>(
      detail::PlanOf(vector.self()), shape, axis);
}

/// A matrix of `rows` rows, each equal to `vector`.
template <typename E, typename DType, int kind>
auto repmat(const Exp<E, DType, kind>& vector, index_t rows) {
  return broadcast<1>(vector, Shape2(rows, detail::ShapeOf(vector.self())[0]));
}

}  // namespace expr
}  // namespace mshadow
