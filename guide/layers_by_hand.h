// The training step of layers.cc in plain loops, with its gradients by finite differences.
#pragma once

#include <cmath>
#include <vector>

namespace by_hand {

using Numbers = std::vector<float>;

class Step {
 public:
  Numbers y, losses, dx, dgain, gain;

  Step(const Numbers& inputs, const Numbers& gains, const Numbers& labels, double rate)
      : x_(inputs.begin(), inputs.end()), gain_(gains.begin(), gains.end()), labels_(labels) {
    for (double& input : x_) dx.push_back(Slope(input));
    for (double& factor : gain_) dgain.push_back(Slope(factor));
    for (size_t i = 0; i < gains.size(); ++i) {
      const double m = 0.1 * dgain[i], v = 0.001 * dgain[i] * dgain[i];
      gain.push_back(static_cast<float>(gains[i] - rate * m / (std::sqrt(v) + 1e-8)));
    }
    Forward();
  }

 private:
  // Sets `y` and `losses`, and returns their total.
  double Forward() {
    const size_t cols = gain_.size();
    const auto count = static_cast<double>(cols);
    double total = 0;
    y.clear();
    losses.clear();
    for (size_t row = 0; row < labels_.size(); ++row) {
      const double* x = &x_[row * cols];
      double mean = 0, variance = 0, powers = 0, chosen = 0;
      for (size_t i = 0; i < cols; ++i) mean += x[i] / count;
      for (size_t i = 0; i < cols; ++i) variance += (x[i] - mean) * (x[i] - mean) / count;
      for (size_t i = 0; i < cols; ++i) {
        const double score = (x[i] - mean) / std::sqrt(variance + 1e-5) * gain_[i];
        y.push_back(static_cast<float>(score));
        powers += std::exp(score);
        if (i == static_cast<size_t>(labels_[row])) chosen = score;
      }
      losses.push_back(static_cast<float>(std::log(powers) - chosen));
      total += std::log(powers) - chosen;
    }
    return total;
  }

  float Slope(double& variable) {
    constexpr double kNudge = 1e-6;
    variable += kNudge;
    const double above = Forward();
    variable -= kNudge;
    return static_cast<float>((above - Forward()) / kNudge);
  }

  std::vector<double> x_, gain_;
  Numbers labels_;
};

inline bool Agree(const Numbers& a, const Numbers& b) {
  bool agree = a.size() == b.size();
  for (size_t i = 0; agree && i < a.size(); ++i) agree = std::abs(a[i] - b[i]) < 1e-4;
  return agree;
}

}  // namespace by_hand
