/// \file
/// Lets a program without CUDA compile and link its templates for `gpu`. Running one throws.
#pragma once

#include "../../expr/copy.h"
#include "../../random/cpu.h"

namespace mshadow {
namespace detail {

[[noreturn]] inline void FailWithoutCuda(const char* call) {
  Fail(call, "this program was built with MSHADOW_USE_CUDA=0, and cannot use a GPU");
}

/// Its base makes the loops of the CPU compile for it.
template <>
class Call<gpu> : public Call<cpu> {
 public:
  Call(const char* name, Stream<gpu>* /*stream*/) : Call<cpu>(name, nullptr) {
    FailWithoutCuda(name);
  }
  static FaultSink FaultsOf(const char* name, Stream<gpu>* /*stream*/) { FailWithoutCuda(name); }
};

template <>
class SystemAllocator<gpu> : public Allocator {
 public:
  void* Allocate(size_t /*bytes*/) override { FailWithoutCuda("allocation"); }
  void Free(void* /*data*/) noexcept override {}
};

class PinnedAllocator final : public SystemAllocator<gpu> {};

}  // namespace detail

template <>
inline void SetDevice<gpu>(int /*id*/) {
  detail::FailWithoutCuda("SetDevice");
}
template <>
inline int DeviceCount<gpu>() {
  return 0;
}
template <>
inline Stream<gpu>* DefaultStream<gpu>() {
  detail::FailWithoutCuda("DefaultStream");
}
template <>
inline Stream<gpu>* NewStream<gpu>(bool /*blas*/, bool /*dnn*/, int /*dev_id*/) {
  detail::FailWithoutCuda("NewStream");
}
template <>
inline void DeleteStream<gpu>(Stream<gpu>* stream) {
  delete stream;
}

inline void Stream<gpu>::Wait() {}
inline bool Stream<gpu>::CheckIdle() { return true; }
template <typename Owner, typename Context>
void Stream<gpu>::Create(Owner& /*owner*/, Context** /*handle*/, HandleState* /*state*/) {
  detail::FailWithoutCuda("Stream");
}

template <typename To, typename From, int dim, typename DType,
          std::enable_if_t<!To::kDevCPU || !From::kDevCPU, int>>
void Copy(Tensor<To, dim, DType> /*dst*/, const Tensor<From, dim, DType>& /*src*/,
          Stream<gpu>* /*stream*/) {
  detail::FailWithoutCuda("Copy");
}

template <typename DType>
class Random<gpu, DType> {
 public:
  explicit Random(int /*seed*/) { detail::FailWithoutCuda("Random"); }
  void Seed(int /*seed*/) {}
  void set_stream(Stream<gpu>* /*stream*/) {}
  void GetRandInt(const Tensor<gpu, 1, unsigned>& /*dst*/) {}
  template <int dim>
  void SampleUniform(Tensor<gpu, dim, DType>* /*dst*/, double /*low*/ = 0, double /*high*/ = 1) {}
  template <int dim>
  void SampleGaussian(Tensor<gpu, dim, DType>* /*dst*/, double /*mu*/ = 0, double /*sigma*/ = 1) {}
  template <int dim>
  auto uniform(const Shape<dim>& shape) {
    return gaussian(shape);
  }
  template <int dim>
  auto gaussian(const Shape<dim>& shape, double /*mu*/ = 0, double /*sigma*/ = 1) {
    return expr::F<op::identity>(Tensor<gpu, dim, DType>(shape));
  }
};

}  // namespace mshadow
