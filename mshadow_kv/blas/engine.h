/// \file
/// Products of raw memory, in the manner of BLAS.
#pragma once

#include "libraries.h"

namespace mshadow::expr {

/// BLAS's calls on column-major memory of `Device`, with a stream first and a `bool` for each
/// transposition. They do not wait, and throw Error for a negative size, or a leading dimension or
/// increment that is too small.
template <typename Device, typename DType = default_real_t>
struct BLASEngine {
  /// Does nothing: each call takes its stream.
  static void SetStream(Stream<Device>* /*stream*/) {}

  /// `C = alpha * op(A) * op(B) + beta * C`, where `op(A)` is `m` x `k` and `op(B)` is `k` x `n`.
  static void gemm(Stream<Device>* stream, bool transa, bool transb, int64_t m, int64_t n,
                   int64_t k, DType alpha, const DType* A, int64_t lda, const DType* B, int64_t ldb,
                   DType beta, DType* C, int64_t ldc) {
    batched_gemm(stream, transa, transb, m, n, k, alpha, A, lda, B, ldb, beta, C, ldc, 1);
  }

  /// gemm() for `count` matrices each, which are `m * k`, `k * n` and `m * n` elements apart. The
  /// last argument, a workspace, is not used.
  static void batched_gemm(Stream<Device>* stream, bool transa, bool transb, int64_t m, int64_t n,
                           int64_t k, DType alpha, const DType* A, int64_t lda, const DType* B,
                           int64_t ldb, DType beta, DType* C, int64_t ldc, int64_t count,
                           DType** /*workspace*/ = nullptr) {
    const detail::Call<Device> call("BLASEngine", stream);
    call.Require((m | n | k | count) >= 0, "a size is negative: ", count, " of ", m, " x ", n,
                 " x ", k);
    call.Require(lda >= (transa ? k : m) && ldb >= (transb ? n : k) && ldc >= m,
                 "leading dimensions or increments ", lda, ", ", ldb, " and ", ldc,
                 " are too small for ", m, " x ", n, " x ", k);
    // In row-major terms every matrix is transposed, and so the factors change places.
    detail::Multiply(call, detail::Product<DType>{n,
                                                  m,
                                                  k,
                                                  alpha,
                                                  beta,
                                                  {B, ldb, transb, k * n},
                                                  {A, lda, transa, m * k},
                                                  C,
                                                  ldc,
                                                  m * n,
                                                  count});
  }

  /// `Y = alpha * op(A) * X + beta * Y`, where `A` is `m` x `n`.
  static void gemv(Stream<Device>* stream, bool trans, int64_t m, int64_t n, DType alpha,
                   const DType* A, int64_t lda, const DType* X, int64_t incX, DType beta, DType* Y,
                   int64_t incY) {
    gemm(stream, false, !trans, 1, trans ? n : m, trans ? m : n, alpha, X, incX, A, lda, beta, Y,
         incY);
  }

  /// `A += alpha * X * transpose(Y)`, where `A` is `m` x `n`.
  static void ger(Stream<Device>* stream, int64_t m, int64_t n, DType alpha, const DType* X,
                  int64_t incX, const DType* Y, int64_t incY, DType* A, int64_t lda) {
    gemm(stream, true, false, m, n, 1, alpha, X, incX, Y, incY, DType(1), A, lda);
  }

  /// `*result` = the sum of `n` products, where `result` is memory of `Device`.
  static void dot(Stream<Device>* stream, int64_t n, const DType* X, int64_t incX, const DType* Y,
                  int64_t incY, DType* result) {
    gemm(stream, false, true, 1, 1, n, DType(1), X, incX, Y, incY, DType(0), result, 1);
  }
};

}  // namespace mshadow::expr
