/// \file
/// mshadow's settings, macros and implicit includes, over the library's element types.
#pragma once

#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#ifdef MSHADOW_XINLINE
#pragma message( \
    "include <mshadow/...> before mshadow_kv's own headers, or its errors are no dmlc::Error")
#define MSHADOW_GPU_STUBS 0
#endif

#ifndef MSHADOW_STAND_ALONE
#define MSHADOW_STAND_ALONE 0
#endif
#if MSHADOW_STAND_ALONE
#undef MSHADOW_USE_CBLAS
#undef MSHADOW_USE_CUDA
#define MSHADOW_USE_CBLAS 0
#define MSHADOW_USE_CUDA 0
#endif

// Only a program that declines CUDA gets stubs. Any other may link files that have the real thing.
#ifndef MSHADOW_GPU_STUBS
#if defined(MSHADOW_USE_CUDA) && !MSHADOW_USE_CUDA
#define MSHADOW_GPU_STUBS 1
#else
#define MSHADOW_GPU_STUBS 0
#endif
#endif

#ifndef MSHADOW_USE_CUDA
#if __has_include(<cuda_runtime.h>)
#define MSHADOW_USE_CUDA 1
#else
#define MSHADOW_USE_CUDA 0
#endif
#endif

#include "logging.h"

#if MSHADOW_USE_CUDA
#include <cuda_fp16.h>
#endif

#ifndef MSHADOW_ERROR_BASE
#define MSHADOW_ERROR_BASE ::dmlc::Error
#endif

#include <math.h>

#include <algorithm>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <iostream>
#include <limits>
#include <random>
#include <sstream>
#include <string>
#include <vector>

#include "../../core/layout.h"
#include "../../expr/op.h"
#include "../../expr/reducer.h"
#include "half2.h"

#ifndef MSHADOW_USE_CUSOLVER
#define MSHADOW_USE_CUSOLVER MSHADOW_USE_CUDA
#endif

#if MSHADOW_USE_CUDA
#include <cublas_v2.h>
#include <curand.h>
#if MSHADOW_USE_CUSOLVER
#include <cusolverDn.h>
#endif
#endif

// Clients test these; they change nothing here.
#ifndef MSHADOW_USE_MKL
#define MSHADOW_USE_MKL 0
#endif
#ifndef MSHADOW_USE_SSE
#define MSHADOW_USE_SSE 0
#endif
#ifndef MSHADOW_USE_F16C
#define MSHADOW_USE_F16C 0
#endif
#ifndef MSHADOW_FORCE_STREAM
#define MSHADOW_FORCE_STREAM 0
#endif
#ifndef MSHADOW_USE_ARMPL
#define MSHADOW_USE_ARMPL 0
#endif
#ifndef MSHADOW_USE_GLOG
#define MSHADOW_USE_GLOG 0
#endif
#ifndef MSHADOW_USE_NVML
#define MSHADOW_USE_NVML 0
#endif
#ifndef MSHADOW_OLD_CUDA
#define MSHADOW_OLD_CUDA 0
#endif
#ifndef MSHADOW_MIN_PAD_RATIO
#define MSHADOW_MIN_PAD_RATIO 2
#endif
#ifndef MSHADOW_IN_CXX11
#define MSHADOW_IN_CXX11 1
#endif

#ifndef MSHADOW_DEFAULT_DTYPE
/// Follows a template's type parameter, to give it the default element type.
#define MSHADOW_DEFAULT_DTYPE = ::mshadow::default_real_t
#endif
#define MSHADOW_CONSTEXPR constexpr
#define MSHADOW_NO_EXCEPTION noexcept(true)
#define MSHADOW_THROW_EXCEPTION noexcept(false)
#define MSHADOW_ALIGNED(bytes) __attribute__((aligned(bytes)))

/// Whether half_t has the field `cuhalf_`.
#define MSHADOW_CUDA_HALF MSHADOW_USE_CUDA
#define MSHADOW_HALF_SIGN_BIT 0x8000
#define MSHADOW_HALF_EXPONENT_BITS 0x7c00
// Each ends its statement, as clients expect.
#define MSHADOW_HALF_MIN ::mshadow::red::limits::MinValue<::mshadow::half::half_t>();
#define MSHADOW_HALF_MAX ::mshadow::red::limits::MaxValue<::mshadow::half::half_t>();
#define MSHADOW_BF16_MIN ::mshadow::red::limits::MinValue<::mshadow::bfloat::bf16_t>();
#define MSHADOW_BF16_MAX ::mshadow::red::limits::MaxValue<::mshadow::bfloat::bf16_t>();

namespace mshadow {

/// Pi, to the digits that mshadow gave it.
inline constexpr float kPi = 3.1415926F;
/// The size of mshadow's buffer of random numbers. Nothing here has that limit.
inline constexpr unsigned kRandBufferSize = 1000000;

}  // namespace mshadow

/// Forces a host function inline.
#define MSHADOW_CINLINE MSHADOW_FORCE_INLINE

/// Throws unless a call of the CUDA runtime succeeds.
#define MSHADOW_CUDA_CALL(call)                  \
  {                                              \
    ::mshadow::detail::CheckCuda((call), #call); \
  }

/// Throws if the launch of kernel `name` has failed. It does not wait.
#define MSHADOW_CUDA_POST_KERNEL_CHECK(name) \
  ::mshadow::detail::CheckCuda(cudaPeekAtLastError(), #name)

/// Runs a statement, and logs in place of throwing a `dmlc::Error`.
#define MSHADOW_CATCH_ERROR(...)                 \
  {                                              \
    try {                                        \
      __VA_ARGS__;                               \
    } catch (const ::dmlc::Error& error) {       \
      LOG(ERROR) << "ignored: " << error.what(); \
    }                                            \
  }

#pragma pop_macro("min")
#pragma pop_macro("max")
