/// \file
/// The gather and the bags, from quantized rows.
#pragma once

#include "bags.h"
#include "gather.h"
#include "quantized_rows.h"

namespace mshadow {
namespace detail {

/// The plan whose row `i` is row `ids[i]` of `table`, or zeros for no row.
template <typename Device, typename Table, typename Id>
auto TakeRows(const Table& table, const Tensor<Device, 1, Id>& ids, const RowResolver& resolve) {
  using Rows = CheckedIds<Matrix<Id>, Device::kDevMask>;
  return TakeNode<Rows, Table, Device::kDevMask>(Rows(PlanOf(ids), ids.shape_, resolve), table,
                                                 static_cast<index_t>(table.cols));
}

}  // namespace detail

namespace kv {

/// Gather() from quantized rows, whose elements are rounded to the type of `out`.
template <typename Device, typename DType, typename Id>
void Gather(Tensor<Device, 2, DType> out, const QuantizedRows<Device>& table,
            const Tensor<Device, 1, Id>& rows) {
  detail::Call<Device> call("kv::Gather", out.stream_);
  const auto from = detail::CheckedRows<DType>(call, table);
  detail::RequireShape(call, "out", out, Shape2(rows.size(0), table.dim));
  detail::RequireApart(call, "out and table", out, table.bytes);
  detail::RequireApart(call, "out and rows", out, rows);
  const auto resolve = detail::ResolverFor(call, rows, from.rows, detail::IdPolicy::kSkipNoRow);
  detail::AssignInPlace<sv::saveto>(call, detail::PlanOf(out),
                                    detail::TakeRows(from, rows, resolve), out.size(0), table.dim);
  call.Finish();
}

/// PoolBags() from quantized rows. Into floats, it gives the bits of that call on the decoded rows.
template <typename Device, typename DType, typename Id, typename Offset>
void PoolBags(Tensor<Device, 2, DType> out, const QuantizedRows<Device>& table,
              const Bags<Device, Id, Offset>& bags) {
  detail::Call<Device> call("kv::PoolBags", out.stream_);
  detail::RequireApart(call, "out and table", out, table.bytes);
  detail::PoolRows(call, out, detail::CheckedRows<DType>(call, table), bags);
}

}  // namespace kv
}  // namespace mshadow
