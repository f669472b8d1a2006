/// \file
/// Expressions that are the same all along each row, such as a row's sum. One has the shape of the
/// rows, and also fits where there is one element a row: without the last axis, or with an extent
/// of 1 for it.
#pragma once

#include "node.h"

namespace mshadow::detail {

template <typename E>
inline constexpr bool kIsRowValue = false;

/// A row value without its last axis.
template <typename Src, int dim, int dev_mask>
class OneARowNode : public Node<OneARowNode<Src, dim, dev_mask>, ElementOf<Src>, dim, dev_mask> {
 public:
  explicit OneARowNode(const Src& src) : src_(src) {
    for (int axis = 0; axis < dim; ++axis) this->shape_[axis] = src.shape_[axis];
  }

  MSHADOW_XINLINE ElementOf<Src> Eval(int64_t y, int64_t x) const {
    return src_.Eval(y * this->shape_[dim - 1] + x, 0);
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    return src_.Bind(binder).Gathered();
  }

  template <typename Lowering>
  auto Lower(Lowering& lowering) const {
    return lowering.AlongRows(src_);
  }

 private:
  Src src_;
};

/// `e`, as it stands beside expressions of `dim` axes.
template <int dim, typename E>
decltype(auto) InRank(const E& e) {
  if constexpr (kIsRowValue<E> && dim > 0 && kDimOf<E> == dim + 1) {
    return OneARowNode<E, dim, kDevMaskOf<E>>(e);
  } else {
    return e;
  }
}

template <int dim, typename E>
using InRankType = std::decay_t<decltype(InRank<dim>(std::declval<const E&>()))>;

/// The shapes that an expression can stand for.
template <int dim>
struct Fit {
  enum Kind { kAny, kRowValue, kExact };

  Kind kind;
  Shape<dim> shape;

  bool Fits(const Shape<dim>& other) const {
    Shape<dim> own = shape;
    if (kind == kRowValue && other[dim - 1] == 1) own[dim - 1] = 1;
    return kind == kAny || own == other;
  }
};

template <int dim, typename E>
Fit<dim> FitOf([[maybe_unused]] const E& e) {
  if constexpr (kDimOf<E> == dim) {
    return {kIsRowValue<E> ? Fit<dim>::kRowValue : Fit<dim>::kExact, ShapeOf(e)};
  } else {
    return {Fit<dim>::kAny, {}};
  }
}

/// The shape that all operands fit: that of the first that is no row value. Row values alone, if
/// their rows differ in length, only fit one element a row.
template <int dim>
__attribute__((noinline)) Shape<dim> CommonShape(std::initializer_list<Fit<dim>> operands) {
  Fit<dim> common{Fit<dim>::kAny, {}};
  for (const Fit<dim>& operand : operands) {
    if (operand.kind > common.kind) common = operand;
    if (operand.kind == common.kind && common.kind == Fit<dim>::kRowValue &&
        operand.shape[dim - 1] != common.shape[dim - 1])
      common.shape[dim - 1] = 1;
  }
  for (const Fit<dim>& operand : operands) {
    Require(operand.Fits(common.shape), "element-wise expression", "shapes ", common.shape, " and ",
            operand.shape, " differ");
  }
  return common.shape;
}

}  // namespace mshadow::detail
