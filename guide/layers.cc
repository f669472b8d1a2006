// The layers of a network, as statements that reduce. `make layers` runs it, on the GPU if there is
// one, and checks each result against plain loops.
#include "guide/layers_by_hand.h"
#include "guide/tutorial.h"

template <typename xpu>
using Matrix = Tensor<xpu, 2>;
template <typename xpu>
using Vector = Tensor<xpu, 1>;

// kv::row_mean(x) has the shape of x, with each row's mean all along that row. An expression in an
// `auto` variable computes nothing yet, and one that is used twice is still reduced only once.
template <typename xpu>
auto Standardized(Matrix<xpu> x) {
  const auto centred = x - kv::row_mean(x);
  const auto scale = kv::rsqrt(kv::row_mean(centred * centred) + 1e-5F);
  return std::pair(centred * scale, scale);
}

// The assignment is one kernel, which reads x from memory once.
template <typename xpu>
void LayerNorm(Matrix<xpu> y, Matrix<xpu> x, Vector<xpu> gain) {
  y = Standardized(x).first * repmat(gain, x.size(0));
}

template <typename xpu>
void LayerNormBackward(Matrix<xpu> dx, Vector<xpu> dgain, Matrix<xpu> dy, Matrix<xpu> x,
                       Vector<xpu> gain) {
  const auto [unit, scale] = Standardized(x);
  const auto dunit = dy * repmat(gain, x.size(0));
  dx = (dunit - kv::row_mean(dunit) - unit * kv::row_mean(dunit * unit)) * scale;
  dgain = sum_rows(dy * unit);  // This sum runs down the columns, so it has a kernel of its own.
}

// A row's reduction also fits a vector with an element for each row. kv::tie writes the losses and
// their gradient from one kernel.
template <typename xpu>
void CrossEntropy(Vector<xpu> losses, Matrix<xpu> dscores, Matrix<xpu> scores, Vector<xpu> labels) {
  const auto shifted = scores - kv::row_max(scores);
  const auto log_softmax = shifted - kv::log(kv::row_sum(kv::exp(shifted)));
  const auto truth = one_hot_encode(labels, scores.size(1));
  kv::tie(losses, dscores) =
      kv::tuple(-kv::row_sum(kv::where(truth, log_softmax, 0)), kv::exp(log_softmax) - truth);
}

// Every right side of a tie reads the old values.
template <typename xpu>
void Adam(Vector<xpu> w, Vector<xpu> m, Vector<xpu> v, Vector<xpu> grad, float rate) {
  const auto new_m = 0.9F * m + 0.1F * grad;
  const auto new_v = 0.999F * v + 0.001F * grad * grad;
  kv::tie(m, v, w) = kv::tuple(new_m, new_v, w - rate * new_m / (kv::sqrt(new_v) + 1e-8F));
}

template <typename xpu>
void TrainOneStep(xpu /*device*/) {
  const by_hand::Numbers inputs = {1, 2, 6, -3, 0, 1}, gains = {1, 2, 0.5}, classes = {2, 0};
  const auto flat = Upload<xpu>(inputs), labels = Upload<xpu>(classes), gain = Upload<xpu>(gains);
  const Matrix<xpu> x(flat.dptr_, Shape2(2, 3));
  TensorContainer<xpu, 2> y(x.shape_), dy(x.shape_), dx(x.shape_);
  TensorContainer<xpu, 1> losses(labels.shape_), dgain(gain.shape_);
  const TensorContainer<xpu, 1> m(gain.shape_, 0), v(gain.shape_, 0);

  LayerNorm(y, x, gain);
  CrossEntropy(losses, dy, y, labels);
  LayerNormBackward(dx, dgain, dy, x, gain);
  Adam(gain, m, v, dgain, 0.01F);

  const by_hand::Step expected(inputs, gains, classes, 0.01);
  const auto check = [](const char* name, const auto& tensor, const by_hand::Numbers& numbers) {
    if (!by_hand::Agree(Download(tensor), numbers)) throw Error(name + std::string(" is wrong"));
  };
  check("y", y, expected.y);
  check("losses", losses, expected.losses);
  check("dx", dx, expected.dx);
  check("dgain", dgain, expected.dgain);
  check("gain", gain, expected.gain);

  y = kv::round(y * 100) / 100;
  Print("y", y);  // -0.93 -0.93 0.69 -1.37 0.78 0.49
  losses = kv::round(losses * 100) / 100;
  Print("losses", losses);  // 0.33 2.78
}

int main() {
  return OnTheBestDevice([](auto device) { TrainOneStep(device); });
}
