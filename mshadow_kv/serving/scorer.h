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

/// More queries at a time would gain little, as their products outlast the reading of the rows.
inline constexpr int64_t kMostQueries = 256;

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
  /// The elements that are loaded at a time, and the sums that are kept apart: the GPU's widest
  /// access of halves, and enough codes to fill a register of the CPU.
  static constexpr int kPacket = 8, kCpuPacket = 16;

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

  MSHADOW_XINLINE QuantizedMatrix<float> RowAt(int64_t x) const {
    return {rows.Row(first + x), 1, rows.cols, 0, rows.type};
  }

  /// NaN for a row that is not to be found.
  MSHADOW_XINLINE float Merit(int64_t y, int64_t x) const {
    return InUse(x) ? Merit(y, x, RowAt(x)) : NAN;
  }

  /// The same for a row that is in use, given a `row` that decodes as it does.
  MSHADOW_XINLINE float Merit(int64_t y, int64_t x, const QuantizedMatrix<float>& row) const {
    if ((ExcludedAround(y, x) >> (x & 31) & 1) != 0) return NAN;
    const float* query = queries.Row(y);
    if (metric == kv::Metric::kDistance) return -sqrtf(Sum<Term::kApart>(row, packs, query));
    const float product = Sum<Term::kProduct>(row, packs, query);
    if (metric == kv::Metric::kInnerProduct) return product;
    const float squares = Sum<Term::kSquare>(row, packs, query);
    return product / (CosineNorm(squares) * CosineNorm(query_squares[y]));
  }

  MSHADOW_XINLINE static float CosineNorm(float squares) { return Max(sqrtf(squares), 1e-12F); }

 private:
  /// Of an element of a row and that of a query: their product, the first's square, or the square
  /// of their difference.
  enum class Term { kProduct, kSquare, kApart };

  /// Out of line, so that no caller's compiler rounds it differently: ties depend on every bit. Its
  /// arguments are values, which the GPU passes in registers.
  template <Term term>
  MSHADOW_XOUTLINE static float Sum(QuantizedMatrix<float> row, bool packs, const float* query) {
    const auto add = [](auto& sum, auto element, auto own) {
      const auto factor = term == Term::kApart ? element - own : element;
      sum += factor * (term == Term::kProduct ? own : factor);
    };
#ifdef __CUDA_ARCH__
    float sums[4] = {};
    row.ForEachPacket<kPacket>(0, packs, [&](const auto& elements, int64_t x) {
      const auto own = LoadPacket<kPacket>(query + x);
      MSHADOW_UNROLL
      for (int i = 0; i < kPacket; ++i) add(sums[i % 4], elements[i], own[i]);
    });
#else
    // g++ -O2 would keep an array of sums on the stack.
    using Floats = float __attribute__((vector_size(16)));
    Floats a{}, b{}, c{}, d{};
    const auto load = [](const float* unaligned) {
      Floats floats;
      memcpy(&floats, unaligned, sizeof(floats));
      return floats;
    };
    const auto add_packet = [&](const float* elements, int64_t x) {
      add(a, load(elements), load(query + x));
      add(b, load(elements + 4), load(query + x + 4));
      add(c, load(elements + 8), load(query + x + 8));
      add(d, load(elements + 12), load(query + x + 12));
    };
    if (row.type == kv::RowType::kFloat32 && row.cols % kCpuPacket == 0) {
      for (int64_t x = 0; x < row.cols; x += kCpuPacket)
        add_packet(reinterpret_cast<const float*>(row.data) + x, x);
    } else {
      row.ForEachPacket<kCpuPacket>(
          0, packs, [&](const auto& elements, int64_t x) { add_packet(elements.item, x); });
    }
    const Floats sums = (a + b) + (c + d);
#endif
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
  }
};

}  // namespace detail
}  // namespace mshadow
