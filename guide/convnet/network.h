// Two layers of convolution, ReLU and pooling, and a dense one. Each is a few expressions.
#pragma once

#include <cmath>

#include "guide/convnet/images.h"
#include "mshadow_kv/blas.h"
#include "mshadow_kv/random.h"

namespace convnet {

using namespace mshadow;
using namespace mshadow::expr;

struct relu {
  MSHADOW_XINLINE static float Map(float x) { return x > 0 ? x : 0; }
};

struct relu_grad {
  MSHADOW_XINLINE static float Map(float out, float grad) { return out > 0 ? grad : 0; }
};

// `weights * inputs + bias` for inputs that are columns, trained by SGD with momentum.
template <typename xpu>
class Linear {
 public:
  Linear(index_t outputs, index_t inputs, Random<xpu>& random)
      : weights_(Shape2(outputs, inputs)),
        weights_step_(weights_.shape_, 0),
        bias_(Shape1(outputs), 0),
        bias_step_(bias_) {
    random.SampleGaussian(&weights_, 0, std::sqrt(2.F / inputs));
  }

  const Tensor<xpu, 2>& weights() const { return weights_; }

  void Forward(Tensor<xpu, 2> out, const Tensor<xpu, 2>& in) const {
    out = broadcast<0>(bias_, out.shape_);
    out += dot(weights_, in);
  }

  void Learn(const Tensor<xpu, 2>& in, const Tensor<xpu, 2>& out_grad, float rate) {
    constexpr float kMomentum = 0.9F;
    weights_step_ *= kMomentum;
    weights_step_ += dot(out_grad, in.T());
    weights_ -= weights_step_ * rate;
    bias_step_ *= kMomentum;
    bias_step_ += sumall_except_dim<0>(out_grad);
    bias_ -= bias_step_ * rate;
  }

 private:
  TensorContainer<xpu, 2> weights_, weights_step_;
  TensorContainer<xpu, 1> bias_, bias_step_;
};

// A convolution is a Linear over the patches of the images. ReLU and 2 x 2 pooling follow it.
template <typename xpu>
class Convolution {
 public:
  Convolution(index_t channels_out, index_t channels_in, Random<xpu>& random)
      : linear_(channels_out, channels_in * kPatch * kPatch, random) {}

  const Tensor<xpu, 4>& Forward(const Tensor<xpu, 4>& images) {
    const auto patches = unpack_patch2col(images, kPatch, kPatch, 1);
    const index_t channels = linear_.weights().size(0), side = images.size(3) - kPatch + 1;
    patches_.Resize(patches.shape_);
    columns_.Resize(Shape2(channels, patches.shape_[1]));
    maps_shape_ = Shape4(channels, images.size(0), side, side);
    pooled_.Resize(Shape4(images.size(0), channels, side / 2, side / 2));

    patches_ = patches;
    linear_.Forward(columns_, patches_);
    pooled_ = F<relu>(swapaxis<1, 0>(pool<red::maximum>(reshape(columns_, maps_shape_), 2, 2, 2)));
    return pooled_;
  }

  // Takes the gradient of Forward()'s result, and gives that of its input unless `in_grad` is null.
  void Backward(Tensor<xpu, 4> out_grad, Tensor<xpu, 4>* in_grad, float rate) {
    out_grad = F<relu_grad>(pooled_, out_grad);
    columns_ = reshape(unpool<red::maximum>(reshape(columns_, maps_shape_), swapaxis<1, 0>(pooled_),
                                            swapaxis<1, 0>(out_grad), 2, 2, 2),
                       columns_.shape_);
    if (in_grad != nullptr) {
      patches_grad_.Resize(patches_.shape_);
      patches_grad_ = dot(linear_.weights().T(), columns_);
      *in_grad = pack_col2patch(patches_grad_, in_grad->shape_, kPatch, kPatch, 1);
    }
    linear_.Learn(patches_, columns_, rate);
  }

 private:
  static constexpr index_t kPatch = 5;

  Linear<xpu> linear_;
  Shape<4> maps_shape_{};
  TensorContainer<xpu, 2> patches_, patches_grad_, columns_;
  TensorContainer<xpu, 4> pooled_;
};

template <typename xpu>
class Network {
 public:
  explicit Network(Random<xpu>& random)
      : first_(16, 1, random), second_(32, 16, random), dense_(kClasses, kFeatures, random) {}

  // The probability of each class, in a row for each image.
  const Tensor<xpu, 2>& Predict(const Tensor<xpu, 2, uint8_t>& pixels) {
    const index_t batch = pixels.size(0);
    images_.Resize(Shape4(batch, 1, kSide, kSide));
    features_.Resize(Shape2(kFeatures, batch));
    scores_.Resize(Shape2(kClasses, batch));
    probabilities_.Resize(Shape2(batch, kClasses));

    images_ = reshape(tcast<float>(pixels) / 255 - 0.3F, images_.shape_);
    const auto& hidden = first_.Forward(images_);
    const auto& top = second_.Forward(hidden);
    hidden_grad_.Resize(hidden.shape_);
    top_grad_.Resize(top.shape_);
    features_ = swapaxis<1, 0>(reshape(top, Shape2(batch, kFeatures)));
    dense_.Forward(scores_, features_);
    probabilities_ = scores_.T();
    Softmax(probabilities_, probabilities_);
    return probabilities_;
  }

  // One step on the batch of the latest Predict(), whose tensors now carry the gradients back.
  void Learn(const Tensor<xpu, 1, uint8_t>& labels, float rate) {
    SoftmaxGrad(probabilities_, probabilities_, labels);
    scores_ = probabilities_.T() / labels.size(0);
    top_grad_ = reshape(implicit_dot(scores_.T(), dense_.weights()), top_grad_.shape_);
    dense_.Learn(features_, scores_, rate);
    second_.Backward(top_grad_, &hidden_grad_, rate);
    first_.Backward(hidden_grad_, nullptr, rate);
  }

 private:
  static constexpr index_t kFeatures = 32 * 4 * 4;

  Convolution<xpu> first_, second_;
  Linear<xpu> dense_;
  TensorContainer<xpu, 4> images_, hidden_grad_, top_grad_;
  TensorContainer<xpu, 2> features_, scores_, probabilities_;
};

}  // namespace convnet
