/// \file
/// Ids as rows with a single 1.
#pragma once

#include "../core/ids.h"
#include "../expr/formula.h"

namespace mshadow {
namespace detail {

struct OneHot {
  template <typename Ids>
  MSHADOW_XINLINE bool operator()(int64_t y, int64_t x, const Ids& ids) const {
    return ToInt64(ids.Eval(0, y)) == x;
  }
};

}  // namespace detail

namespace expr {

/// A float matrix of `classes` columns, with 1 at each `[i][index[i]]` and 0 elsewhere. An id that
/// names no column gives a row of zeros.
template <typename Index, typename Id, int kind>
auto one_hot_encode(const Exp<Index, Id, kind>& index, index_t classes) {
  static_assert(detail::kDimOf<Index> == 1, "one_hot_encode needs an index of one axis");
  return detail::MakeFormula<default_real_t>(
      detail::OneHot(), Shape2(detail::ShapeOf(index.self())[0], classes), index.self());
}

}  // namespace expr
}  // namespace mshadow
