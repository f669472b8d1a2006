// A gated RMS norm and its gradient, each as one kernel. doc/tutorial_operator.md explains them.
#pragma once

#include "mshadow_kv/tensor.h"

namespace guide {

namespace kv = mshadow::kv;
template <typename xpu>
using Matrix = mshadow::Tensor<xpu, 2, float>;

// The output, and the factor by which each of its rows was scaled.
template <typename xpu>
auto Normalized(Matrix<xpu> x, Matrix<xpu> gate) {
  const auto gated = x * gate * kv::sigmoid(gate);
  const auto scale = kv::rsqrt(kv::row_mean(gated * gated) + 1e-5F);
  return std::pair(gated * scale, scale);
}

template <typename xpu>
void Forward(Matrix<xpu> y, Matrix<xpu> x, Matrix<xpu> gate) {
  y = Normalized(x, gate).first;
}

template <typename xpu>
void Backward(Matrix<xpu> dx, Matrix<xpu> dgate, Matrix<xpu> dy, Matrix<xpu> x, Matrix<xpu> gate) {
  const auto [y, scale] = Normalized(x, gate);
  const auto dgated = (dy - y * kv::row_mean(dy * y)) * scale;
  const auto s = kv::sigmoid(gate);
  kv::tie(dx, dgate) = kv::tuple(dgated * gate * s, dgated * x * s * (1 + gate * (1 - s)));
}

}  // namespace guide
