/// \file
/// The gradient of a gather: source rows added to the rows that their ids name.
///
/// Every call here sums a row's terms in one fixed order, and adds that total to the row once. The
/// terms are taken by ascending position, in pieces of 32 that are each summed left to right; the
/// pieces' sums are added up in the same way, and so on. So the bits repeat on every run and, from
/// a tensor source, agree between devices. half and bfloat16 accumulate in float.
///
/// The calls run on the stream of `dst` and do not wait. They take up to 2^32 - 2 ids and rows.
#pragma once

#include "batch.h"
#include "sinks.h"

namespace mshadow {
namespace detail {

template <bool clip>
inline constexpr IdPolicy kPolicy = clip ? IdPolicy::kClip : IdPolicy::kWrap;

template <typename Device, typename DType, typename Grad>
void AddBatch(Call<Device>& call, const Tensor<Device, 2, DType>& dst, const SortedBatch& batch,
              const Grad& grad) {
  SumGradient(call, batch, grad, AddToRows<DType>{PlanOf(dst)});
  call.Finish();
}

/// Takes a batch that its caller has already grouped, and notes whether it needs sorting after all.
template <typename Id, typename Position>
struct AdoptBatch {
  const Id* ids;
  const Position* positions;
  RowResolver resolve_row, resolve_position;
  SortedBatch batch;
  uint32_t* disorder;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    team.ForEach(batch.size, [&](int64_t i) {
      const int64_t row = resolve_row(ids[i]), position = resolve_position(positions[i]);
      batch.rows[i] = RowKey(position == kNoRow ? kNoRow : row, batch.row_count);
      batch.positions[i] = static_cast<uint32_t>(Max<int64_t>(0, position));
      if (i % kPieceTerms == 0) batch.arrivals[i / kPieceTerms] = 0;
    });
    const uint32_t unsorted = team.Union(batch.size - 1, [&](int64_t i) {
      return batch.rows[i + 1] < batch.rows[i] ? kEveryByte : 0;
    });
    team.Once([&] { *disorder = unsorted; });
  }
};

}  // namespace detail

/// `dst[index[i]] += src[i]` for every `i`. Ids may be of any number type, and reals truncate
/// toward zero. `src` may be any expression, which is fused into the sum.
/// \tparam clip whether an id out of range names the nearest row, or its non-negative remainder
/// \throws Error if shapes do not agree, `dst` has no rows, or a floating-point id type cannot name
/// every row. A NaN id is an error that the stream throws later.
template <bool clip = true, typename Device, typename DType, typename Id, typename E, int kind>
void AddTakeGrad(Tensor<Device, 2, DType> dst, const Tensor<Device, 1, Id>& index,
                 const expr::Exp<E, DType, kind>& src) {
  detail::Call<Device> call("AddTakeGrad", dst.stream_);
  detail::AddBatch(call, dst, detail::PrepareBatch(call, dst, index, detail::kPolicy<clip>, src),
                   src);
}

/// AddTakeGrad() in the wider type of `temp`, which has the shape of `dst` and is left holding the
/// unrounded result.
template <bool clip = true, typename Device, typename DType, typename Wide, typename Id, typename E,
          int kind>
void AddTakeGrad(Tensor<Device, 2, DType> dst, Tensor<Device, 2, Wide> temp,
                 const Tensor<Device, 1, Id>& index, const expr::Exp<E, DType, kind>& src) {
  detail::Call<Device> call("AddTakeGrad", dst.stream_);
  detail::RequireShape(call, "temp", temp, dst.shape_);
  const auto batch = detail::PrepareBatch(call, dst, index, detail::kPolicy<clip>, src);
  const auto sums = detail::PlanOf(temp);
  detail::AssignPlan<sv::saveto>(call, sums, expr::tcast<Wide>(dst), sums.rows, sums.cols);
  detail::SumGradient(call, batch, expr::tcast<Wide>(src), detail::AddToRows<Wide>{sums});
  detail::AssignPlan<sv::saveto>(call, detail::PlanOf(dst), detail::Rounded<DType>(temp), sums.rows,
                                 sums.cols);
  call.Finish();
}

/// `dst[sorted[i]] += src[index[i]]` for every `i`. Ids that ascend, as SortByKey() leaves them,
/// are not sorted again; any other order is right too. Nothing is clipped: an id or position out of
/// range is skipped, and is an error that the stream throws later.
/// \throws Error if shapes do not agree, or a floating-point type cannot name every row.
template <typename Device, typename DType, typename Id, typename Position, typename E, int kind>
void AddTakeGradLargeBatch(Tensor<Device, 2, DType> dst, const Tensor<Device, 1, Id>& sorted,
                           const Tensor<Device, 1, Position>& index,
                           const expr::Exp<E, DType, kind>& src) {
  detail::Call<Device> call("AddTakeGradLargeBatch", dst.stream_);
  const index_t src_rows = detail::ShapeOf(src.self())[0];
  detail::RequireTensors(call, dst);
  detail::RequireShape(call, "index", index, sorted.shape_);
  detail::RequireGradient(call, src, src_rows, dst.size(1));
  detail::RequireSortable(call, sorted.size(0), src_rows);
  if (sorted.size(0) == 0) return;
  const auto batch = detail::ScratchBatch(call, sorted.size(0), dst.size(0));
  auto* disorder = call.template Scratch<uint32_t>(1);
  detail::RunTeam(
      call, batch.size,
      detail::AdoptBatch<Id, Position>{
          sorted.dptr_, index.dptr_,
          detail::ResolverFor(call, sorted, dst.size(0), detail::IdPolicy::kStrict),
          detail::ResolverFor(call, index, src_rows, detail::IdPolicy::kStrict), batch, disorder});
  detail::SortInto(call, batch, detail::Pairs<uint32_t, uint32_t>{batch.rows, batch.positions},
                   disorder);
  detail::AddBatch(call, dst, batch, src);
}

namespace kv {

/// mshadow::AddTakeGrad() for row numbers: -1 is skipped, and any other id out of range is skipped
/// and is an error that the stream throws later.
/// \param dst the rows to add to
/// \param rows a 1-D tensor of ids, or a Grouping of one
/// \param grad an expression with a row for each id, or Bags::Grad()
/// \throws Error if shapes do not agree, or a floating-point id type cannot name every row.
template <typename Device, typename DType, typename Rows, typename Grad>
void AddTakeGrad(Tensor<Device, 2, DType> dst, const Rows& rows, const Grad& grad) {
  detail::Call<Device> call("kv::AddTakeGrad", dst.stream_);
  detail::AddBatch(call, dst,
                   detail::PrepareBatch(call, dst, rows, detail::IdPolicy::kSkipNoRow, grad), grad);
}

}  // namespace kv
}  // namespace mshadow
