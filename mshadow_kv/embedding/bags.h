/// \file
/// Bags of ids whose rows are pooled, forward and backward.
#pragma once

#include <optional>

#include "../exec/copy_rows.h"
#include "../exec/for_each.h"
#include "../expr/await.h"
#include "bag_list.h"
#include "batch.h"
#include "sinks.h"
#include "weight_grad.h"

namespace mshadow {
namespace detail {

/// The gradient of pooled bags, which stands in for one with a row for each id.
template <typename Bags, typename Src>
struct BagGradient {
  Bags bags;
  Src src;
  Shape<2> shape;
};

}  // namespace detail

namespace kv {

/// How a bag's rows are combined.
enum class Pooling {
  kSum,   ///< Their sum.
  kMean,  ///< Their sum divided by the bag's number of ids, padding aside.
};

/// A batch of bags of ids. It is a view, like a Tensor. An id of -1 has no row: it reads as zeros
/// and gets no gradient, but counts in a mean unless it is the padding.
template <typename Device, typename Id, typename Offset = int64_t>
struct Bags {
  static_assert(std::is_integral_v<Offset>, "offsets must be integers");

  Tensor<Device, 1, Id> ids;          ///< The ids of all bags.
  Tensor<Device, 1, Offset> offsets;  ///< Bag `b` is ids [offsets[b], offsets[b + 1]).
  index_t length = 0;                 ///< The number of ids in every bag; 0 where offsets tell.
  Pooling pooling = Pooling::kSum;    ///< How rows are combined.
  Tensor<Device, 1, float> weights;   ///< Optional: a factor for each id's row.
  std::optional<int64_t> padding;     ///< An id that is left out of its bag and gets no gradient.

  /// Bags by offsets, one more than there are bags. Ids in no bag get a gradient of zero. Offsets
  /// that decrease or overrun are an error that the stream throws later.
  Bags(const Tensor<Device, 1, Id>& all_ids, const Tensor<Device, 1, Offset>& bag_offsets)
      : ids(all_ids), offsets(bag_offsets) {}

  /// Bags of one length.
  /// \throws Error unless it is positive and divides the number of ids.
  Bags(const Tensor<Device, 1, Id>& all_ids, index_t bag_length)
      : ids(all_ids), length(bag_length) {
    detail::Require(length > 0 && ids.size(0) % length == 0, "kv::Bags", ids.size(0),
                    " ids do not make bags of ", length);
  }

  /// The number of bags.
  index_t size() const {
    return length > 0 ? ids.size(0) / length : detail::Max<index_t>(offsets.size(0), 1) - 1;
  }

  /// The gradient with respect to each id's row, given an expression `grad` with a row for each
  /// bag. Pass it with `ids` to kv::AddTakeGrad(), kv::Update() or kv::UniqueTakeGrad(). It is
  /// never expanded to a row for each id.
  template <typename E, typename DType, int kind>
  auto Grad(const expr::Exp<E, DType, kind>& grad) const {
    detail::CheckOperand<Device, 2, E>();
    return detail::BagGradient<Bags, detail::PlanType<E>>{*this, detail::PlanOf(grad.self()),
                                                          detail::ShapeOf(grad.self())};
  }
};

}  // namespace kv

namespace detail {

template <typename Device, typename Id, typename Offset>
void RequireBags(const Call<Device>& call, const kv::Bags<Device, Id, Offset>& bags) {
  RequireTensors(call, bags.ids, bags.offsets);
  RequireSortable(call, bags.ids.size(0), bags.size());
  if (bags.weights.size(0) != 0) RequireShape(call, "weights", bags.weights, bags.ids.shape_);
}

template <typename Device, typename Id, typename Offset>
BagView<Id, Offset> ViewOf(Call<Device>& call, const kv::Bags<Device, Id, Offset>& bags) {
  const int64_t n = bags.ids.size(0), count = bags.size();
  BagView<Id, Offset> view{bags.ids.dptr_,
                           n,
                           count,
                           bags.length > 0 ? nullptr : bags.offsets.dptr_,
                           Divider(n / Max<int64_t>(count, 1)),
                           bags.weights.size(0) != 0 ? bags.weights.dptr_ : nullptr,
                           bags.pooling == kv::Pooling::kMean,
                           bags.padding.has_value(),
                           bags.padding.value_or(kNoRow),
                           nullptr,
                           call.faults()};
  if (view.mean && view.has_padding) {
    view.padded = call.template Scratch<uint32_t>(count);
    call.Zero(view.padded, count * sizeof(uint32_t));
    ForEach(call, n, CountPadding<decltype(view)>{view});
  }
  return view;
}

template <typename Real, typename Device, typename View>
const ScaledRow<Real>* BagTerms(Call<Device>& call, const View& view) {
  auto* terms = call.template Scratch<ScaledRow<Real>>(view.size);
  ForEach(call, Max(view.size, view.count), ListBagTerms<View, Real>{view, terms});
  return terms;
}

template <typename Device, typename Bags, typename Src>
void RequireGradient(const Call<Device>& call, const BagGradient<Bags, Src>& grad, index_t n,
                     index_t cols) {
  RequireBags(call, grad.bags);
  call.Require(grad.bags.ids.size(0) == n, "the bags have ", grad.bags.ids.size(0), " ids, not ",
               n);
  const Shape<2> shape = Shape2(grad.bags.size(), cols);
  call.Require(grad.shape == shape, "the bags' gradient has shape ", grad.shape, ", not ", shape);
}

template <typename Device, typename Bags, typename Src, typename Sink>
void SumGradient(Call<Device>& call, const SortedBatch& batch, const BagGradient<Bags, Src>& grad,
                 const Sink& sink) {
  using Real = Accumulator<ElementOf<Src>>;
  const Bags& bags = grad.bags;
  const int64_t padding = bags.padding.value_or(kNoRow);
  const bool padding_row = !batch.renumbered && 0 <= padding && padding < batch.row_count;
  const auto sum = [&](auto term_of) {
    const SortedList<decltype(term_of)> list{
        batch, term_of, padding_row ? static_cast<uint32_t>(padding) : batch.row_count};
    SumRuns(call, list, grad.src, grad.shape[0], grad.shape[1], sink);
  };
  if (bags.length > 0 && bags.pooling == kv::Pooling::kSum && bags.weights.size(0) == 0 &&
      (padding_row || !bags.padding)) {
    sum(BagOfPosition{Divider(bags.length)});
  } else {
    sum(ListedTerm<Real>{BagTerms<Real>(call, ViewOf(call, bags))});
  }
}

/// Checks the offsets, and zeroes the rows of the bags that no run will reach.
template <typename View, typename DType>
struct EmptyBagRoute {
  View bags;
  Matrix<DType> out;

  MSHADOW_XINLINE RowMove<DType> operator()(int64_t b) const {
    const bool summed =
        CheckSegment(bags, b, bags.size, bags.faults) && bags.offset(b) != bags.offset(b + 1);
    return {nullptr, summed ? nullptr : out.Row(b)};
  }
};

/// The gradient of id `i`'s weight.
template <typename Id, typename DType, typename Src>
struct BagWeightGrads {
  const Id* ids;
  RowResolver resolve;
  const ScaledRow<Accumulator<DType>>* terms;
  Matrix<DType> table;
  Src grad;
  float* out;

  MSHADOW_XINLINE void operator()(const Lanes& lanes, int64_t i) const {
    const auto term = terms[i];
    const int64_t row = term.row == kNoTerm ? kNoRow : resolve(ids[i]);
    const float dot = row == kNoRow ? 0 : WeightGrad(lanes, table.Row(row), table.cols, grad, term);
    if (lanes.leader()) out[i] = dot;
  }
};

/// The checks on bags that are read from a table of so many `rows`.
template <typename DType, typename Device, typename Id, typename Offset>
RowResolver RequireBagRows(const Call<Device>& call, int64_t rows,
                           const kv::Bags<Device, Id, Offset>& bags) {
  static_assert(kIsReal<DType>, "bags pool real numbers");
  const int64_t padding = bags.padding.value_or(kNoRow);
  RequireBags(call, bags);
  RequireSortable(call, bags.ids.size(0), rows);
  call.Require(kNoRow <= padding && padding < rows, "padding ", padding, " is not within [-1, ",
               rows, ")");
  return ResolverFor(call, bags.ids, rows, IdPolicy::kSkipNoRow);
}

/// kv::PoolBags() from any plan that knows its `rows` and `cols`.
template <typename Device, typename DType, typename Table, typename Id, typename Offset>
void PoolRows(Call<Device>& call, const Tensor<Device, 2, DType>& out, const Table& table,
              const kv::Bags<Device, Id, Offset>& bags) {
  using View = BagView<Id, Offset>;
  const auto resolve = RequireBagRows<DType>(call, table.rows, bags);
  RequireShape(call, "out", out, Shape2(bags.size(), static_cast<index_t>(table.cols)));
  const auto to = PlanOf(out);
  const View view = ViewOf(call, bags);
  uint32_t* arrivals = nullptr;
  if (bags.length == 0 || bags.length > index_t{kPieceTerms}) {
    arrivals = call.template Scratch<uint32_t>(ArrivalsFor(view.size));
    call.Zero(arrivals, ArrivalsFor(view.size) * sizeof(uint32_t));
  }
  if (bags.length == 0) {
    CopyRows<DType>(call, to.rows, to.cols, PacksRowsOf<Device>(to.cols, to),
                    EmptyBagRoute<View, DType>{view, to});
    call.Finish();
  }
  const auto sum = [&](auto term) {
    SumRuns(call, BagList<View, decltype(term)>{view, resolve, arrivals}, table, table.rows,
            to.cols, StoreRows<DType, View>{to, view});
  };
  view.weights == nullptr ? sum(MaybeRow{}) : sum(ScaledRow<Accumulator<DType>>{});
  call.Finish();
}

}  // namespace detail

namespace kv {

/// `out[b]` is the sum or mean of the rows of `table` that bag `b` names, or zeros for an empty
/// bag. Rows are summed in the order of AddTakeGrad(). It runs on the stream of `out`, and does not
/// wait. An id out of range reads as zeros, and is an error that the stream throws later.
/// \throws Error if shapes do not agree, `out` overlaps `table`, the padding is neither a row nor
/// -1, or a floating-point id type cannot name every row.
template <typename Device, typename DType, typename Id, typename Offset>
void PoolBags(Tensor<Device, 2, DType> out, const Tensor<Device, 2, DType>& table,
              const Bags<Device, Id, Offset>& bags) {
  detail::Call<Device> call("kv::PoolBags", out.stream_);
  detail::RequireTensors(call, table);
  detail::RequireApart(call, "out and table", out, table);
  detail::PoolRows(call, out, detail::PlanOf(table), bags);
}

/// `out[i]` is the gradient of PoolBags() with respect to `bags.weights[i]`, given an expression
/// `grad` with a row for each bag. It runs and throws as PoolBags() does.
template <typename Device, typename DType, typename Id, typename Offset, typename E, int kind>
void BagWeightGrad(Tensor<Device, 1, float> out, const Tensor<Device, 2, DType>& table,
                   Bags<Device, Id, Offset> bags, const expr::Exp<E, DType, kind>& grad) {
  using Real = detail::Accumulator<DType>;
  detail::Call<Device> call("kv::BagWeightGrad", out.stream_);
  const auto resolve = detail::RequireBagRows<DType>(call, table.size(0), bags);
  detail::RequireTensors(call, table);
  const index_t n = bags.ids.size(0);
  detail::RequireShape(call, "out", out, Shape1(n));
  detail::RequireGradient(call, grad, bags.size(), table.size(1));
  if (n == 0) return;
  bags.weights = {};
  auto source = detail::PlanOf(grad.self());
  auto result = detail::PlanOf(out);
  detail::Binder binder(call, 1);
  binder.Target(result);
  const bool in_place = (source.Bind(binder) & detail::PlanOf(table).Bind(binder)).reads_target;
  const detail::Matrix<float> to = in_place ? detail::ScratchMatrix<float>(call, 1, n) : result;
  detail::ForEachRow(
      call, n, table.size(1),
      detail::BagWeightGrads<Id, DType, detail::PlanType<E>>{
          bags.ids.dptr_, resolve, detail::BagTerms<Real>(call, detail::ViewOf(call, bags)),
          detail::PlanOf(table), source, to.data});
  if (in_place) detail::CopyItems(call, out.dptr_, to.data, n);
  call.Finish();
}

}  // namespace kv
}  // namespace mshadow
