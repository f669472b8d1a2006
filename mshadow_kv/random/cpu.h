/// \file
/// The generator of the CPU.
#pragma once

#include <random>

#include "drawn.h"

namespace mshadow {

/// Draws from a `std::mt19937` through a fresh distribution of the standard library in each call,
/// in row-major order. One thread may use it at a time. A parameter outside its distribution's
/// range throws Error.
template <typename DType>
class Random<cpu, DType> {
  using Real = std::conditional_t<std::is_floating_point_v<DType>, DType, double>;
  using Whole = std::conditional_t<std::is_integral_v<DType> && sizeof(DType) >= 2, DType, int>;
  using Bound = std::conditional_t<std::is_integral_v<DType>, Whole, Real>;

 public:
  /// A generator at the start of the sequence of `seed`.
  explicit Random(int seed) { Seed(seed); }

  /// Starts the sequence of `seed`.
  void Seed(int seed) {
    seed_ = static_cast<unsigned>(seed);
    engine_.seed(seed_);
  }
  /// The latest seed.
  unsigned GetSeed() const { return seed_; }
  /// Does nothing: a CPU call finishes before it returns.
  void set_stream(Stream<cpu>* /*stream*/) {}
  /// The engine, for other distributions.
  std::mt19937& GetRndEngine() { return engine_; }

  /// 32 random bits.
  unsigned GetRandInt() { return engine_(); }
  /// Fills `dst` with random bits.
  void GetRandInt(const Tensor<cpu, 1, unsigned>& dst) {
    Fill("GetRandInt", dst, [](std::mt19937& engine) { return engine(); });
  }

  /// Fills `dst` evenly from [low, high), or for integers from [low, high].
  template <int dim>
  void SampleUniform(Tensor<cpu, dim, DType>* dst, Bound low = 0, Bound high = 1) {
    detail::Require(low <= high, "SampleUniform", "low ", low, " is above high ", high);
    using Uniform =
        std::conditional_t<std::is_integral_v<DType>, std::uniform_int_distribution<Whole>,
                           std::uniform_real_distribution<Real>>;
    Uniform uniform(low, high);
    Fill("SampleUniform", *dst, [&](std::mt19937& engine) {
      const auto drawn = detail::Round<DType>::Map(uniform(engine));
      if constexpr (detail::kIsNarrowFloat<DType>) {
        // Rounding must not reach `high`.
        const auto bits = detail::BitCast<uint16_t>(drawn);
        if (drawn >= high && drawn > low)
          return DType::Binary(drawn > 0 ? bits - 1 : (bits | detail::kSignBit<DType>)+1);
      }
      return drawn;
    });
  }

  /// Fills `dst` from a normal distribution. If `sigma` is not above 0 it fills in `mu`, and draws
  /// nothing.
  template <int dim>
  void SampleGaussian(Tensor<cpu, dim, DType>* dst, double mu = 0, double sigma = 1) {
    if (sigma > 0) return Fill("SampleGaussian", *dst, std::normal_distribution<Real>(mu, sigma));
    *dst = detail::Round<DType>::Map(mu);
  }

  /// Fills `dst` from a gamma distribution.
  template <int dim>
  void SampleGamma(Tensor<cpu, dim, DType>* dst, double shape, double scale) {
    detail::Require(shape > 0 && scale > 0, "SampleGamma", "shape ", shape, " and scale ", scale,
                    " must be above 0");
    Fill("SampleGamma", *dst, std::gamma_distribution<Real>(shape, scale));
  }

  /// Fills `dst` from an exponential distribution.
  template <int dim>
  void SampleExponential(Tensor<cpu, dim, DType>* dst, double rate) {
    detail::Require(rate > 0, "SampleExponential", "rate ", rate, " must be above 0");
    Fill("SampleExponential", *dst, std::exponential_distribution<Real>(rate));
  }

  /// Fills `dst` from a Poisson distribution.
  template <int dim>
  void SamplePoisson(Tensor<cpu, dim, DType>* dst, double mean) {
    detail::Require(mean >= 0, "SamplePoisson", "mean ", mean, " must not be negative");
    Fill("SamplePoisson", *dst, std::poisson_distribution<Whole>(mean));
  }

  /// Fills `dst` with the failures before the `k`-th success, each of which has probability `p`.
  template <int dim>
  void SampleNegativeBinomial(Tensor<cpu, dim, DType>* dst, Whole k, double p) {
    detail::Require(k > 0 && p > 0 && p <= 1, "SampleNegativeBinomial", "k ", k,
                    " must be above 0, and p ", p, " within (0, 1]");
    Fill("SampleNegativeBinomial", *dst, std::negative_binomial_distribution<Whole>(k, p));
  }

  /// Fills `dst` with counts of mean `mu` and dispersion `alpha`: Poisson, with a mean drawn from a
  /// gamma distribution unless `alpha` is 0. Its parameters are worked out in their own type.
  template <int dim, typename Mu, typename Alpha>
  void SampleGeneralizedNegativeBinomial(Tensor<cpu, dim, DType>* dst, Mu mu, Alpha alpha) {
    const char* call = "SampleGeneralizedNegativeBinomial";
    detail::Require(mu >= 0 && alpha >= 0, call, "mu ", mu, " and alpha ", alpha,
                    " must not be negative");
    if (alpha == 0) return SamplePoisson(dst, mu);
    std::gamma_distribution<double> mean(1.F / alpha, mu * alpha);
    Fill(call, *dst, [&](std::mt19937& engine) {
      return std::poisson_distribution<Whole>(mean(engine))(engine);
    });
  }

  /// An expression of numbers from [0, 1). They are drawn now, and last as long as it does.
  template <int dim>
  auto uniform(const Shape<dim>& shape) {
    return draws_.Make<DType>("uniform", nullptr, shape,
                              [&](auto* dst) { this->SampleUniform(dst); });
  }

  /// As uniform(), from a normal distribution.
  template <int dim>
  auto gaussian(const Shape<dim>& shape, double mu = 0, double sigma = 1) {
    return draws_.Make<DType>("gaussian", nullptr, shape,
                              [&](auto* dst) { this->SampleGaussian(dst, mu, sigma); });
  }

 private:
  template <int dim, typename T, typename Distribution>
  void Fill(const char* name, const Tensor<cpu, dim, T>& dst, Distribution distribution) {
    detail::RequireTensors(detail::Call<cpu>(name, nullptr), dst);
    const detail::Matrix<T> out = detail::PlanOf(dst);
    for (int64_t y = 0; y < out.rows; ++y) {
      for (int64_t x = 0; x < out.cols; ++x)
        out.REval(y, x) = detail::Round<T>::Map(distribution(engine_));
    }
  }

  std::mt19937 engine_;
  unsigned seed_ = 0;
  detail::Draws<cpu> draws_;
};

}  // namespace mshadow
