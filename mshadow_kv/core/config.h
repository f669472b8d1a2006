/// \file
/// Settings of the whole program, and the macros that depend on the compiler.
#pragma once

#include <cstddef>
#include <cstdint>

/// The release of these headers.
#define MSHADOW_KV_VERSION "0.2.0"

#ifndef MSHADOW_USE_CUDA
#ifdef __CUDACC__
#define MSHADOW_USE_CUDA 1
#else
/// Whether this file may call the CUDA runtime: 1 under nvcc, else 0. Set it to 1 to use GPU
/// streams, memory and copies from a host compiler; kernels still need nvcc.
#define MSHADOW_USE_CUDA 0
#endif
#endif

#if MSHADOW_USE_CUDA && defined(__CUDACC__)
#define MSHADOW_CUDA_KERNELS 1
#else
/// Whether this file can compile GPU kernels.
#define MSHADOW_CUDA_KERNELS 0
#endif

#ifndef MSHADOW_USE_CBLAS
/// 1 multiplies CPU matrices with `<cblas.h>`, such as OpenBLAS's; 0 with a built-in loop.
#define MSHADOW_USE_CBLAS 0
#endif

#ifndef MSHADOW_USE_CUDNN
/// 1 includes `<cudnn.h>`, and gives DataType and LayoutType its flags.
#define MSHADOW_USE_CUDNN 0
#endif

#ifndef MSHADOW_USE_NVTX
/// 1 shows each call as an NVTX range, for profilers. Every file of a program must agree.
#define MSHADOW_USE_NVTX 0
#endif

#ifndef MSHADOW_ALLOC_PAD
/// Whether allocation pads rows unless told otherwise.
#define MSHADOW_ALLOC_PAD true
#endif

#ifndef MSHADOW_INT64_TENSOR_SIZE
/// 1 for a 64-bit `index_t`, 0 for a 32-bit one. Every file of a program must agree.
#define MSHADOW_INT64_TENSOR_SIZE 1
#endif

#ifndef MSHADOW_INDEX_TYPE
#if MSHADOW_INT64_TENSOR_SIZE
/// The type of `index_t`; overrides `MSHADOW_INT64_TENSOR_SIZE`.
#define MSHADOW_INDEX_TYPE std::int64_t
#else
#define MSHADOW_INDEX_TYPE std::int32_t
#endif
#endif

#ifndef MSHADOW_ERROR_BASE
/// The base class of `Error`, constructible from a string. Every file of a program must agree.
#define MSHADOW_ERROR_BASE std::runtime_error
#endif

#if defined(__OPTIMIZE__) || defined(__CUDA_ARCH__)
#define MSHADOW_FORCE_INLINE inline __attribute__((always_inline))
#else
/// Forces a host function inline, unless the host compiler does not optimise: it would then only
/// slow the build.
#define MSHADOW_FORCE_INLINE inline
#endif

#ifdef __CUDACC__
#define MSHADOW_XINLINE MSHADOW_FORCE_INLINE __host__ __device__
#else
/// Forces a function inline, and compiles it for both host and device.
#define MSHADOW_XINLINE MSHADOW_FORCE_INLINE
#endif

/// \cond
// The rest are the library's own.
#ifdef __CUDACC__
#define MSHADOW_XOUTLINE __attribute__((noinline)) __host__ __device__
#else
/// Keeps a function out of line, and compiles it for both host and device.
#define MSHADOW_XOUTLINE __attribute__((noinline))
#endif

#ifdef __CUDACC__
#define MSHADOW_ANY_CALLEE _Pragma("nv_exec_check_disable")
#else
/// Lets the host-and-device template that follows call a functor of either side alone.
#define MSHADOW_ANY_CALLEE
#endif

#ifdef __CUDA_ARCH__
#define MSHADOW_UNROLL _Pragma("unroll")
#define MSHADOW_ROLLED _Pragma("unroll 1")
#else
/// Unrolls the next loop in device code, so that the arrays it indexes stay in registers.
#define MSHADOW_UNROLL
/// Keeps the next loop of device code rolled, where unrolling would only cost registers.
#define MSHADOW_ROLLED
#endif
/// \endcond

/// Tensors, streams and the functions on them.
namespace mshadow {

/// The type of extents, strides and positions.
using index_t = MSHADOW_INDEX_TYPE;

/// The counter of an OpenMP loop.
using openmp_index_t = index_t;

#if defined(MXNET_USE_ILP64_LAPACKE) && MXNET_USE_ILP64_LAPACKE
using lapack_index_t = index_t;
#else
/// LAPACK's integer: `index_t` if `MXNET_USE_ILP64_LAPACKE` is set.
using lapack_index_t = int;
#endif

/// The element type of a tensor that names none.
using default_real_t = float;

/// Lazy expressions, and the protocol by which clients add their own.
namespace expr {}

/// Hash tables, optimizers and the other calls that dmlc/mshadow never had.
namespace kv {}

}  // namespace mshadow
