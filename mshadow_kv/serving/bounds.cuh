/// \file
/// Bounds from tensor cores. They multiply halves, so a bound is such a product plus the most by
/// which it can be wrong. Queries, and rows that a half might not hold, are scaled to length 1.
#pragma once

#include "../exec/divider.h"
#include "../exec/launch.cuh"
#include "scorer.h"

namespace mshadow::detail {

struct BoundTuning {
  /// Three blocks leave a thread 168 registers, and keep enough loads in flight.
  static constexpr int kWarps = 4, kBlocksEach = 3;
  /// A warp holds 4 tiles of 8 rows, and 4 steps of 32 columns, in 64 registers of each lane.
  static constexpr int kTiles = 4, kRows = 8 * kTiles, kSteps = 4, kStep = 4 * Scorer::kPacket;
  /// It multiplies those by this many queries at a time.
  static constexpr int kQueries = 16;
  static_assert(kQueryPadding % kQueries == 0 && kQueryPadding % kStep == 0);
  static_assert(kRows == kWarpSize && kStripRows % kRows == 0);
};

/// Turns the inexact product of a row and a query of length 1 into a bound on their merit.
struct MeritBound {
  /// Above any sum of squares that has underflowed, and below any whose products could overflow.
  static constexpr float kTiny = 1e-28F, kHuge = 1e37F;
  /// Below the square of the largest half, which a decoded element may exceed.
  static constexpr float kHugeForHalves = 4e9F;

  /// `(factor * product + margin) * Norm(query's squares) + offset`, which Finish() takes.
  struct Line {
    float factor, margin, offset;
  };

  kv::Metric metric;
  /// Relative to the product of the norms. Each operand loses 2^-11 at most, and each addition,
  /// here and in Scorer, a few 2^-24.
  float error;

  MeritBound(kv::Metric chosen, int64_t cols)
      : metric(chosen), error(0x1.1p-10F + static_cast<float>(cols) * 0x1p-21F) {}

  __device__ static float Norm(float squares) { return sqrtf(squares + kTiny); }

  __device__ Line OfRow(float squares, bool is_scaled) const {
    if (!(squares < (is_scaled ? kHuge : kHugeForHalves))) return {0, INFINITY, 0};
    const float scale = is_scaled ? Norm(squares) : 1;
    if (metric == kv::Metric::kDistance) return {2 * scale, 0, kTiny - (1 - error) * squares};
    const float factor = metric == kv::Metric::kCosine ? 1 / Scorer::CosineNorm(squares) : 1;
    return {factor * scale, factor * error * Norm(squares), 0};
  }

  __device__ float Finish(float greatest, float query_squares) const {
    if (!(query_squares < kHuge)) return INFINITY;
    if (metric == kv::Metric::kDistance)
      return -sqrtf(Max((1 - error) * query_squares - greatest, 0.F));
    return metric == kv::Metric::kCosine ? greatest / Scorer::CosineNorm(query_squares) : greatest;
  }
};

__device__ inline uint32_t PackHalves(float low, float high) {
#if __CUDA_ARCH__ >= 800
  uint32_t pair = 0;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return FloatToHalf(low) | uint32_t{FloatToHalf(high)} << 16;
#endif
}

/// Adds the product of 16 queries and 8 rows, of 16 elements each. Lane 4g + t gives four elements
/// of row g, and the same four of the queries g and g + 8, whose pairs alternate. It has the sums
/// of those queries with the rows 2t and 2t + 1.
__device__ inline void MultiplyTile([[maybe_unused]] float (&sums)[2][2],
                                    [[maybe_unused]] const uint4& queries,
                                    [[maybe_unused]] const uint32_t* row) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0][0]), "+f"(sums[0][1]), "+f"(sums[1][0]), "+f"(sums[1][1])
      : "r"(queries.x), "r"(queries.y), "r"(queries.z), "r"(queries.w), "r"(row[0]), "r"(row[1]));
#endif
}

/// The queries as MultiplyTile() takes them: for each 16 of them, for each half of a step, a packet
/// for each lane. A sum does not depend on which lane has which column, so each has neighbours.
struct QueryTiles {
  uint4* packets;
  float* norms;
  Divider per_tile;

  __device__ const uint4* Of(int64_t y, int64_t left) const {
    return packets + y / BoundTuning::kQueries * per_tile.divisor() + 2 * left + Lane();
  }
};

/// Item `i` fills one of their packets.
struct PackQueries {
  Scorer scorer;
  QueryTiles tiles;

  __device__ void operator()(int64_t i) const {
    const DivMod at = tiles.per_tile(i);
    const int64_t half = at.remainder / kWarpSize, lane = at.remainder % kWarpSize;
    const int64_t x = half / 2 * BoundTuning::kStep + lane % 4 * Scorer::kPacket + half % 2 * 4;
    const auto pair = [&](int below, int right) {
      const int64_t y = at.quotient * BoundTuning::kQueries + lane / 4 + below;
      const float norm = MeritBound::Norm(scorer.query_squares[y]);
      if (x + right == 0) tiles.norms[y] = norm;
      const float* elements = scorer.queries.Row(y) + x + right;
      return PackHalves(elements[0] / norm, elements[1] / norm);
    };
    tiles.packets[i] = {pair(0, 0), pair(8, 0), pair(0, 2), pair(8, 2)};
  }
};

/// A lane's share of a warp's rows, as halves. Its elements load in packets if the table `packs`.
template <kv::RowType type, bool packs>
class HeldRows : BoundTuning {
 public:
  static constexpr bool kScaled = type == kv::RowType::kFloat32 || type == kv::RowType::kBfloat16;
  static constexpr int kColumns = kSteps * kStep;

  /// The rows from `top` on. Those past `last` repeat it.
  __device__ HeldRows(const QuantizedMatrix<float>& rows, int64_t top, int64_t last)
      : rows_(rows.As(type)), top_(top + Lane() / 4), last_(last) {
    // Rows that are held whole and as they are give their squares on the way.
    const bool at_once = !kScaled && whole();
    MSHADOW_ROLLED
    for (int64_t left = 0; left < rows.cols && !at_once; left += kColumns) Read<true, false>(left);
    if (at_once) Read<true, true>(0);
    MSHADOW_UNROLL
    for (int r = 0; r < kTiles; ++r) {
      const float squares = Lanes(2).Sum(factors_[r]);
      if (Lane() % 4 == r) squares_ = squares;
      if (kScaled) factors_[r] = 1 / MeritBound::Norm(squares);
    }
    if (kScaled && whole()) Read<false, true>(0);
  }

  /// Lane 4g + t looks after row g of tile t.
  __device__ static int OwnRow() { return Lane() % 4 * 8 + Lane() / 4; }
  __device__ float squares() const { return squares_; }

  /// Adds the products with the queries from `y` on.
  __device__ void Multiply(float (&sums)[kTiles][2][2], const QueryTiles& queries, int64_t y) {
    MSHADOW_ROLLED
    for (int64_t left = 0; left < rows_.cols; left += kColumns) {
      if (!whole()) Read<false, true>(left);
      const uint4* packets = queries.Of(y, left);
      const int count = static_cast<int>(Min<int64_t>(kColumns, rows_.cols - left));
      MSHADOW_UNROLL
      for (int half = 0; half < 2 * kSteps; ++half) {
        // Past the end, the rows are zeros.
        const uint4 query = __ldg(packets + (half / 2 * kStep < count ? half : 0) * kWarpSize);
        MSHADOW_UNROLL
        for (int r = 0; r < kTiles; ++r) MultiplyTile(sums[r], query, &halves_[r][2 * half]);
      }
    }
  }

 private:
  static constexpr int kPacket = Scorer::kPacket;

  __device__ bool whole() const { return rows_.cols <= kColumns; }

  /// Zeros past the row's end, with no branch that would hold up the next load.
  template <int n>
  __device__ Packet<float, n> Load(int64_t y, int x) const {
    const auto cols = static_cast<int>(rows_.cols);
    const auto packet = rows_.Fetch<n>(y, Min(x, cols - n));
    return (x < cols ? packet : rows_.Zeros<n>()).Decode();
  }

  template <bool adds_squares, bool holds>
  __device__ void Read(int64_t left) {
    MSHADOW_UNROLL
    for (int i = 0; i < kTiles * kSteps; ++i) {
      const int r = i / kSteps, step = i % kSteps;
      const int64_t y = Min(top_ + 8 * r, last_);
      const int x = static_cast<int>(left) + step * kStep + Lane() % 4 * kPacket;
      Packet<float, kPacket> elements;
      if constexpr (packs) elements = Load<kPacket>(y, x);
      MSHADOW_UNROLL
      for (int k = 0; k < kPacket; ++k) {
        if constexpr (!packs) elements[k] = Load<1>(y, x + k)[0];
        if (adds_squares) factors_[r] += elements[k] * elements[k];
      }
      if (holds && kScaled) elements = elements * factors_[r];
      MSHADOW_UNROLL
      for (int k = 0; k < kPacket && holds; k += 2)
        halves_[r][(step * kPacket + k) / 2] = PackHalves(elements[k], elements[k + 1]);
    }
  }

  QuantizedMatrix<float> rows_;
  int64_t top_, last_;
  float squares_ = 0;
  float factors_[kTiles] = {};  ///< At first, the sums of the lane's squares.
  uint32_t halves_[kTiles][kColumns / 8];
};

/// Raises `greatest` for each query by the rows from `top` on, which end at `end`.
template <kv::RowType type, bool packs>
__device__ void BoundRows(const Scorer& scorer, const MeritBound& bound, const QueryTiles& queries,
                          int count, int64_t top, int64_t end, float* greatest) {
  using Rows = HeldRows<type, packs>;
  constexpr int kTiles = BoundTuning::kTiles;
  const bool in_use = scorer.InUse(top + Rows::OwnRow());
  Rows rows(scorer.rows, scorer.first + top, scorer.first + end - 1);
  const auto own =
      in_use ? bound.OfRow(rows.squares(), Rows::kScaled) : MeritBound::Line{0, 0, -INFINITY};
  // One margin for all saves an operation on each product.
  const float margin = Lanes(5).Reduce(own.margin, [](float a, float b) { return fmaxf(a, b); });
  float factors[kTiles][2], offsets[kTiles][2];
  MSHADOW_UNROLL
  for (int i = 0; i < 2 * kTiles; ++i) {
    const int owner = Lane() % 4 * 8 + i % 2 * 4 + i / 2;
    factors[i / 2][i % 2] = __shfl_sync(kWholeWarp, own.factor, owner);
    offsets[i / 2][i % 2] = __shfl_sync(kWholeWarp, own.offset, owner);
  }

  MSHADOW_ROLLED
  for (int first = 0; first < count; first += BoundTuning::kQueries) {
    float sums[kTiles][2][2] = {};
    rows.Multiply(sums, queries, first);
    MSHADOW_UNROLL
    for (int q = 0; q < 2; ++q) {
      const int y = first + 8 * q + Lane() / 4;
      const uint32_t excluded = scorer.ExcludedAround(Min(y, count - 1), top) >> Lane() % 4 * 2;
      const float norm = __ldg(queries.norms + y);
      float most = -INFINITY;
      MSHADOW_UNROLL
      for (int i = 0; i < 2 * kTiles; ++i) {
        const int r = i / 2, j = i % 2;
        const float merit = sums[r][q][j] * factors[r][j] * norm + offsets[r][j];
        if ((excluded >> (8 * r + j) & 1) == 0) most = fmaxf(most, merit);
      }
      most = fmaxf(most, __shfl_xor_sync(kWholeWarp, most, 1));
      most = fmaxf(most, __shfl_xor_sync(kWholeWarp, most, 2));
      if (Lane() % 4 == 0)
        greatest[y] = fmaxf(greatest[y], margin < INFINITY ? most + margin * norm : margin);
    }
  }
}

/// A warp bounds one strip for every query.
template <kv::RowType type, bool packs>
__global__ void __launch_bounds__(BoundTuning::kWarps* kWarpSize, BoundTuning::kBlocksEach)
    BoundKernel(Scorer scorer, MeritBound bound, QueryTiles queries, Matrix<float> bounds) {
  __shared__ float greatest[BoundTuning::kWarps][kMostQueries];
  const int64_t strip = GlobalThread() / kWarpSize;
  if (strip >= bounds.cols) return;
  const auto count = static_cast<int>(bounds.rows);
  float* own = greatest[Warp()];
  for (int y = Lane(); y - Lane() < count; y += kWarpSize) own[y] = -INFINITY;
  __syncwarp();
  const int64_t end = Min((strip + 1) * kStripRows, *scorer.extent - scorer.first);
  MSHADOW_ROLLED
  for (int64_t top = strip * kStripRows; top < end; top += BoundTuning::kRows)
    BoundRows<type, packs>(scorer, bound, queries, count, top, end, own);
  __syncwarp();
  MSHADOW_ROLLED
  for (int y = Lane(); y < count; y += kWarpSize)
    bounds.REval(y, strip) = bound.Finish(own[y], scorer.query_squares[y]);
}

/// For a GPU before Ampere: the best merit itself, of a strip for a query.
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
template <typename Exact = BestOfStrip, typename Pack = PackQueries>
void BoundStrips(Call<gpu>& call, const Scorer& scorer, const Matrix<float>& bounds) {
  const auto kernel = WithRowType(scorer.rows.type, [&](auto known) {
    constexpr kv::RowType kType = decltype(known)::value;
    return scorer.packs ? BoundKernel<kType, true> : BoundKernel<kType, false>;
  });
  cudaFuncAttributes built{};
  call.Check(cudaFuncGetAttributes(&built, kernel));
  if (built.ptxVersion < 80)
    return ForEach(call, bounds.rows * bounds.cols, Exact{scorer, bounds, Divider(bounds.rows)});
  const ScratchScope::Frame frame(call);
  const int64_t packets = scorer.queries.rows * scorer.queries.cols / Scorer::kPacket;
  const QueryTiles queries{call.Scratch<uint4>(packets), call.Scratch<float>(scorer.queries.rows),
                           Divider(BoundTuning::kQueries * scorer.queries.cols / Scorer::kPacket)};
  ForEach(call, packets, Pack{scorer, queries});
  Launch(call, kernel, {CeilDiv(bounds.cols, BoundTuning::kWarps), BoundTuning::kWarps * kWarpSize},
         scorer, MeritBound(scorer.metric, scorer.rows.cols), queries, bounds);
}

}  // namespace mshadow::detail
