/// \file
/// How well a table's row answers a query.
#pragma once

#include <cmath>

#include "../embedding/quantized_rows.h"
#include "../exec/for_each_row.h"
#include "../table/column.h"

namespace mshadow {
namespace kv {

/// What makes a row near to a query.
enum class Metric {
  kInnerProduct,  ///< The greatest inner product.
  kCosine,        ///< The greatest inner product over both norms, each taken as 10^-12 at least.
  kDistance,      ///< The least Euclidean distance.
};

}  // namespace kv

namespace detail {

/// A *strip* is this many neighbouring rows, which have one bound for each query. Longer ones would
/// save scratch, and leave more rows to be scored a second time.
inline constexpr int kStripRows = 64;

/// Queries are padded with zeros to a multiple of this, in number and in length.
inline constexpr int kQueryPadding = 32;

/// A body for ForEachRow() that copies a query to its padded row, and notes its sum of squares.
template <typename DType>
struct PadQuery {
  Matrix<DType> given;
  Matrix<float> padded;
  float* squares;

  MSHADOW_XINLINE void operator()(const Lanes& lanes, int64_t y) const {
    float sum = 0;
    lanes.ForEachPacket<1>({padded.cols, 0}, [&](int64_t x, auto /*width*/) {
      const float element =
          y < given.rows && x < given.cols ? static_cast<float>(given.Eval(y, x)) : 0;
      padded.REval(y, x) = element;
      sum += element * element;
    });
    sum = lanes.Sum(sum);
    if (lanes.leader()) squares[y] = sum;
  }
};

/// Some queries, and the table's rows from `first` on, which it numbers from there. A *merit* is a
/// score with the sign that makes more better.
struct Scorer {
  /// The elements that are loaded at a time, and the sums that are kept apart.
  static constexpr int kPacket = 8;

  QuantizedMatrix<float> rows;
  bool packs;
  const int32_t *extent, *holes;  ///< Those of the table's Occupancy.
  Column<uint64_t> last_steps;
  int64_t first;

  kv::Metric metric;
  Matrix<float> queries;
  const float* query_squares;
  Matrix<uint32_t> excluded{};  ///< A bit for each query and row; null if none is set.

  MSHADOW_XINLINE bool InUse(int64_t x) const {
    return first + x < *extent && (*holes == 0 || last_steps[first + x] != 0);
  }

  /// The bits of query `y` for 32 rows, from row `x` rounded down to a multiple of that.
  MSHADOW_XINLINE uint32_t ExcludedAround(int64_t y, int64_t x) const {
    return excluded.data != nullptr ? excluded.Eval(y, x >> 5) : 0;
  }

  /// NaN for a row that is not to be found.
  MSHADOW_XINLINE float Merit(int64_t y, int64_t x) const {
    return InUse(x) && (ExcludedAround(y, x) >> (x & 31) & 1) == 0 ? MeritOf(*this, y, first + x)
                                                                   : NAN;
  }

  MSHADOW_XINLINE static float CosineNorm(float squares) { return Max(sqrtf(squares), 1e-12F); }

 private:
  /// Out of line, so that no caller's compiler rounds it differently: ties depend on every bit.
  MSHADOW_XOUTLINE static float MeritOf(const Scorer& self, int64_t y, int64_t row) {
    const bool distance = self.metric == kv::Metric::kDistance;
    Packet<float, kPacket> products{}, squares{};
    MSHADOW_ROLLED
    for (int64_t x = 0; x < self.rows.cols; x += kPacket) {
      const auto query = self.queries.Load<kPacket>(y, x);
      const auto elements = self.ElementsAt(row, x);
      const auto centre = distance ? query : Packet<float, kPacket>{};
      MSHADOW_UNROLL
      for (int i = 0; i < kPacket; ++i) {
        const float apart = elements[i] - centre[i];
        products[i] += elements[i] * query[i];
        squares[i] += apart * apart;
      }
    }
    for (int i = 1; i < kPacket; ++i) products[0] += products[i], squares[0] += squares[i];
    if (distance) return -sqrtf(squares[0]);
    if (self.metric == kv::Metric::kInnerProduct) return products[0];
    return products[0] / (CosineNorm(squares[0]) * CosineNorm(self.query_squares[y]));
  }

  MSHADOW_XINLINE Packet<float, kPacket> ElementsAt(int64_t row, int64_t x) const {
    if (packs && x + kPacket <= rows.cols) return rows.Load<kPacket>(row, x);
    Packet<float, kPacket> elements;
    MSHADOW_UNROLL
    for (int i = 0; i < kPacket; ++i) elements[i] = x + i < rows.cols ? rows.Eval(row, x + i) : 0;
    return elements;
  }
};

}  // namespace detail
}  // namespace mshadow
