/// \file
/// Checked kernel launches.
#pragma once

#include <initializer_list>

#include "../core/call.h"
#include "../core/number.h"

namespace mshadow::detail {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kWholeWarp = 0xffffffffU;

struct Grid {
  int64_t blocks;
  int threads;
  size_t shared_bytes = 0;
  /// The kernel touches no global memory before AwaitEarlierWork(), so it may start early.
  bool awaits = false;
};

/// The oldest architecture of this build, whose limits all its kernels keep to. The list ascends.
#ifdef __CUDA_ARCH_LIST__
inline constexpr int kOldestArch = *std::initializer_list<int>{__CUDA_ARCH_LIST__}.begin();
#else
inline constexpr int kOldestArch = 750;
#endif

/// Whether they all have the instruction of AwaitEarlierWork().
inline constexpr bool kCanAwait = kOldestArch >= 900;

/// The most dynamic shared memory that a block is sure of, with a KiB left for its static.
inline constexpr size_t kSureSharedBytes = (kOldestArch < 800 ? 63 : 98) << 10;

__device__ inline void AwaitEarlierWork() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

inline void LaunchWith(const Call<gpu>& call, cudaLaunchAttribute* attribute, const void* kernel,
                       Grid grid, void** arguments) {
  const cudaLaunchConfig_t config{static_cast<unsigned>(grid.blocks),
                                  static_cast<unsigned>(grid.threads),
                                  grid.shared_bytes,
                                  call.cuda_stream(),
                                  attribute,
                                  attribute != nullptr ? 1U : 0};
  call.Check(cudaLaunchKernelExC(&config, kernel, arguments));
}

__attribute__((noinline)) inline void LaunchAny(const Call<gpu>& call, const void* kernel,
                                                Grid grid, void** arguments, bool early_start) {
  if (grid.blocks == 0) return;
  call.Require(grid.blocks <= kHighest<int32_t>, "too large for one launch: ", grid.blocks,
               " blocks");
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  LaunchWith(call, early_start ? &early : nullptr, kernel, grid, arguments);
}

/// An empty grid launches nothing.
template <typename... Params>
void Launch(const Call<gpu>& call, void (*kernel)(Params...), Grid grid, Given<Params>... params) {
  void* arguments[] = {static_cast<void*>(&params)...};
  LaunchAny(call, reinterpret_cast<const void*>(kernel), grid, arguments, kCanAwait && grid.awaits);
}

inline int Attribute(const Call<gpu>& call, cudaDeviceAttr attribute) {
  int value = 0;
  call.Check(cudaDeviceGetAttribute(&value, attribute, call.gpu_id()));
  return value;
}

inline int Multiprocessors(const Call<gpu>& call) {
  return Attribute(call, cudaDevAttrMultiProcessorCount);
}

/// The shared memory whose size the launch gave.
template <typename T>
__device__ T& DynamicShared() {
  extern __shared__ uint4 dynamic_shared[];
  return *reinterpret_cast<T*>(dynamic_shared);
}

__device__ inline int Lane() { return static_cast<int>(threadIdx.x % kWarpSize); }
__device__ inline int Warp() { return static_cast<int>(threadIdx.x / kWarpSize); }

__device__ inline int64_t GlobalThread() {
  return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

}  // namespace mshadow::detail
