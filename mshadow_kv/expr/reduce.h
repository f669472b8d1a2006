/// \file
/// The reduction of an expression over some of its axes.
#pragma once

#include "../exec/for_each.h"
#include "reducer.h"
#include "rvalue.h"

namespace mshadow {
namespace detail {

/// Terms that one thread folds. It keeps partial results to 3% of the traffic, and rounding short.
inline constexpr int64_t kReductionFanIn = 32;

/// A shape seen as the axes before one axis, that axis, and the axes after it.
struct AxisSplit {
  int64_t outer, extent, inner;

  template <int dim>
  static AxisSplit At(const Shape<dim>& shape, int axis) {
    return {shape.ProdShape(0, axis), shape[axis], shape.ProdShape(axis + 1, dim)};
  }
};

/// Term `k` of result `j`, where the middle axis of a split is either kept or reduced.
template <typename Src, bool keep_axis>
struct SourceTerms {
  Src src;
  int64_t extent;
  Divider inner;
  Divider cols;

  MSHADOW_XINLINE Accumulator<ElementOf<Src>> operator()(int64_t j, int64_t k) const {
    const auto [before, after] = inner(keep_axis ? k : j);
    const auto [y, x] = cols((before * extent + (keep_axis ? j : k)) * inner.divisor() + after);
    return src.Eval(y, x);
  }
};

template <typename Acc>
struct PartialTerms {
  const Acc* data;
  int64_t result_step, term_step;

  MSHADOW_XINLINE Acc operator()(int64_t j, int64_t k) const {
    return data[j * result_step + k * term_step];
  }
};

/// Folds each result's terms into `parts` partial results. Neighbouring threads take whichever is
/// adjacent in memory: the terms of one result, or the same term of several.
template <typename Reducer, typename Terms, typename Acc>
struct FoldTerms {
  Terms terms;
  int64_t count, parts;
  bool terms_adjacent;
  Divider fastest;
  Acc* out;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    const auto [slow, fast] = fastest(i);
    Acc result;
    Reducer::SetInitValue(result);
    for (int64_t k = terms_adjacent ? fast : slow; k < count; k += parts) {
      Reducer::Reduce(result, terms(terms_adjacent ? slow : fast, k));
    }
    out[i] = result;
  }
};

/// Reduces `count` terms for each of `results` results, into scratch. The tree's shape depends on
/// `count` alone, so the bits repeat.
template <typename Reducer, typename Device, typename Terms>
auto* ReduceTerms(Call<Device>& call, const Terms& terms, int64_t results, int64_t count,
                  bool terms_adjacent) {
  using Acc = decltype(terms(0, 0));
  const auto fold = [&](const auto& level) {
    const int64_t parts = Max<int64_t>(1, CeilDiv(count, kReductionFanIn));
    Acc* out = call.template Scratch<Acc>(results * parts);
    ForEach(
        call, results * parts,
        FoldTerms<Reducer, std::decay_t<decltype(level)>, Acc>{
            level, count, parts, terms_adjacent, Divider(terms_adjacent ? parts : results), out});
    count = parts;
    return out;
  };
  Acc* out = fold(terms);
  while (count > 1) {
    out = fold(PartialTerms<Acc>{out, terms_adjacent ? count : 1, terms_adjacent ? 1 : results});
  }
  return out;
}

/// Saves `scale` times the reduction of `src`, whose rows have `src_cols` elements, into the
/// `rows` x `cols` elements of `dst`.
template <typename Saver, typename Reducer, bool keep_axis, typename Device, typename Dst,
          typename Src>
void AssignReduction(Call<Device>& call, const Dst& dst, int64_t rows, int64_t cols, Src src,
                     int64_t src_cols, AxisSplit split, ElementOf<Src> scale) {
  using DType = ElementOf<Src>;
  using Acc = Accumulator<DType>;
  Binder binder(call, 1);
  src.Bind(binder);
  const SourceTerms<Src, keep_axis> terms{src, split.extent, Divider(split.inner),
                                          Divider(src_cols)};
  const int64_t count = keep_axis ? split.outer * split.inner : split.extent;
  Acc* results =
      ReduceTerms<Reducer>(call, terms, rows * cols, count, keep_axis == (split.inner > 1));
  const Tensor<Device, 2, Acc> reduced(results, Shape2(rows, cols));
  AssignPlan<Saver>(call, dst, expr::tcast<DType>(reduced * scale), rows, cols);
}

template <typename Saver, typename Reducer, typename R, typename Device, typename DType,
          typename Src, int dim>
void AssignReductionExcept(const char* name, TRValue<R, Device, 1, DType>* dst, const Src& src,
                           const Shape<dim>& shape, int axis, DType scale) {
  const Shape<1> kept = ShapeOf(dst->self());
  Require(kept[0] == shape[axis], name, "axis ", axis, " of shape ", shape, " does not fit ", kept);
  if (kept[0] == 0) return;
  Call<Device> call(name, expr::StreamInfo<Device, R>::Get(dst->self()));
  AssignReduction<Saver, Reducer, true>(call, PlanOf(dst->self()), 1, kept[0], src, shape[dim - 1],
                                        AxisSplit::At(shape, axis), scale);
  call.Finish();
}

}  // namespace detail

/// Saves into `dst` `scale` times the reduction of `exp` over every axis but `axis`, on `dst`'s
/// stream and without waiting. half and bfloat16 accumulate in float, and every run gives the same
/// bits.
/// \throws Error if `dst` is not as long as that axis.
template <typename Saver, typename Reducer, int axis, typename R, typename Device, typename DType,
          typename E, int kind>
void MapReduceKeepHighDim(TRValue<R, Device, 1, DType>* dst, const expr::Exp<E, DType, kind>& exp,
                          detail::Given<DType> scale = DType(1)) {
  detail::CheckOperand<Device, detail::kDimOf<E>, E>();
  static_assert(0 <= axis && axis < detail::kDimOf<E>, "the expression has no such axis");
  detail::AssignReductionExcept<Saver, Reducer>("reduction", dst, detail::PlanOf(exp.self()),
                                                detail::ShapeOf(exp.self()), axis, scale);
}

/// MapReduceKeepHighDim() for the last axis.
template <typename Saver, typename Reducer, typename R, typename Device, typename DType, typename E,
          int kind>
void MapReduceKeepLowest(TRValue<R, Device, 1, DType>* dst, const expr::Exp<E, DType, kind>& exp,
                         detail::Given<DType> scale = DType(1)) {
  MapReduceKeepHighDim<Saver, Reducer, detail::kDimOf<E> - 1>(dst, exp, scale);
}

}  // namespace mshadow
