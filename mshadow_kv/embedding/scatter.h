/// \file
/// Rows copied into a table by id.
#pragma once

#include "../exec/copy_rows.h"
#include "../sort/batch_set.h"
#include "batch.h"

namespace mshadow {
namespace detail {

/// Resolves a batch's ids, and groups its positions by row.
template <typename Id>
struct GroupByRow {
  const Id* ids;
  int64_t n;
  RowResolver resolve;
  int64_t* rows;
  BatchSet<int64_t> set;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    team.ForEach(n, [&](int64_t i) {
      rows[i] = resolve(ids[i]);
      set.Clear(i, n);
      set.Enlist(i);
    });
    team.ForEach(n, [&](int64_t i) { set.Add(i); });
  }
};

template <typename DType, typename Row, typename Key>
struct ScatterRoute {
  Matrix<DType> table, src;
  const Row* rows;
  BatchSet<Key> set;

  MSHADOW_XINLINE RowMove<DType> operator()(int64_t i) const {
    const Row row = rows[i];
    return {src.Row(i), ((row != kNoRow) & set.IsLast(i)) ? table.Row(row) : nullptr};
  }
};

/// `table[rows[i]] = src[i]`, for the last position of each group.
template <typename Device, typename DType, typename Row, typename Key>
void ScatterRows(const Call<Device>& call, const Matrix<DType>& table, const Matrix<DType>& src,
                 const Row* rows, const BatchSet<Key>& set) {
  CopyRows<DType>(call, src.rows, src.cols, PacksRowsOf<Device>(src.cols, table, src),
                  ScatterRoute<DType, Row, Key>{table, src, rows, set});
}

/// `src`, or a copy if it shares memory with `table`.
template <typename Device, typename DType>
Matrix<DType> ApartFrom(Call<Device>& call, const Matrix<DType>& src, const Matrix<DType>& table) {
  if (!src.footprint().Overlaps(table.footprint())) return src;
  return Materialize(call, src, src.rows, src.cols);
}

}  // namespace detail

/// `dst[index[i]] = src[i]` for every `i`; the last duplicate wins. It runs on the stream of `dst`
/// and does not wait. An id out of range is skipped, and is an error that the stream throws later.
/// \throws Error if shapes do not agree, or a floating-point id type cannot name every row.
template <typename Device, typename DType, typename Id>
void IndexFill(Tensor<Device, 2, DType> dst, const Tensor<Device, 1, Id>& index,
               const Tensor<Device, 2, DType>& src) {
  detail::Call<Device> call("IndexFill", dst.stream_);
  detail::RequireTensors(call, dst);
  detail::RequireShape(call, "src", src, Shape2(index.size(0), dst.size(1)));
  const auto resolve = detail::ResolverFor(call, index, dst.size(0), detail::IdPolicy::kStrict);
  const auto table = detail::PlanOf(dst);
  const int64_t n = index.size(0);
  detail::RequireBatch(call, n);
  if (n == 0) return;
  auto* rows = call.template Scratch<int64_t>(n);
  const detail::BatchSet set(call, rows, n);
  detail::RunTeam(call, n, detail::GroupByRow<Id>{index.dptr_, n, resolve, rows, set});
  detail::ScatterRows(call, table, detail::ApartFrom(call, detail::PlanOf(src), table), rows, set);
  call.Finish();
}

}  // namespace mshadow
