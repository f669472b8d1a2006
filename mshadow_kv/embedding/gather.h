/// \file
/// Rows copied out of a table by id.
#pragma once

#include "../extension/take.h"
#include "batch.h"

namespace mshadow::kv {

/// `out[i] = table[rows[i]]` for every `i`, on the stream of `out` and without waiting. -1 reads as
/// zeros. So does any other id out of range, which is also an error that the stream throws later.
/// \throws Error if shapes do not agree, `out` overlaps an input, or a floating-point id type
/// cannot name every row.
template <typename Device, typename DType, typename Id>
void Gather(Tensor<Device, 2, DType> out, const Tensor<Device, 2, DType>& table,
            const Tensor<Device, 1, Id>& rows) {
  detail::Call<Device> call("kv::Gather", out.stream_);
  detail::RequireTensors(call, table);
  detail::RequireShape(call, "out", out, Shape2(rows.size(0), table.size(1)));
  detail::RequireApart(call, "out and table", out, table);
  detail::RequireApart(call, "out and rows", out, rows);
  detail::GatherRows(call, detail::PlanOf(out), detail::PlanOf(table), rows.dptr_,
                     detail::ResolverFor(call, rows, table.size(0), detail::IdPolicy::kSkipNoRow));
  call.Finish();
}

}  // namespace mshadow::kv
