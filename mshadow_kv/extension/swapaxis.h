/// \file
/// Two axes exchanged.
#pragma once

#include "../expr/strided.h"

namespace mshadow::expr {

/// `src` with two axes exchanged.
template <int a, int b, typename E, typename DType, int kind>
auto swapaxis(const Exp<E, DType, kind>& src) {
  constexpr int kLast = detail::kDimOf<E> - 1;
  static_assert(detail::Min(a, b) >= 0 && detail::Max(a, b) <= kLast,
                "swapaxis: the expression has no such axis");
  const auto from = detail::WalkOf(src.self());
  auto walk = from;
  walk.Adopt(a, from, b);
  walk.Adopt(b, from, a);
  constexpr auto kCourse =
      a == kLast || b == kLast ? detail::Course::kAcross : detail::Course::kAlong;
  return detail::MakeStrided<kCourse>(src.self(), walk);
}

}  // namespace mshadow::expr
