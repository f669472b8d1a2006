/// \file
/// Products by CBLAS and cuBLAS, where they can.
#pragma once

#include "../core/type_flag.h"
#include "product.h"

#if MSHADOW_USE_CBLAS
extern "C" {
#include <cblas.h>
}
#endif
#if MSHADOW_CUDA_KERNELS
#include <cublas_v2.h>
#endif

namespace mshadow::detail {

#if MSHADOW_USE_CBLAS
template <typename Real, typename Gemm, typename Gemv>
void MultiplyByCblas(const Product<Real>& p, Gemm gemm, Gemv gemv) {
  const auto order = [](bool transposed) { return transposed ? CblasTrans : CblasNoTrans; };
  for (int64_t i = 0; i < p.count; ++i) {
    const Real *a = p.a.data + i * p.a.step, *b = p.b.data + i * p.b.step;
    Real* c = p.c + i * p.c_step;
    // gemm would copy the matrix that gemv only reads.
    const auto by_vector = [&](bool flipped, int64_t length, const Real* matrix, int64_t stride,
                               const Real* vector, int64_t step, int64_t c_step) {
      gemv(CblasRowMajor, order(flipped), flipped ? p.k : length, flipped ? length : p.k, p.alpha,
           matrix, stride, vector, step, p.beta, c, c_step);
    };
    if (p.m == 1) {
      by_vector(!p.b.transposed, p.n, b, p.b.stride, a, p.a.across(), 1);
    } else if (p.n == 1) {
      by_vector(p.a.transposed, p.m, a, p.a.stride, b, p.b.down(), p.c_stride);
    } else {
      gemm(CblasRowMajor, order(p.a.transposed), order(p.b.transposed), p.m, p.n, p.k, p.alpha, a,
           p.a.stride, b, p.b.stride, p.beta, c, p.c_stride);
    }
  }
}
#endif

/// Returns false, having done nothing, if the product is not one for the device's library.
template <typename DType>
bool MultiplyByLibrary(const Call<cpu>& /*call*/, [[maybe_unused]] const Product<DType>& p) {
#if MSHADOW_USE_CBLAS
  if constexpr (std::is_same_v<DType, float> || std::is_same_v<DType, double>) {
    if ((p.m | p.n | p.k | p.a.stride | p.b.stride | p.c_stride) > kHighest<int32_t>) return false;
    if constexpr (std::is_same_v<DType, float>) {
      MultiplyByCblas(p, cblas_sgemm, cblas_sgemv);
    } else {
      MultiplyByCblas(p, cblas_dgemm, cblas_dgemv);
    }
    return true;
  }
#endif
  return false;
}

#if MSHADOW_CUDA_KERNELS
template <typename DType>
bool MultiplyByLibrary(const Call<gpu>& call, const Product<DType>& p) {
  if constexpr (kIsReal<DType>) {
    const auto check = [&](cublasStatus_t status) {
      call.Require(status == CUBLAS_STATUS_SUCCESS, "cuBLAS: ", cublasGetStatusString(status));
    };
    call.LockStream();
    Stream<gpu>* stream = call.stream();
    if (stream->blas_handle_ownership_ == Stream<gpu>::NoHandle) stream->CreateBlasHandle();
    cublasHandle_t handle = stream->blas_handle_;
    check(cublasSetStream(handle, call.cuda_stream()));
    // By default cuBLAS may add the parts of a long sum in half.
    cublasMath_t mode{};
    check(cublasGetMathMode(handle, &mode));
    check(cublasSetMathMode(handle, static_cast<cublasMath_t>(
                                        mode | CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION)));
    const auto order = [](bool transposed) { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
    constexpr cudaDataType_t kType = DataType<DType>::kCudaFlag;
    // It is column-major, so it sees every matrix transposed, and takes `b` first.
    const cublasStatus_t status = cublasGemmStridedBatchedEx_64(
        handle, order(p.b.transposed), order(p.a.transposed), p.n, p.m, p.k, &p.alpha, p.b.data,
        kType, p.b.stride, p.b.step, p.a.data, kType, p.a.stride, p.a.step, &p.beta, p.c, kType,
        p.c_stride, p.c_step, p.count, sizeof(DType) == 8 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
        CUBLAS_GEMM_DEFAULT);
    check(cublasSetMathMode(handle, mode));
    check(status);
  }
  return kIsReal<DType>;
}
#endif

template <typename Device, typename DType>
void Multiply(const Call<Device>& call, const Product<DType>& p) {
  if (p.count == 0 || p.m == 0 || p.n == 0) return;
  // The libraries differ on whether an empty sum still scales `c`.
  if (p.k == 0 || !MultiplyByLibrary(call, p)) MultiplyPlainly(call, p);
}

}  // namespace mshadow::detail
