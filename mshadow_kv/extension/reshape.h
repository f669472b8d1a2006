/// \file
/// The same elements in another shape.
#pragma once

#include "../core/number.h"
#include "../exec/divider.h"
#include "../expr/node.h"

namespace mshadow {
namespace detail {

template <typename Src, int dim, int dev_mask>
class ReshapeNode : public Node<ReshapeNode<Src, dim, dev_mask>, ElementOf<Src>, dim, dev_mask> {
 public:
  ReshapeNode(const Src& src, int64_t src_cols, const Shape<dim>& shape)
      : src_(src), src_cols_(src_cols) {
    this->shape_ = shape;
  }

  template <int n>
  MSHADOW_XINLINE Packet<ElementOf<Src>, n> Load(int64_t y, int64_t x) const {
    const int64_t position = y * this->shape_[dim - 1] + x;
    const DivMod at = src_flat_ ? DivMod{0, position} : src_cols_(position);
    return src_.template Load<n>(at.quotient, at.remainder);
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    const Access src = src_.Bind(binder);
    src_flat_ = src.flat;
    Access access = src.Moved();
    access.flat = true;
    access.packs_flat =
        src.flat ? src.packs_flat : src.packs_rows && binder.PacksAt(src_cols_.divisor());
    access.packs_rows = access.packs_flat && (dim == 1 || binder.PacksAt(this->shape_[dim - 1]));
    return access;
  }

 private:
  Src src_;
  Divider src_cols_;
  bool src_flat_ = false;
};

}  // namespace detail

namespace expr {

/// The elements of `src`, in row-major order, as `shape`.
/// \throws Error if the sizes differ.
template <typename E, typename DType, int kind, int dim>
auto reshape(const Exp<E, DType, kind>& src, const Shape<dim>& shape) {
  static_assert(detail::kDimOf<E> >= 1, "reshape needs an expression with a shape");
  const auto from = detail::ShapeOf(src.self());
  detail::Require(from.Size() == shape.Size(), "reshape", "shapes ", from, " and ", shape,
                  " differ in size");
  return detail::ReshapeNode<detail::PlanType<E>, dim, detail::kDevMaskOf<E>>(
      detail::PlanOf(src.self()), from.FlatTo2D()[1], shape);
}

}  // namespace expr
}  // namespace mshadow
