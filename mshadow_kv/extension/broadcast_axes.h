/// \file
/// An expression repeated along some of its axes.
#pragma once

#include "../expr/strided.h"

namespace mshadow::expr {

/// `src` repeated `size` times along a new axis, which comes after `axis`; -1 puts it first.
/// \throws Error if there is no such axis.
template <typename E, typename DType, int kind>
auto broadcast_with_axis(const Exp<E, DType, kind>& src, int axis, index_t size) {
  const auto from = detail::WalkOf(src.self());
  if (axis != -1) from.RequireAxis("broadcast_with_axis", axis);
  detail::Walk<detail::kDimOf<E> + 1> walk;
  for (int i = 0; i < detail::kDimOf<E>; ++i) walk.Adopt(i <= axis ? i : i + 1, from, i);
  walk.shape[axis + 1] = 1;
  walk.Repeat("broadcast_with_axis", axis + 1, size);
  return detail::MakeStrided<detail::Course::kAny>(src.self(), walk);
}

/// `src` with `axis` grown from 1 to `size`.
/// \throws Error unless it has such an axis, of extent 1.
template <typename E, typename DType, int kind>
auto broadcast_keepdim(const Exp<E, DType, kind>& src, int axis, index_t size) {
  auto walk = detail::WalkOf(src.self());
  walk.Repeat("broadcast_keepdim", axis, size);
  return detail::MakeStrided<detail::Course::kAny>(src.self(), walk);
}

/// `src` with each of `axes` grown from 1 to its item of `sizes`. A `List` has `ndim()` and `[]`.
/// \throws Error if the lists differ in length, or as broadcast_keepdim() does.
template <typename E, typename DType, int kind, typename List>
auto broadcast_multi_axes(const Exp<E, DType, kind>& src, const List& axes, const List& sizes) {
  detail::Require(axes.ndim() == sizes.ndim(), "broadcast_multi_axes", axes.ndim(), " axes have ",
                  sizes.ndim(), " sizes");
  auto walk = detail::WalkOf(src.self());
  for (int i = 0; i < static_cast<int>(axes.ndim()); ++i)
    walk.Repeat("broadcast_multi_axes", axes[i], sizes[i]);
  return detail::MakeStrided<detail::Course::kAny>(src.self(), walk);
}

/// `src` with its axes of extent 1 grown to those of `target`, which has `ndim()` and `[]`.
/// \throws Error if the ranks differ, or another extent does.
template <typename E, typename DType, int kind, typename List>
auto broadcast_to(const Exp<E, DType, kind>& src, const List& target) {
  auto walk = detail::WalkOf(src.self());
  detail::Require(static_cast<int>(target.ndim()) == detail::kDimOf<E>, "broadcast_to", "shape ",
                  walk.shape, " cannot grow to ", target.ndim(), " axes");
  for (int axis = 0; axis < detail::kDimOf<E>; ++axis) {
    const auto size = static_cast<int64_t>(target[axis]);
    if (size != static_cast<int64_t>(walk.shape[axis])) walk.Repeat("broadcast_to", axis, size);
  }
  return detail::MakeStrided<detail::Course::kAny>(src.self(), walk);
}

/// The one element of `vector`, everywhere in `shape`.
/// \throws Error if its length is not 1.
template <typename E, typename DType, int kind, int dim>
auto broadcast_scalar(const Exp<E, DType, kind>& vector, const Shape<dim>& shape) {
  static_assert(detail::kDimOf<E> == 1, "broadcast_scalar needs an expression of one axis");
  const Shape<1> length = detail::ShapeOf(vector.self());
  detail::Require(length[0] == 1, "broadcast_scalar", "shape ", length, " is not (1,)");
  return detail::MakeStrided<detail::Course::kAny>(vector.self(), detail::Walk<dim>{shape, {}, {}});
}

}  // namespace mshadow::expr
