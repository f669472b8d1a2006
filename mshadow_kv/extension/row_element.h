/// \file
/// One element of each row, chosen by id.
#pragma once

#include "../expr/formula.h"
#include "checked_ids.h"

namespace mshadow {
namespace detail {

struct Choosing {
  template <typename Src, typename Ids>
  MSHADOW_XINLINE ElementOf<Src> operator()(int64_t /*y*/, int64_t x, const Src& matrix,
                                            const Ids& ids) const {
    const int64_t column = ids.Eval(0, x);
    return column == kNoRow ? ElementOf<Src>(0) : matrix.Eval(x, column);
  }
};

struct Filling {
  template <typename Src, typename Values, typename Ids>
  MSHADOW_XINLINE ElementOf<Src> operator()(int64_t y, int64_t x, const Src& matrix,
                                            const Values& values, const Ids& ids) const {
    return ToInt64(ids.Eval(0, y)) == x ? values.Eval(0, y) : matrix.Eval(y, x);
  }
};

}  // namespace detail

namespace expr {

/// Item `i` is `matrix[i][index[i]]`. Ids are checked as by take().
/// \throws Error if `index` has not one item for each row.
template <typename E, typename DType, int ke, typename Index, typename Id, int ki>
auto mat_choose_row_element(const Exp<E, DType, ke>& matrix, const Exp<Index, Id, ki>& index) {
  const char* call = "mat_choose_row_element";
  detail::RequireOnePerRow(call, index.self(), matrix.self());
  return detail::MakeFormula<DType>(
      detail::Choosing(), detail::ShapeOf(index.self()), matrix.self(),
      detail::CheckIds(call, index.self(), detail::ShapeOf(matrix.self())[1], matrix.self()));
}

/// `matrix` with `values[i]` in place of each `matrix[i][index[i]]`. An id that names no column
/// leaves its row as it is.
/// \throws Error if `values` or `index` has not one item for each row.
template <typename E, typename DType, int ke, typename Values, typename VType, int kv,
          typename Index, typename Id, int ki>
auto mat_fill_row_element(const Exp<E, DType, ke>& matrix, const Exp<Values, VType, kv>& values,
                          const Exp<Index, Id, ki>& index) {
  detail::CheckSameType<DType, VType>();
  detail::RequireOnePerRow("mat_fill_row_element", values.self(), matrix.self());
  detail::RequireOnePerRow("mat_fill_row_element", index.self(), matrix.self());
  return detail::MakeFormula<DType>(detail::Filling(), detail::ShapeOf(matrix.self()),
                                    matrix.self(), values.self(), index.self());
}

}  // namespace expr
}  // namespace mshadow
