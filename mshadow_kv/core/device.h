/// \file
/// Device tags, and the choice of the current GPU.
#pragma once

#include "error.h"

#if MSHADOW_USE_CUDA
#include <cuda_runtime.h>
#else
struct CUstream_st;
#endif

namespace mshadow {

/// Tags tensors in host memory.
struct cpu {
  static constexpr bool kDevCPU = true;  ///< Whether this is the host.
  static constexpr int kDevMask = 1;     ///< This device's bit in an expression's device mask.
};

/// Tags tensors in GPU memory. The name exists without CUDA too.
struct gpu {
  static constexpr bool kDevCPU = false;  ///< Whether this is the host.
  static constexpr int kDevMask = 2;      ///< This device's bit in an expression's device mask.
};

/// The integer of the LAPACK library of `Device`.
template <typename Device>
struct LapackIndex {
  using IndexT = std::conditional_t<Device::kDevCPU, lapack_index_t, int>;  ///< That integer.
};

/// Makes GPU `id` the calling thread's current one. Does nothing for `cpu`.
/// \throws Error if there is no such GPU.
template <typename Device>
void SetDevice(int id);

/// The number of devices of this kind that can be used: 1 for `cpu`, 0 for `gpu` with no driver.
template <typename Device>
int DeviceCount();

/// Selects a device, as SetDevice() does; a negative `id` means 0. Calling it is optional.
template <typename Device>
void InitTensorEngine(int id = 0) {
  SetDevice<Device>(id < 0 ? 0 : id);
}

/// Does nothing: the library holds nothing that needs shutting down.
template <typename Device>
void ShutdownTensorEngine() {}

/// \cond
template <>
inline void SetDevice<cpu>(int /*id*/) {}

template <>
inline int DeviceCount<cpu>() {
  return 1;
}

#if MSHADOW_USE_CUDA
namespace detail {

inline void CheckCuda(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Reported here, so the client's next check must not see it again.
  Fail(call, "CUDA: ", cudaGetErrorString(status));
}

inline int CurrentGpu() {
  int id = 0;
  CheckCuda(cudaGetDevice(&id), "cudaGetDevice");
  return id;
}

/// Makes a GPU current for a scope.
class GpuScope {
 public:
  explicit GpuScope(int id) : previous_(CurrentGpu()), switched_(id != previous_) {
    if (switched_) CheckCuda(cudaSetDevice(id), "cudaSetDevice");
  }
  GpuScope(const GpuScope&) = delete;
  GpuScope& operator=(const GpuScope&) = delete;
  ~GpuScope() {
    if (switched_) cudaSetDevice(previous_);
  }

 private:
  int previous_;
  bool switched_;
};

/// Permits allocating, freeing and waiting for a stream, which would otherwise spoil any other
/// stream's capture that is under way.
class RelaxedCapture {
 public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace detail

template <>
inline void SetDevice<gpu>(int id) {
  detail::CheckCuda(cudaSetDevice(id), "SetDevice");
}

template <>
inline int DeviceCount<gpu>() {
  int count = 0;
  if (cudaGetDeviceCount(&count) == cudaSuccess) return count;
  cudaGetLastError();
  return 0;
}
#endif
/// \endcond

}  // namespace mshadow
