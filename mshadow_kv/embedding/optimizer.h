/// \file
/// The rules by which kv::Update() moves a row.
#pragma once

#include <cmath>

#include "../core/number.h"
#include "../expr/tensor.h"

namespace mshadow::kv {

/// A number that may change between replays of a CUDA graph: either a constant, or a one-element
/// tensor that is read when the call runs.
template <typename T>
class Live {
 public:
  /// A constant.
  template <typename Number, detail::IfArithmetic<Number> = 0>
  Live(Number value) : value_(static_cast<T>(value)) {}

  /// The element of `tensor`, which must be on the device of the call.
  /// \throws Error unless there is exactly one.
  template <typename Device>
  Live(const Tensor<Device, 1, T>& tensor) : source_(tensor.dptr_), dev_mask_(Device::kDevMask) {
    detail::Require(tensor.size(0) == 1, "kv::Live", "shape ", tensor.shape_, " is not (1,)");
  }

  /// The number, as a rule sees it.
  MSHADOW_XINLINE operator T() const { return value_; }

  /// \cond
  template <typename Device>
  void Check(const detail::Call<Device>& call, const char* name) const {
    call.Require((dev_mask_ & Device::kDevMask) != 0, name, " is a tensor on the wrong device");
    if (dev_mask_ != detail::kAnyDevice) call.RequireMemory(source_);
  }
  MSHADOW_XINLINE void Fetch() {
    if (source_ != nullptr) value_ = *source_;
  }
  /// \endcond

 private:
  T value_{};
  const T* source_ = nullptr;
  int dev_mask_ = detail::kAnyDevice;
};

/// The settings that all rules share. A rule derives from this and defines
///
///     template <typename Real>
///     MSHADOW_XINLINE Real Apply(Real weight, Real grad, float* state) const;
///
/// which returns an element's new weight, and may change its `kStates` floats of state. `Real` is
/// double for double weights, else float.
struct Optimizer {
  /// The floats of state that each element has. They start as zeros.
  static constexpr int kStates = 0;
  /// Whether the state is the row's instead. The rule then also defines
  /// `void Observe(Real mean_square_grad, float* state) const`, which runs once before the row.
  static constexpr bool kRowWise = false;

  Live<float> rate;        ///< The learning rate.
  float weight_decay = 0;  ///< This times the weight is added to the gradient of a touched row.
  Live<int64_t> step = 1;  ///< The number of this step, from 1. The caller advances it.
  uint64_t seed = 0;       ///< With `step`, it decides how half and bfloat16 weights round.
  /// Multiplies each row's summed gradient first, to clip it or to undo a loss's scale.
  Live<float> grad_scale = 1;

  /// A rule with this learning rate.
  explicit Optimizer(Live<float> learning_rate) : rate(learning_rate) {}

  /// Runs on each thread's copy of the rule before its first row; a rule may hide it.
  MSHADOW_XINLINE void Prepare() {}
};

/// The columns of state that `Rule` needs for rows of `dim` weights. An element's states are `dim`
/// columns apart.
template <typename Rule>
constexpr index_t StateDim(index_t dim) {
  return Rule::kStates * (Rule::kRowWise ? 1 : dim);
}

/// Stochastic gradient descent.
struct Sgd : Optimizer {
  using Optimizer::Optimizer;

  /// `w - rate * g`.
  template <typename Real>
  MSHADOW_XINLINE Real Apply(Real weight, Real grad, float* /*state*/) const {
    return weight - rate * grad;
  }
};

/// Adagrad. Its state is the sum of squared gradients.
struct Adagrad : Optimizer {
  using Optimizer::Optimizer;
  static constexpr int kStates = 1;  ///< \copydoc Optimizer::kStates

  float epsilon = 1e-8F;  ///< Added to the root.

  /// `s += g * g`, then `w - rate * g / (sqrt(s) + epsilon)`.
  template <typename Real>
  MSHADOW_XINLINE Real Apply(Real weight, Real grad, float* state) const {
    state[0] += static_cast<float>(grad * grad);
    return weight - rate * grad / (sqrtf(state[0]) + epsilon);
  }
};

/// Adagrad with one float of state for a whole row: the sum of its mean squared gradients.
struct RowWiseAdagrad : Optimizer {
  using Optimizer::Optimizer;
  static constexpr int kStates = 1;       ///< \copydoc Optimizer::kStates
  static constexpr bool kRowWise = true;  ///< The state is the row's.

  float epsilon = 1e-8F;  ///< Added to the root.

  /// `s += mean(g * g)`.
  template <typename Real>
  MSHADOW_XINLINE void Observe(Real mean_square_grad, float* state) const {
    state[0] += static_cast<float>(mean_square_grad);
  }

  /// `w - rate * g / (sqrt(s) + epsilon)`.
  template <typename Real>
  MSHADOW_XINLINE Real Apply(Real weight, Real grad, float* state) const {
    return weight - rate / (sqrtf(state[0]) + epsilon) * grad;
  }
};

/// Adam on the touched rows alone, as PyTorch's SparseAdam. Its state is the two moments, and
/// `step` corrects their bias.
struct Adam : Optimizer {
  using Optimizer::Optimizer;
  static constexpr int kStates = 2;  ///< \copydoc Optimizer::kStates

  double beta1 = 0.9;     ///< The decay of the first moment.
  double beta2 = 0.999;   ///< The decay of the second moment.
  float epsilon = 1e-8F;  ///< Added to the root.

  /// Works out the step's size, `rate * sqrt(1 - beta2^step) / (1 - beta1^step)`.
  MSHADOW_XINLINE void Prepare() {
    gain1_ = static_cast<float>(1 - beta1);
    gain2_ = static_cast<float>(1 - beta2);
    const auto steps = static_cast<float>(step);
    size_ = rate * sqrtf(-expm1f(steps * log1pf(-gain2_))) / -expm1f(steps * log1pf(-gain1_));
  }

  /// Moves the moments toward `g` and `g * g`, then `w - size * m / (sqrt(v) + epsilon)`.
  template <typename Real>
  MSHADOW_XINLINE Real Apply(Real weight, Real grad, float* state) const {
    state[0] += gain1_ * static_cast<float>(grad - state[0]);
    state[1] += gain2_ * static_cast<float>(grad * grad - state[1]);
    return weight - size_ * state[0] / (sqrtf(state[1]) + epsilon);
  }

 private:
  float gain1_ = 0, gain2_ = 0, size_ = 0;
};

/// FTRL-Proximal (McMahan et al., 2013). Its state is `z` and the sum of squared gradients `n`.
struct Ftrl : Optimizer {
  using Optimizer::Optimizer;
  static constexpr int kStates = 2;  ///< \copydoc Optimizer::kStates

  float beta = 1;  ///< Added to the root of `n`.
  float l1 = 0;    ///< The L1 penalty: a weight is exactly 0 while `|z|` is at most this.
  float l2 = 0;    ///< The L2 penalty.
  /// Whether a row's first step starts from its weights, as pretrained rows need. Otherwise it is
  /// the paper's, which takes them most of the way to 0.
  bool warm_start = false;

  /// `z += g - w * (sqrt(n + g * g) - sqrt(n)) / rate` and `n += g * g`, then
  /// `(sign(z) * l1 - z) / ((beta + sqrt(n)) / rate + l2)`. The old `z` of a weight that is not 0
  /// is worked out from that weight, so the rate and the penalties may change between steps. A rate
  /// of 0 changes nothing.
  template <typename Real>
  MSHADOW_XINLINE Real Apply(Real weight, Real grad, float* state) const {
    if (rate == 0) return weight;
    const bool follows_weight = weight != 0 && (warm_start || state[1] > 0);
    const float root = sqrtf(state[1] += static_cast<float>(grad * grad));
    const float curvature = (beta + root) / rate + l2;
    const Real z = follows_weight ? grad - weight * curvature - (weight < 0 ? -l1 : l1)
                                  : state[0] + (grad - weight * root / rate);
    state[0] = static_cast<float>(z);
    if (curvature == 0) return weight;
    return -l1 <= z && z <= l1 ? 0 : ((z < 0 ? -l1 : l1) - z) / curvature;
  }
};

}  // namespace mshadow::kv
