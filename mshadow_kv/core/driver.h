/// \file
/// The CUDA driver's calls, found through the runtime so that clients need not link it.
#pragma once

#include <cuda.h>

#include "memory.h"

namespace mshadow::detail {

struct Driver {
  /// Null if the driver lacks the call.
  template <typename Function>
  static Function* FindOptional(const char* name) {
    void* function = nullptr;
#if CUDART_VERSION >= 13000
    CheckCuda(cudaGetDriverEntryPointByVersion(name, &function, 13000, cudaEnableDefault), name);
#else
    CheckCuda(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault), name);
#endif
    return reinterpret_cast<Function*>(function);
  }

  template <typename Function>
  static Function* Find(const char* name) {
    auto* function = FindOptional<Function>(name);
    Require(function != nullptr, name, "the CUDA driver lacks this call");
    return function;
  }

/// \cond
#define MSHADOW_DRIVER_CALL(find, name) decltype(::name)* name = find<decltype(::name)>(#name)
  MSHADOW_DRIVER_CALL(Find, cuGetErrorString);
  MSHADOW_DRIVER_CALL(Find, cuMemAddressFree);
  MSHADOW_DRIVER_CALL(Find, cuMemAddressReserve);
  MSHADOW_DRIVER_CALL(Find, cuMemCreate);
  MSHADOW_DRIVER_CALL(Find, cuMemGetAllocationGranularity);
  MSHADOW_DRIVER_CALL(Find, cuMemMap);
  MSHADOW_DRIVER_CALL(Find, cuMemRelease);
  MSHADOW_DRIVER_CALL(Find, cuMemSetAccess);
  MSHADOW_DRIVER_CALL(Find, cuMemUnmap);
#if CUDA_VERSION >= 12040
  MSHADOW_DRIVER_CALL(FindOptional, cuGreenCtxGetDevResource);
  MSHADOW_DRIVER_CALL(FindOptional, cuStreamGetGreenCtx);
#endif
#undef MSHADOW_DRIVER_CALL
  /// \endcond

  /// The multiprocessors of the green context that `stream` belongs to, or 0 if it has none.
  int GreenMultiprocessors([[maybe_unused]] cudaStream_t stream) const {
#if CUDA_VERSION >= 12040
    CUgreenCtx context = nullptr;
    CUdevResource share;
    if (cuStreamGetGreenCtx != nullptr && cuStreamGetGreenCtx(stream, &context) == CUDA_SUCCESS &&
        context != nullptr &&
        cuGreenCtxGetDevResource(context, &share, CU_DEV_RESOURCE_TYPE_SM) == CUDA_SUCCESS) {
      return static_cast<int>(share.sm.smCount);
    }
#endif
    return 0;
  }
};

}  // namespace mshadow::detail
