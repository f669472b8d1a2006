/// \file
/// The generator of the GPU.
#pragma once

#include <curand.h>

#include <memory>

#include "drawn.h"

namespace mshadow {

/// Draws from cuRAND's default generator, on the GPU that was current when it was made. A call that
/// fills a tensor runs on that tensor's stream, after the generator's earlier calls on any stream,
/// and does not wait. One thread may use it at a time.
template <typename DType>
class Random<gpu, DType> {
  using Real = std::conditional_t<std::is_same_v<DType, double>, double, float>;
  using LockedCall = detail::LockedCall<gpu, detail::Intent::kWrite>;

 public:
  /// A generator at the start of the sequence of `seed`.
  explicit Random(int seed) : lock_(detail::Call<gpu>("Random", nullptr), nullptr) {
    curandGenerator_t generator = nullptr;
    Check("Random", curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT));
    generator_.reset(generator);
    Seed(seed);
  }

  /// Starts the sequence of `seed`.
  void Seed(int seed) {
    Check("Seed", curandSetPseudoRandomGeneratorSeed(generator_.get(), seed));
    Check("Seed", curandSetGeneratorOffset(generator_.get(), 0));
  }

  /// Chooses where uniform() and gaussian() draw.
  void set_stream(Stream<gpu>* stream) { stream_ = stream; }

  /// Fills `dst` with random bits.
  void GetRandInt(const Tensor<gpu, 1, unsigned>& dst) {
    const LockedCall call = lock_.Write("GetRandInt", dst.stream_);
    detail::RequireTensors(call, dst);
    if (dst.size(0) > 0) Check(call.name(), curandGenerate(On(call), dst.dptr_, dst.size(0)));
  }

  /// Fills `dst` evenly from (low, high].
  /// \throws Error if `low` is above `high`.
  template <int dim>
  void SampleUniform(Tensor<gpu, dim, DType>* dst, Real low = 0, Real high = 1) {
    detail::Require(low <= high, "SampleUniform", "low ", low, " is above high ", high);
    Fill("SampleUniform", *dst, 1, high - low, low,
         [](curandGenerator_t generator, Real* out, size_t n) {
           if constexpr (std::is_same_v<Real, float>) {
             return curandGenerateUniform(generator, out, n);
           } else {
             return curandGenerateUniformDouble(generator, out, n);
           }
         });
  }

  /// Fills `dst` from a normal distribution. If `sigma` is not above 0 it fills in `mu`, and draws
  /// nothing.
  template <int dim>
  void SampleGaussian(Tensor<gpu, dim, DType>* dst, Real mu = 0, Real sigma = 1) {
    if (!(sigma > 0)) return void(*dst = detail::Round<DType>::Map(mu));
    Fill("SampleGaussian", *dst, 2, 1, 0, [&](curandGenerator_t generator, Real* out, size_t n) {
      if constexpr (std::is_same_v<Real, float>) {
        return curandGenerateNormal(generator, out, n, mu, sigma);
      } else {
        return curandGenerateNormalDouble(generator, out, n, mu, sigma);
      }
    });
  }

  /// An expression of numbers from (0, 1]. They are drawn now, and last as long as it does.
  template <int dim>
  auto uniform(const Shape<dim>& shape) {
    return draws_.Make<DType>("uniform", lock_.StreamFor(stream_), shape,
                              [&](auto* dst) { this->SampleUniform(dst); });
  }

  /// As uniform(), from a normal distribution.
  template <int dim>
  auto gaussian(const Shape<dim>& shape, Real mu = 0, Real sigma = 1) {
    return draws_.Make<DType>("gaussian", lock_.StreamFor(stream_), shape,
                              [&](auto* dst) { this->SampleGaussian(dst, mu, sigma); });
  }

 private:
  struct Destroy {
    void operator()(curandGenerator_t generator) const {
      const detail::RelaxedCapture relaxed;
      curandDestroyGenerator(generator);
    }
  };

  static void Check(const char* call, curandStatus_t status) {
    detail::Require(status == CURAND_STATUS_SUCCESS, call, "cuRAND failed with status ",
                    static_cast<int>(status));
  }

  curandGenerator_t On(const LockedCall& call) {
    Check(call.name(), curandSetStream(generator_.get(), call.cuda_stream()));
    return generator_.get();
  }

  /// `dst` = `shift` + `scale` times what `generate` draws, which is `group` numbers at a time.
  template <int dim, typename Generate>
  void Fill(const char* name, const Tensor<gpu, dim, DType>& dst, int group, Real scale, Real shift,
            const Generate& generate) {
    static_assert(detail::kIsReal<DType>,
                  "the generator of the GPU draws reals, or bits with GetRandInt");
    LockedCall call = lock_.Write(name, dst.stream_);
    detail::RequireTensors(call, dst);
    const int64_t size = dst.shape_.Size();
    if (size == 0) return;
    const bool in_place = std::is_same_v<DType, Real> && dst.CheckContiguous() &&
                          size % group == 0 && detail::CanPack<gpu>(dst.dptr_, group, sizeof(Real));
    const int64_t count = detail::RoundUp(size, group);
    const Tensor<gpu, dim, Real> drawn(
        in_place ? reinterpret_cast<Real*>(dst.dptr_) : call.Scratch<Real>(count), dst.shape_);
    Check(name, generate(On(call), drawn.dptr_, count));
    if (in_place && scale == 1 && shift == 0) return;
    const auto out = detail::PlanOf(dst);
    detail::AssignInPlace<sv::saveto>(call, out, detail::Rounded<DType>(drawn * scale + shift),
                                      out.rows, out.cols);
  }

  detail::ObjectLock<gpu> lock_;
  std::unique_ptr<curandGenerator_st, Destroy> generator_;
  Stream<gpu>* stream_ = nullptr;
  detail::Draws<gpu> draws_;
};

}  // namespace mshadow
