/// \file
/// The gradient of the cross-entropy of a softmax, with respect to its scores.
#pragma once

#include <cmath>

#include "../core/ids.h"
#include "../expr/formula.h"
#include "../expr/tensor.h"

namespace mshadow {
namespace detail {

/// The probability that each class should have, or NaN where the label is ignored.
template <typename Real, int dim>
struct Targets {
  Real of_label, of_others;
  Divider classes;
  bool ignores;
  int64_t ignored;

  template <typename Labels>
  MSHADOW_XINLINE Real operator()(int64_t y, int64_t x, const Labels& labels) const {
    const DivMod at = dim == 2 ? DivMod{0, x} : classes(y);
    const int64_t label = ToInt64(labels.Eval(at.quotient, dim == 2 ? y : x));
    return ignores && label == ignored ? NAN : label == at.remainder ? of_label : of_others;
  }
};

struct Excess {
  template <typename Real>
  MSHADOW_XINLINE static Real Map(Real probability, Real target) {
    return IsNan(target) ? 0 : probability - target;
  }
};

template <typename Device, int dim, typename DType, typename Label>
void SubtractTargets(const char* call, Tensor<Device, dim, DType> dst,
                     const Tensor<Device, dim, DType>& probabilities,
                     const Tensor<Device, dim - 1, Label>& labels, const Given<Label>* ignored,
                     float alpha) {
  static_assert((dim == 2 || dim == 3) && kIsReal<DType>,
                "probabilities are reals, in two or three axes");
  using Real = Accumulator<DType>;
  const Shape<dim> shape = probabilities.shape_;
  Shape<dim - 1> expected = shape.SubShape();
  expected[0] = shape[0];
  Require(dst.shape_ == shape && labels.shape_ == expected, call, "dst ", dst.shape_,
          " and labels ", labels.shape_, " do not both fit shape ", shape);
  const Targets<Real, dim> targets{
      1 - Real(alpha), Real(alpha) / Max<int64_t>(int64_t{shape[1]} - 1, 1), Divider(shape[1]),
      ignored != nullptr, ignored ? ToInt64(*ignored) : 0};
  dst = Rounded<DType>(
      expr::F<Excess>(expr::tcast<Real>(probabilities), MakeFormula<Real>(targets, shape, labels)));
}

}  // namespace detail

/// `probabilities`, less 1 at each label's class on axis 1; on `dst`'s stream and without waiting.
/// `labels` has the other axes, and truncates toward zero; one that names no class subtracts
/// nothing. `dst` may be `probabilities`.
/// \throws Error if the shapes do not fit.
template <typename Device, int dim, typename DType, typename Label>
void SoftmaxGrad(Tensor<Device, dim, DType> dst, const Tensor<Device, dim, DType>& probabilities,
                 const Tensor<Device, dim - 1, Label>& labels) {
  detail::SubtractTargets("SoftmaxGrad", dst, probabilities, labels, nullptr, 0);
}

/// SoftmaxGrad(), with zeros where the label is `ignored`.
template <typename Device, int dim, typename DType, typename Label>
void SoftmaxGrad(Tensor<Device, dim, DType> dst, const Tensor<Device, dim, DType>& probabilities,
                 const Tensor<Device, dim - 1, Label>& labels, detail::Given<Label> ignored) {
  detail::SubtractTargets("SoftmaxGrad", dst, probabilities, labels, &ignored, 0);
}

/// SoftmaxGrad() with smoothed labels: the other classes share `alpha` of the label's 1.
template <typename Device, int dim, typename DType, typename Label>
void SmoothSoftmaxGrad(Tensor<Device, dim, DType> dst,
                       const Tensor<Device, dim, DType>& probabilities,
                       const Tensor<Device, dim - 1, Label>& labels, float alpha) {
  detail::SubtractTargets("SmoothSoftmaxGrad", dst, probabilities, labels, nullptr, alpha);
}

/// SmoothSoftmaxGrad(), with zeros where the label is `ignored`.
template <typename Device, int dim, typename DType, typename Label>
void SmoothSoftmaxGrad(Tensor<Device, dim, DType> dst,
                       const Tensor<Device, dim, DType>& probabilities,
                       const Tensor<Device, dim - 1, Label>& labels, detail::Given<Label> ignored,
                       float alpha) {
  detail::SubtractTargets("SmoothSoftmaxGrad", dst, probabilities, labels, &ignored, alpha);
}

}  // namespace mshadow
