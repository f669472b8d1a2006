/// \file
/// A box within a tensor.
#pragma once

#include "../exec/divider.h"
#include "../expr/rvalue.h"

namespace mshadow {
namespace detail {

template <typename Src, int dim, int dev_mask>
class SliceNode
    : public TRValue<SliceNode<Src, dim, dev_mask>, DeviceOf<dev_mask>, dim, ElementOf<Src>>,
      public NodeBody<SliceNode<Src, dim, dev_mask>, ElementOf<Src>, dim, dev_mask> {
  using DType = ElementOf<Src>;

 public:
  SliceNode(const Src& src, const Shape<dim>& whole, const Shape<dim>& begin, const Shape<dim>& end,
            Stream<DeviceOf<dev_mask>>* stream)
      : src_(src), first_col_(begin[dim - 1]), stream_(stream) {
    for (int axis = 0; axis < dim; ++axis) {
      Require(static_cast<int64_t>(begin[axis]) >= 0 && begin[axis] <= end[axis] &&
                  end[axis] <= whole[axis],
              "slice", "from ", begin, " to ", end, " is not within shape ", whole);
      this->shape_[axis] = end[axis] - begin[axis];
      extents_[axis] = Divider(this->shape_[axis]);
      row_steps_[axis] = whole.ProdShape(axis + 1, dim - 1);
      if (axis < dim - 1) first_row_ += begin[axis] * row_steps_[axis];
    }
  }
  SliceNode(const SliceNode&) = default;

  // Unlike a Tensor, a slice never rebinds.
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): assignment allows overlap.
  SliceNode& operator=(const SliceNode& source) { return this->__assign(source); }
  template <typename Source>
  SliceNode& operator=(const Source& source) {
    return this->__assign(source);
  }

  template <int n>
  MSHADOW_XINLINE Packet<DType, n> Load(int64_t y, int64_t x) const {
    return src_.template Load<n>(SourceRow(y), first_col_ + x);
  }

  template <typename Saver, int n>
  MSHADOW_XINLINE void Store(int64_t y, int64_t x, const Packet<DType, n>& packet) const {
    src_.template Store<Saver>(SourceRow(y), first_col_ + x, packet);
  }

  MSHADOW_XINLINE DType& REval(int64_t y, int64_t x) const {
    return src_.REval(SourceRow(y), first_col_ + x);
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    Access access = src_.Bind(binder).Moved();
    access.packs_rows = access.packs_rows && binder.PacksAt(first_col_);
    return access;
  }

  Stream<DeviceOf<dev_mask>>* stream() const { return stream_; }

 private:
  MSHADOW_XINLINE int64_t SourceRow(int64_t y) const {
    int64_t row = first_row_;
    MSHADOW_UNROLL
    for (int axis = dim - 2; axis > 0; --axis) {
      const DivMod at = extents_[axis](y);
      row += at.remainder * row_steps_[axis];
      y = at.quotient;
    }
    return row + (dim == 2 ? y : y * row_steps_[0]);
  }

  Src src_;
  int64_t first_row_ = 0;
  int64_t first_col_;
  Divider extents_[dim];
  int64_t row_steps_[dim];
  Stream<DeviceOf<dev_mask>>* stream_;
};

}  // namespace detail

namespace expr {

/// Indices [begin, end) of every axis. It can be assigned to if `src` can, and that always copies
/// elements, from a Tensor too.
/// \throws Error if they are not within `src`.
template <typename E, typename DType, int kind, int dim>
auto slice(const Exp<E, DType, kind>& src, const Shape<dim>& begin, const Shape<dim>& end) {
  static_assert(detail::kDimOf<E> == dim, "slice needs a begin and an end for every axis");
  return detail::SliceNode<detail::PlanType<E>, dim, detail::kDevMaskOf<E>>(
      detail::PlanOf(src.self()), detail::ShapeOf(src.self()), begin, end,
      detail::StreamOf(src.self()));
}

/// Indices [begin, end) of `axis`, and all of the other axes.
template <int axis, typename E, typename DType, int kind>
auto slice(const Exp<E, DType, kind>& src, index_t begin, index_t end) {
  static_assert(0 <= axis && axis < detail::kDimOf<E>, "slice: the expression has no such axis");
  auto last = detail::ShapeOf(src.self());
  decltype(last) first{};
  first[axis] = begin;
  last[axis] = end;
  return slice(src, first, last);
}

}  // namespace expr
}  // namespace mshadow
