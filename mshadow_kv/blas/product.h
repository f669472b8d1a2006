/// \file
/// A batch of matrix products, and the loops that need no library for it.
#pragma once

#include "../exec/for_each.h"
#include "../expr/elementwise.h"

namespace mshadow::detail {

/// Row-major matrices that are `step` elements apart.
template <typename DType>
struct Factor {
  const DType* data;
  int64_t stride;
  bool transposed;
  int64_t step = 0;

  /// Of the matrix as the product uses it.
  MSHADOW_XINLINE int64_t down() const { return transposed ? 1 : stride; }
  MSHADOW_XINLINE int64_t across() const { return transposed ? stride : 1; }

  MSHADOW_XINLINE Accumulator<DType> operator()(int64_t item, int64_t y, int64_t x) const {
    return data[item * step + y * down() + x * across()];
  }
};

/// `c = alpha * a * b + beta * c` for each of `count` items, where `a` is `m` x `k` and `b` is `k`
/// x `n`. With a `beta` of 0, `c` is not read.
template <typename DType>
struct Product {
  using Real = Accumulator<DType>;

  int64_t m, n, k;
  Real alpha, beta;
  Factor<DType> a, b;
  DType* c;
  int64_t c_stride, c_step = 0, count = 1;

  MSHADOW_XINLINE void Save(int64_t item, int64_t y, int64_t x, Real sum) const {
    DType& out = c[item * c_step + y * c_stride + x];
    out = Round<DType>::Map(beta == 0 ? alpha * sum : alpha * sum + beta * static_cast<Real>(out));
  }

  /// Computes element `i` of all the results.
  MSHADOW_XINLINE void operator()(int64_t i) const {
    const int64_t item = i / (m * n), y = i / n % m, x = i % n;
    Real sum = 0;
    for (int64_t j = 0; j < k; ++j) sum += a(item, y, j) * b(item, j, x);
    Save(item, y, x, sum);
  }
};

template <typename DType>
void MultiplyPlainly(const Call<cpu>& /*call*/, const Product<DType>& p) {
  using Real = Accumulator<DType>;
  // A row of a tile fills half the SIMD registers, and a panel of `b` stays in the L1 cache.
  constexpr int64_t kRows = 64, kCols = 4 * kPacketSize<cpu, Real>, kDepth = 64;
  using Row = Packet<Real, kCols>;
  const int64_t down = CeilDiv(p.m, kRows), across = CeilDiv(p.n, kCols);
  ParallelFor(p.count * down * across, Min(p.m, kRows) * (p.k + 1) * 4,
              [&](int64_t begin, int64_t end) {
                for (int64_t tile = begin; tile < end; ++tile) {
                  const int64_t item = tile / (down * across), top = tile / across % down * kRows,
                                left = tile % across * kCols;
                  const int64_t rows = Min(kRows, p.m - top), cols = Min(kCols, p.n - left);
                  Row sums[kRows] = {}, panel[kDepth] = {};
                  for (int64_t first = 0; first < p.k; first += kDepth) {
                    const int64_t depth = Min(kDepth, p.k - first);
                    for (int64_t j = 0; j < depth; ++j) {
                      for (int64_t x = 0; x < cols; ++x)
                        panel[j][x] = p.b(item, first + j, left + x);
                    }
                    for (int64_t y = 0; y < rows; ++y) {
                      Row sum{};
                      for (int64_t j = 0; j < depth; ++j)
                        sum += panel[j] * p.a(item, top + y, first + j);
                      sums[y] += sum;
                    }
                  }
                  for (int64_t y = 0; y < rows; ++y) {
                    for (int64_t x = 0; x < cols; ++x) p.Save(item, top + y, left + x, sums[y][x]);
                  }
                }
              });
}

#if MSHADOW_CUDA_KERNELS
template <typename DType>
void MultiplyPlainly(const Call<gpu>& call, const Product<DType>& p) {
  ForEach(call, p.count * p.m * p.n, p);
}
#endif

}  // namespace mshadow::detail
