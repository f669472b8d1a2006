/// \file
/// Launches whose blocks are all resident at once, and so may wait for each other.
#pragma once

#include "../core/driver.h"
#include "launch.cuh"

namespace mshadow::detail {

/// Those on which the call's stream runs: in a green context, only some of the GPU's.
inline int UsableMultiprocessors(const Call<gpu>& call) {
  const int green = Immortal<Driver>()->GreenMultiprocessors(call.cuda_stream());
  return green > 0 ? green : Multiprocessors(call);
}

/// How many blocks of `kernel` those hold at once. It also lifts the kernel's default limit on
/// shared memory.
template <typename Kernel>
int ResidentBlocks(const Call<gpu>& call, Kernel* kernel, int threads, size_t shared_bytes = 0) {
  if (shared_bytes > 0) {
    call.Check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    static_cast<int>(shared_bytes)));
  }
  int each = 0;
  call.Check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, threads, shared_bytes));
  return each * UsableMultiprocessors(call);
}

/// Launches at most ResidentBlocks() blocks, which may then wait for each other.
template <typename... Params>
void LaunchTogether(const Call<gpu>& call, void (*kernel)(Params...), Grid grid,
                    Given<Params>... params) {
  cudaLaunchAttribute together{};
  together.id = cudaLaunchAttributeCooperative;
  together.val.cooperative = 1;
  void* arguments[] = {static_cast<void*>(&params)...};
  LaunchWith(call, &together, reinterpret_cast<const void*>(kernel), grid, arguments);
}

}  // namespace mshadow::detail
