/// \file
/// A gather's gradient in sparse form.
#pragma once

#include "../sort/unique.h"
#include "batch.h"
#include "sinks.h"

namespace mshadow {
namespace detail {

/// Makes each distinct id's place in the output the row that its terms are summed into.
struct RunsAsRows {
  SortedBatch batch;

  MSHADOW_XINLINE void operator()(int64_t i, int64_t run, bool /*first*/) const {
    batch.rows[i] = static_cast<uint32_t>(run);
    if (i % kPieceTerms == 0) batch.arrivals[i / kPieceTerms] = 0;
  }

  template <typename Team>
  MSHADOW_XINLINE void Finish(Team& /*team*/, int64_t /*runs*/, int64_t /*n*/) const {}
};

}  // namespace detail

namespace kv {

/// Finds the distinct ids of a batch, in ascending order, and sums the gradients of each as
/// AddTakeGrad() does. Every value is an id here, -1 too, so raw keys will do. It runs on the
/// stream of `ids`, and does not wait.
/// \param ids up to 2^32 - 2 ids
/// \param grad an expression with a row for each id, or Bags::Grad()
/// \param unique as long as `ids`; only the first `count` items are written
/// \param sums a row for each item of `unique`
/// \param count one element: the number of distinct ids
/// \throws Error if shapes do not agree, or `unique` overlaps `ids`.
template <typename Device, typename Id, typename Grad, typename DType>
void UniqueTakeGrad(const Tensor<Device, 1, Id>& ids, const Grad& grad,
                    Tensor<Device, 1, Id> unique, Tensor<Device, 2, DType> sums,
                    Tensor<Device, 1, int64_t> count) {
  detail::Call<Device> call("kv::UniqueTakeGrad", ids.stream_);
  const index_t n = ids.size(0);
  detail::RequireShape(call, "sums", sums, Shape2(n, sums.size(1)));
  detail::RequireShape(call, "count", count, Shape1(1));
  detail::RequireApart(call, "ids and unique", ids, unique);
  RequireGradient(call, grad, n, sums.size(1));
  detail::SortedBatch batch = detail::ScratchBatch(call, n, n);
  batch.renumbered = true;
  detail::FindDistinct(call, ids, unique, count.dptr_, batch.positions, detail::RunsAsRows{batch});
  SumGradient(call, batch, grad,
              detail::StoreRows<DType, detail::Undivided>{detail::PlanOf(sums), {}});
  call.Finish();
}

/// UniqueTakeGrad() that waits, and returns the number of distinct ids.
template <typename Device, typename Id, typename Grad, typename DType>
int64_t UniqueTakeGrad(const Tensor<Device, 1, Id>& ids, const Grad& grad,
                       Tensor<Device, 1, Id> unique, Tensor<Device, 2, DType> sums) {
  return detail::AwaitCount("kv::UniqueTakeGrad", ids.stream_, [&](const auto& count) {
    UniqueTakeGrad(ids, grad, unique, sums, count);
  });
}

}  // namespace kv
}  // namespace mshadow
