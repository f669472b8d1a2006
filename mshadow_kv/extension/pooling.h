/// \file
/// The formulas of pooling and of its gradient, over images or over channels.
#pragma once

#include "../expr/reduce.h"
#include "window.h"

namespace mshadow::detail {

/// Windows along `axis` and along the last axis.
template <int axis>
struct Windows {
  Window down, across;

  template <int dim>
  Shape<dim> Pooled(Shape<dim> shape) const {
    shape[axis] = static_cast<index_t>(down.stops());
    shape[dim - 1] = static_cast<index_t>(across.stops());
    return shape;
  }
};

/// Finds the rows of one tensor that lie along the pooled axis, beside a row of another.
struct RowsBeside {
  Divider inner, extent;  ///< The rows between indices of the axis, and its extent in the other.
  int64_t own_extent;

  struct Line {
    int64_t index, first_row;
  };

  MSHADOW_XINLINE Line operator()(int64_t y) const {
    const auto [plane, row] = inner(y);
    const auto [outer, index] = extent(plane);
    return {index, outer * own_extent * inner.divisor() + row};
  }
};

template <typename Reducer>
struct Pooling {
  Window down, across;
  RowsBeside rows;

  template <typename Src>
  MSHADOW_XINLINE auto operator()(int64_t y, int64_t x, const Src& src) const {
    using Folder = FoldValues<Reducer, ElementOf<Src>>;
    const auto [stop, first_row] = rows(y);
    const Interval tall = down.Covered(stop), wide = across.Covered(x);
    auto state = Folder::Empty();
    for (int64_t i = tall.begin; i < tall.end; ++i) {
      for (int64_t j = wide.begin; j < wide.end; ++j)
        Folder::Merge(state, src.Eval(first_row + i * rows.inner.divisor(), j));
    }
    return state;
  }
};

template <typename Reducer>
struct Unpooling {
  Window down, across;
  RowsBeside rows;

  template <typename Src, typename Pooled, typename Grad>
  MSHADOW_XINLINE auto operator()(int64_t y, int64_t x, const Src& src, const Pooled& pooled,
                                  const Grad& grad) const {
    const auto [index, first_row] = rows(y);
    const Interval tall = down.Covering(index), wide = across.Covering(x);
    const auto element = Widened(src, y, x);
    Accumulator<ElementOf<Src>> sum = 0;
    for (int64_t i = tall.begin; i < tall.end; ++i) {
      const int64_t row = first_row + i * rows.inner.divisor();
      for (int64_t j = wide.begin; j < wide.end; ++j)
        sum += Reducer::PartialGrad(element, Widened(pooled, row, j)) * Widened(grad, row, j);
    }
    return sum;
  }
};

template <typename Reducer, int axis, typename E>
auto MakePool(const E& src, const Windows<axis>& windows) {
  const auto shape = ShapeOf(src);
  const RowsBeside rows{Divider(shape.ProdShape(axis + 1, kDimOf<E> - 1)),
                        Divider(windows.down.stops()), shape[axis]};
  return MakeFormula<ElementOf<PlanType<E>>>(Pooling<Reducer>{windows.down, windows.across, rows},
                                             windows.Pooled(shape), src);
}

template <typename Reducer, int axis, typename E, typename Pooled, typename Grad>
auto MakeUnpool(const char* call, const E& src, const Pooled& pooled, const Grad& grad,
                const Windows<axis>& windows) {
  using DType = ElementOf<PlanType<E>>;
  CheckSameType<DType, ElementOf<PlanType<Pooled>>, ElementOf<PlanType<Grad>>>();
  static_assert(kDimOf<Pooled> == kDimOf<E> && kDimOf<Grad> == kDimOf<E>,
                "the operands have different numbers of axes");
  const auto shape = ShapeOf(src), expected = windows.Pooled(shape);
  Require(ShapeOf(pooled) == expected && ShapeOf(grad) == expected, call, "shapes ",
          ShapeOf(pooled), " and ", ShapeOf(grad), " are not both a pooling of ", shape);
  const RowsBeside rows{Divider(shape.ProdShape(axis + 1, kDimOf<E> - 1)), Divider(shape[axis]),
                        windows.down.stops()};
  return MakeFormula<DType>(Unpooling<Reducer>{windows.down, windows.across, rows}, shape, src,
                            pooled, grad);
}

}  // namespace mshadow::detail
