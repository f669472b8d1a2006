/// \file
/// Bounds from tensor cores. They multiply in TF32, which has a float's range and 10 of its bits,
/// so a bound is such a product plus the most by which it can be wrong.
#pragma once

#include "../exec/divider.h"
#include "../exec/launch.cuh"
#include "scorer.h"

namespace mshadow::detail {

struct BoundTuning {
  static constexpr int kThreads = 128;
  /// A warp multiplies this many tiles of 8 rows by as many of 8 queries, with 32 sums in a lane.
  static constexpr int kTiles = 4;
  static_assert(8 * kTiles == kQueryPadding && kStripRows % (8 * kTiles) == 0);
};

/// Turns an inexact product into a bound on a merit, in two parts: one for each row that is linear,
/// and one for the greatest of those.
struct MeritBound {
  /// Above any sum of squares that has underflowed, and below any whose products could overflow.
  static constexpr float kTiny = 1e-28F, kHuge = 1e37F;

  /// `factor * product + slope * Norm(query's squares) + offset`.
  struct Line {
    float factor, slope, offset;
  };

  kv::Metric metric;
  /// Relative to the product of the norms. Each operand loses under 2^-10, and each addition, here
  /// and in Scorer, a few 2^-24.
  float error;

  MeritBound(kv::Metric chosen, int64_t cols)
      : metric(chosen), error(0x1.1p-9F + static_cast<float>(cols) * 0x1p-21F) {}

  __device__ static float Norm(float squares) { return sqrtf(squares + kTiny); }

  __device__ Line OfRow(float squares) const {
    if (metric == kv::Metric::kDistance) return {2, 0, kTiny - (1 - error) * squares};
    const float factor = metric == kv::Metric::kCosine ? 1 / Scorer::CosineNorm(squares) : 1;
    return {factor, factor * error * Norm(squares), 0};
  }

  __device__ float Finish(float greatest, float query_squares) const {
    if (!(query_squares < kHuge)) return INFINITY;
    if (metric == kv::Metric::kDistance)
      return -sqrtf(Max((1 - error) * query_squares - greatest, 0.F));
    return metric == kv::Metric::kCosine ? greatest / Scorer::CosineNorm(query_squares) : greatest;
  }
};

/// Adds the product of 16 rows and 8 queries, of 8 elements each. Lane 4g + t gives two elements of
/// row g, the same two of row g + 8, and of query g. It has the sums of those rows with the queries
/// 2t and 2t + 1.
__device__ inline void MultiplyTile([[maybe_unused]] float (&upper_sums)[2],
                                    [[maybe_unused]] float (&lower_sums)[2],
                                    [[maybe_unused]] const float* upper,
                                    [[maybe_unused]] const float* lower,
                                    [[maybe_unused]] const float* query) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(upper_sums[0]), "+f"(upper_sums[1]), "+f"(lower_sums[0]), "+f"(lower_sums[1])
      : "r"(__float_as_uint(upper[0])), "r"(__float_as_uint(lower[0])),
        "r"(__float_as_uint(upper[1])), "r"(__float_as_uint(lower[1])),
        "r"(__float_as_uint(query[0])), "r"(__float_as_uint(query[1])));
#endif
}

/// A lane's share of the products of 32 rows and 32 queries, whose elements load in packets of `n`.
/// A sum does not depend on which lane has which column, so each loads neighbouring ones.
template <int n>
struct TileProducts {
  static constexpr int kTiles = BoundTuning::kTiles;
  static constexpr int kEach = Max(n, 2), kLoads = kEach / n;

  float sums[kTiles][kTiles][2] = {};  ///< By the tile of rows, that of queries, and the query.
  float squares[kTiles] = {};          ///< Of the lane's row in each tile.

  /// The rows from `top`, of which `last` is the last to be read, and `count` queries from `first`.
  __device__ TileProducts(const Scorer& scorer, int64_t top, int64_t last, int64_t first,
                          int count) {
    const int line = Lane() / 4;
    MSHADOW_ROLLED
    for (int64_t left = 0; left < scorer.rows.cols; left += 4 * kEach) {
      const int64_t x = left + Lane() % 4 * kEach;
      QuantizedMatrix<float>::Encoded<n> fetched[kTiles][kLoads] = {};
      ForEachLoad([&](int r, int l) {
        if (x + l < scorer.rows.cols)
          fetched[r][l] = scorer.rows.Fetch<n>(Min(top + 8 * r + line, last), x + l);
      });
      float elements[kTiles][kEach];
      ForEachLoad([&](int r, int l) {
        const Packet<float, n> decoded = fetched[r][l].Decode();
        MSHADOW_UNROLL
        for (int i = 0; i < n; ++i) {
          elements[r][l + i] = decoded[i];
          squares[r] += decoded[i] * decoded[i];
        }
      });
      MSHADOW_UNROLL
      for (int q = 0; q < kTiles; ++q) {
        if (8 * q < count)
          Multiply(elements, q, scorer.queries.Load<kEach>(first + 8 * q + line, x));
      }
    }
    MSHADOW_UNROLL
    for (float& sum : squares) sum = Lanes(2).Sum(sum);
  }

  template <typename Body>
  __device__ static void ForEachLoad(const Body& body) {
    MSHADOW_UNROLL
    for (int i = 0; i < kTiles * kLoads; ++i) body(i / kLoads, i % kLoads);
  }

  __device__ void Multiply(const float (&elements)[kTiles][kEach], int q,
                           const Packet<float, kEach>& query) {
    MSHADOW_UNROLL
    for (int i = 0; i < kEach; i += 2) {
      MSHADOW_UNROLL
      for (int r = 0; r < kTiles; r += 2)
        MultiplyTile(sums[r][q], sums[r + 1][q], elements[r] + i, elements[r + 1] + i, &query[i]);
    }
  }
};

/// Asks for all of some rows at once, so that the loads of their later columns find them in L2.
__device__ inline void PrefetchRows(const QuantizedMatrix<float>& rows, int64_t top,
                                    int64_t count) {
  constexpr int kLine = 128, kMostBytes = 1 << 14;  // More, for every warp, would not fit L2.
  const int64_t bytes = Min<int64_t>(count * rows.pitch, kMostBytes);
  for (int64_t at = Lane() * kLine; at < bytes; at += kWarpSize * kLine)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(rows.Row(top) + at));
}

/// A warp bounds one strip for 32 queries. The warps of a strip are neighbours, and share its
/// loads.
template <int n>
__global__ void __launch_bounds__(BoundTuning::kThreads)
    BoundKernel(Scorer scorer, MeritBound bound, Matrix<float> bounds, Divider warps_a_strip) {
  constexpr int kTiles = BoundTuning::kTiles, kRows = 8 * kTiles;
  const DivMod at = warps_a_strip(GlobalThread() / kWarpSize);
  if (at.quotient >= bounds.cols) return;
  const int64_t first = at.remainder * kQueryPadding, used = *scorer.extent - scorer.first;
  const auto count = static_cast<int>(Min<int64_t>(kQueryPadding, bounds.rows - first));
  const int line = Lane() / 4;
  const auto for_each_query = [&](const auto& body) {
    MSHADOW_UNROLL
    for (int i = 0; i < 2 * kTiles; ++i) {
      const int own = i / 2 * 8 + Lane() % 4 * 2 + i % 2;
      if (i / 2 * 8 < count) body(i / 2, i % 2, first + Min(own, count - 1), own < count);
    }
  };

  float greatest[kTiles][2];
  for_each_query([&](int q, int j, int64_t /*y*/, bool /*real*/) { greatest[q][j] = -INFINITY; });
  const int64_t end = Min((at.quotient + 1) * kStripRows, used);
  MSHADOW_ROLLED
  for (int64_t top = at.quotient * kStripRows; top < end; top += kRows) {
    if (first == 0) PrefetchRows(scorer.rows, scorer.first + top, Min<int64_t>(kRows, end - top));
    const TileProducts<n> products(scorer, scorer.first + top, scorer.first + end - 1, first,
                                   count);
    MeritBound::Line lines[kTiles];
    uint32_t unused = 0, huge = 0;
    MSHADOW_UNROLL
    for (int r = 0; r < kTiles; ++r) {
      lines[r] = bound.OfRow(products.squares[r]);
      unused |= uint32_t{!scorer.InUse(top + 8 * r + line)} << 8 * r;
      huge |= uint32_t{!(products.squares[r] < MeritBound::kHuge)} << 8 * r;
    }
    for_each_query([&](int q, int j, int64_t y, bool /*real*/) {
      const uint32_t skipped = unused | scorer.ExcludedAround(y, top) >> line;
      const float norm = MeritBound::Norm(scorer.query_squares[y]);
      float& most = greatest[q][j];
      if ((huge & ~skipped) != 0) most = INFINITY;
      MSHADOW_UNROLL
      for (int r = 0; r < kTiles; ++r) {
        const float own =
            lines[r].factor * products.sums[r][q][j] + (lines[r].slope * norm + lines[r].offset);
        if ((skipped >> 8 * r & 1) == 0) most = fmaxf(most, own);
      }
    });
  }

  for_each_query([&](int q, int j, int64_t y, bool real) {
    float most = greatest[q][j];
    for (int distance = 4; distance < kWarpSize; distance *= 2)
      most = fmaxf(most, __shfl_xor_sync(kWholeWarp, most, distance));
    if (real && line == 0)
      bounds.REval(y, at.quotient) = bound.Finish(most, scorer.query_squares[y]);
  });
}

/// For a GPU without TF32: the best merit itself, of a strip for a query.
struct BestOfStrip {
  Scorer scorer;
  Matrix<float> bounds;
  Divider queries;

  __device__ void operator()(int64_t i) const {
    const auto [strip, y] = queries(i);
    float best = -INFINITY;
    MSHADOW_ROLLED
    for (int64_t x = strip * kStripRows; x < (strip + 1) * kStripRows; ++x)
      best = Max(best, scorer.Merit(y, x));
    bounds.REval(y, strip) = best;
  }
};

/// A template, so that only a program that searches has the kernels.
template <int packet = Scorer::kPacket, typename Exact = BestOfStrip>
void BoundStrips(Call<gpu>& call, const Scorer& scorer, const Matrix<float>& bounds) {
  const auto kernel = scorer.packs ? BoundKernel<packet> : BoundKernel<Min(packet, 1)>;
  cudaFuncAttributes built{};
  call.Check(cudaFuncGetAttributes(&built, kernel));
  if (built.ptxVersion < 80)
    return ForEach(call, bounds.rows * bounds.cols, Exact{scorer, bounds, Divider(bounds.rows)});
  const int64_t warps_a_strip = CeilDiv(bounds.rows, kQueryPadding);
  const int64_t blocks = CeilDiv(bounds.cols * warps_a_strip * kWarpSize, BoundTuning::kThreads);
  Launch(call, kernel, {blocks, BoundTuning::kThreads}, scorer,
         MeritBound(scorer.metric, scorer.rows.cols), bounds, Divider(warps_a_strip));
}

}  // namespace mshadow::detail
