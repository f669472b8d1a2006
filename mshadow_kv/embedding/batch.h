/// \file
/// From a batch's ids and gradients to a sum for each row.
#pragma once

#include "../core/ids.h"
#include "../expr/tensor.h"
#include "../sort/sort_pairs.h"
#include "sorted_list.h"

namespace mshadow::detail {

/// Checks ids that are to name `rows` rows, and gives their resolver.
template <typename Device, typename Id>
RowResolver ResolverFor(const Call<Device>& call, const Tensor<Device, 1, Id>& ids, int64_t rows,
                        IdPolicy policy) {
  RequireIdsCanName<Id>(call.name(), rows);
  RequireTensors(call, ids);
  call.Require(rows > 0 || ids.size(0) == 0 || policy == IdPolicy::kSkipNoRow,
               "there are no rows for ", ids.size(0), " ids to name");
  return {rows, policy, call.faults()};
}

/// Rows are sorted as 32-bit numbers, with one more for "no row".
template <typename Device>
void RequireSortable(const Call<Device>& call, int64_t ids, int64_t rows) {
  RequireBatch(call, ids);
  call.Require(rows >= 0 && rows <= kMaxBatch, rows, " rows are not within [0, ", kMaxBatch, "]");
}

/// `row` as a sort key, where kNoRow follows all `rows` rows.
MSHADOW_XINLINE uint32_t RowKey(int64_t row, int64_t rows) {
  return Min(static_cast<uint32_t>(row), static_cast<uint32_t>(rows));
}

/// The input of a batch's sort: each id's row, and its position.
template <typename Id>
struct IdsInput {
  const Id* ids;
  RowResolver resolve;
  uint32_t* arrivals;

  MSHADOW_XINLINE Id key(int64_t i) const { return ids[i]; }
  MSHADOW_XINLINE uint32_t value(int64_t i) const {
    if (i % kPieceTerms == 0) arrivals[i / kPieceTerms] = 0;  // Clearing them here saves a launch.
    return static_cast<uint32_t>(i);
  }
};

template <typename Id, int n>
MSHADOW_XINLINE Packet<uint32_t, n> Decode(const IdsInput<Id>& input, Packet<Id, n> ids,
                                           int count) {
  const RowResolver& resolve = input.resolve;
  Packet<uint32_t, n> keys;
  bool plain = true;
  MSHADOW_UNROLL
  for (int k = 0; k < n; ++k) {
    plain &= resolve.Plain(ToInt64(ids[k]));
    keys[k] = RowKey(ToInt64(ids[k]), resolve.rows);
  }
  // The items rotate past one copy of the slow code, as registers cannot be indexed. A call in
  // its place makes ptxas run out of predicates.
  MSHADOW_ROLLED
  for (int turn = 0; turn < n && !plain; ++turn) {
    const int64_t row = turn < count ? resolve.Resolve(ids[0]) : kNoRow;
    MSHADOW_UNROLL
    for (int k = 1; k < n; ++k) ids[k - 1] = ids[k], keys[k - 1] = keys[k];
    keys[n - 1] = RowKey(row, resolve.rows);
  }
  return keys;
}

/// Room for a batch of `n` ids, not yet filled.
template <typename Device>
SortedBatch ScratchBatch(Call<Device>& call, int64_t n, int64_t rows) {
  RequireSortable(call, n, rows);
  return {call.template Scratch<uint32_t>(n), call.template Scratch<uint32_t>(n),
          call.template Scratch<uint32_t>(ArrivalsFor(n)), n, static_cast<uint32_t>(rows)};
}

template <typename Device, typename Input>
void SortInto(Call<Device>& call, const SortedBatch& batch, const Input& input,
              const uint32_t* needed = nullptr) {
  Sort(call, SortJob<uint32_t, uint32_t, Input>{input,
                                                {batch.rows, batch.positions},
                                                batch.size,
                                                KeyOrder<uint32_t>(),
                                                BitWidth(batch.row_count),
                                                needed});
}

template <typename Device, typename Id>
SortedBatch BatchOf(Call<Device>& call, const Tensor<Device, 1, Id>& ids, int64_t rows,
                    IdPolicy policy) {
  const RowResolver resolve = ResolverFor(call, ids, rows, policy);
  const SortedBatch batch = ScratchBatch(call, ids.size(0), rows);
  SortInto(call, batch, IdsInput<Id>{ids.dptr_, resolve, batch.arrivals});
  return batch;
}

/// Makes sure of the scratch that sorting `n` ids and summing their rows of `cols` elements will
/// take, so that a call can fail before it changes anything.
template <typename DType, typename Device>
void SecureScratch(Call<Device>& call, int64_t n, int64_t cols) {
  // Two lists of pairs and the sort's counts, whose fixed part is a few rows for each block.
  constexpr int64_t kSortBytes = 18, kFixedBytes = Device::kDevCPU ? 4096 : 2 << 20;
  const int64_t partials = 2 * ArrivalsFor(n) * RoundUp(cols, kPacketSize<Device, DType>);
  const ScratchScope::Frame frame(call);
  call.template Scratch<char>(n * kSortBytes + partials * sizeof(Accumulator<DType>) + kFixedBytes);
}

/// Checks that `grad` has a row of `cols` elements for each of `n` ids.
template <typename Device, typename E, typename DType, int kind>
void RequireGradient(const Call<Device>& call, const expr::Exp<E, DType, kind>& grad, index_t n,
                     index_t cols) {
  CheckOperand<Device, 2, E>();
  const Shape<2> shape = ShapeOf(grad.self());
  call.Require(shape == Shape2(n, cols), "the source has shape ", shape, ", not ", Shape2(n, cols));
}

template <typename Device, typename E, typename DType, int kind, typename Sink>
void SumGradient(Call<Device>& call, const SortedBatch& batch,
                 const expr::Exp<E, DType, kind>& grad, const Sink& sink) {
  const Shape<2> shape = ShapeOf(grad.self());
  SumRuns(call, SortedList<OwnRow>{batch, {}, batch.row_count}, PlanOf(grad.self()), shape[0],
          shape[1], sink);
}

/// Checks a gradient for the rows of `dst`, and sorts its ids. Other kinds of ids overload
/// BatchOf(); other kinds of gradient, RequireGradient() and SumGradient().
template <typename Device, typename DType, typename Ids, typename Grad>
SortedBatch PrepareBatch(Call<Device>& call, const Tensor<Device, 2, DType>& dst, const Ids& ids,
                         IdPolicy policy, const Grad& grad) {
  RequireTensors(call, dst);
  RequireGradient(call, grad, ids.size(0), dst.size(1));
  return BatchOf(call, ids, dst.size(0), policy);
}

}  // namespace mshadow::detail
