/// \file
/// An axis in reverse.
#pragma once

#include "../expr/strided.h"

namespace mshadow::expr {

/// `src` with `axis` reversed. It can be assigned to if `src` can.
/// \throws Error if there is no such axis.
template <typename E, typename DType, int kind>
auto flip(const Exp<E, DType, kind>& src, int axis) {
  auto walk = detail::WalkOf(src.self());
  walk.Reverse("flip", axis);
  return detail::MakeStrided<detail::Course::kAny, true>(src.self(), walk);
}

/// `src` with its last axis reversed.
template <typename E, typename DType, int kind>
auto mirror(const Exp<E, DType, kind>& src) {
  return flip(src, detail::kDimOf<E> - 1);
}

}  // namespace mshadow::expr
