/// \file
/// Checked kernel launches.
#pragma once

#include "../core/call.h"
#include "../core/number.h"

namespace mshadow::detail {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kWholeWarp = 0xffffffffU;

struct Grid {
  int64_t blocks;
  int threads;
  size_t shared_bytes = 0;
};

/// An empty grid launches nothing.
template <typename... Params>
void Launch(const Call<gpu>& call, void (*kernel)(Params...), Grid grid, Given<Params>... params) {
  if (grid.blocks == 0) return;
  call.Require(grid.blocks <= kHighest<int32_t>, "too large for one launch: ", grid.blocks,
               " blocks");
  void* arguments[] = {&params...};
  call.Check(cudaLaunchKernel(kernel, static_cast<unsigned>(grid.blocks), grid.threads, arguments,
                              grid.shared_bytes, call.cuda_stream()));
}

inline int Attribute(const Call<gpu>& call, cudaDeviceAttr attribute) {
  int value = 0;
  call.Check(cudaDeviceGetAttribute(&value, attribute, call.gpu_id()));
  return value;
}

inline int Multiprocessors(const Call<gpu>& call) {
  return Attribute(call, cudaDevAttrMultiProcessorCount);
}

/// How many blocks of `kernel` the GPU holds at once. It also lifts the kernel's default limit on
/// shared memory.
template <typename Kernel>
int ResidentBlocks(const Call<gpu>& call, Kernel* kernel, int threads, size_t shared_bytes = 0) {
  if (shared_bytes > 0) {
    call.Check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    static_cast<int>(shared_bytes)));
  }
  int each = 0;
  call.Check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, threads, shared_bytes));
  return each * Multiprocessors(call);
}

/// Launches at most ResidentBlocks() blocks, which may then wait for each other.
template <typename... Params>
void LaunchTogether(const Call<gpu>& call, void (*kernel)(Params...), Grid grid,
                    Given<Params>... params) {
  void* arguments[] = {&params...};
  call.Check(cudaLaunchCooperativeKernel(kernel, static_cast<unsigned>(grid.blocks), grid.threads,
                                         arguments, grid.shared_bytes, call.cuda_stream()));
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
