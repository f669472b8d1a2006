/// \file
/// The reduction of an expression over some of its axes.
#pragma once

#include "../exec/fold_columns.h"
#include "../exec/fold_serially.h"
#include "computed.h"
#include "reducer.h"
#include "rvalue.h"

namespace mshadow {
namespace detail {

/// The folder of exec/fold.h that applies a reducer.
template <typename Reducer, typename DType>
struct FoldValues {
  using State = Accumulator<DType>;

  MSHADOW_XINLINE static State Empty() {
    State state;
    Reducer::SetInitValue(state);
    return state;
  }
  MSHADOW_XINLINE static State Of(DType element, int64_t /*position*/) { return element; }
  MSHADOW_XINLINE static void Merge(State& state, State other) { Reducer::Reduce(state, other); }
  MSHADOW_XINLINE static State Result(State state) { return state; }
};

/// Saves `scale` times each result into a plan whose rows have `cols` elements.
template <typename Saver, typename Folder, typename Dst>
struct SaveResult {
  using DType = ElementOf<Dst>;

  Dst dst;
  Divider cols;
  bool flat;
  Accumulator<DType> scale;

  MSHADOW_XINLINE void operator()(int64_t i, const typename Folder::State& state) const {
    const DivMod at = flat ? DivMod{0, i} : cols(i);
    const auto scaled = op::mul::Map(Cast<Accumulator<DType>>::Map(Folder::Result(state)), scale);
    dst.template Store<Saver>(at.quotient, at.remainder, Splat<1>(Round<DType>::Map(scaled)));
  }
};

/// The rows of a shape, split at an axis that is not the last.
template <int dim>
RowSplit SplitRows(const Shape<dim>& shape, int axis) {
  const int64_t inner = dim <= 2 ? 1 : shape.ProdShape(axis + 1, dim - 1);
  return {inner == 0 ? 0 : static_cast<int64_t>(shape.ProdShape(0, axis)), shape[axis],
          Divider(inner)};
}

template <int dim>
RowSplit AllRows(const Shape<dim>& shape) {
  return {1, shape.ProdShape(0, dim - 1), Divider()};
}

/// The ways to reduce a source into a destination.
template <typename Saver, typename Folder, typename Device, typename Dst, typename Src>
struct Folding {
  Call<Device>& call;
  Dst dst;
  int64_t dst_cols;
  Src src;
  Accumulator<ElementOf<Dst>> scale;

  /// Calls `fold(width, access, sink)` with both bound, for source rows of `cols` elements.
  template <typename Fold>
  void Bound(int64_t cols, const Fold& fold) {
    WithPacketFor<Device, kPacketSize<Device, ElementOf<Src>>>(cols, [&](auto width) {
      Binder binder(call, decltype(width)::kItems);
      const bool flat = binder.Target(dst).flat;
      const Access access = src.Bind(binder);
      fold(width, access, SaveResult<Saver, Folder, Dst>{dst, Divider(dst_cols), flat, scale});
    });
  }

  template <bool one_row>
  void Rows(const RowSplit& split, int64_t cols) {
    Bound(cols, [&](auto width, const Access& access, const auto& sink) {
      FoldRows<Folder, decltype(width)::kItems, one_row>(call, src, split, cols, access.packs_rows,
                                                         access.reads_target, sink);
    });
  }
  void Columns(const RowSplit& split, int64_t cols) {
    Bound(cols, [&](auto width, const Access& access, const auto& sink) {
      FoldColumns<Folder, decltype(width)::kItems>(call, src, split, cols, access.packs_rows,
                                                   access.reads_target, sink);
    });
  }

  template <int dim>
  void Over(const Shape<dim>& shape, int axis) {
    if constexpr (dim > 1) {
      if (axis < dim - 1) return Columns(SplitRows(shape, axis), shape[dim - 1]);
    }
    Rows<true>(AllRows(shape), shape[dim - 1]);
  }

  template <int axis, int dim>
  void Except(const Shape<dim>& shape) {
    if constexpr (axis == dim - 1) {
      Columns(AllRows(shape), shape[dim - 1]);
    } else {
      Rows<dim == 2>(SplitRows(shape, axis), shape[dim - 1]);
    }
  }
};

/// A reduction of `src` that saves `scale` times its results into `dst`, whose rows have
/// `cols` elements.
template <typename Saver, typename Folder, typename Device, typename Dst, typename Src>
Folding<Saver, Folder, Device, Dst, Src> FoldingOf(Call<Device>& call, const Dst& dst, int64_t cols,
                                                   const Src& src,
                                                   Accumulator<ElementOf<Dst>> scale = 1) {
  return {call, dst, cols, src, scale};
}

template <typename Saver, typename Reducer, int axis, typename R, typename Device, typename DType,
          typename Src, int dim>
void AssignReductionExcept(TRValue<R, Device, 1, DType>* dst, const Src& src,
                           const Shape<dim>& shape, DType scale) {
  const Shape<1> kept = ShapeOf(dst->self());
  Require(kept[0] == shape[axis], "reduction", "axis ", axis, " of shape ", shape, " does not fit ",
          kept);
  if (kept[0] == 0) return;
  Call<Device> call("reduction", expr::StreamInfo<Device, R>::Get(dst->self()));
  FoldingOf<Saver, FoldValues<Reducer, DType>>(call, PlanOf(dst->self()), kept[0], src, scale)
      .template Except<axis>(shape);
  call.Finish();
}

}  // namespace detail

/// Saves into `dst` `scale` times the reduction of `exp` over every axis but `axis`, on `dst`'s
/// stream and without waiting. `Reducer::Reduce` also merges partial results. half and bfloat16
/// accumulate in float, and every run gives the same bits.
/// \throws Error if `dst` is not as long as that axis.
template <typename Saver, typename Reducer, int axis, typename R, typename Device, typename DType,
          typename E, int kind>
void MapReduceKeepHighDim(TRValue<R, Device, 1, DType>* dst, const expr::Exp<E, DType, kind>& exp,
                          detail::Given<DType> scale = DType(1)) {
  detail::CheckOperand<Device, detail::kDimOf<E>, E>();
  static_assert(0 <= axis && axis < detail::kDimOf<E>, "the expression has no such axis");
  detail::AssignReductionExcept<Saver, Reducer, axis>(dst, detail::PlanOf(exp.self()),
                                                      detail::ShapeOf(exp.self()), scale);
}

/// MapReduceKeepHighDim() for the last axis.
template <typename Saver, typename Reducer, typename R, typename Device, typename DType, typename E,
          int kind>
void MapReduceKeepLowest(TRValue<R, Device, 1, DType>* dst, const expr::Exp<E, DType, kind>& exp,
                         detail::Given<DType> scale = DType(1)) {
  MapReduceKeepHighDim<Saver, Reducer, detail::kDimOf<E> - 1>(dst, exp, scale);
}

}  // namespace mshadow
