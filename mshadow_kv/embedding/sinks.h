/// \file
/// The plain last steps of a segment sum.
#pragma once

#include <cmath>

#include "piece.h"

namespace mshadow::detail {

/// A sink that adds each total to its row.
template <typename DType>
struct AddToRows {
  Matrix<DType> dst;

  MSHADOW_XINLINE AddToRows Ready() const { return *this; }

  template <typename Device>
  Access Bind(Binder<Device>& binder) const {
    return dst.Bind(binder);
  }

  template <int n, typename Sum>
  MSHADOW_XINLINE void Finish(const Lanes& lanes, const Columns& columns, const Run& run,
                              const Sum& sum) const {
    static_assert(std::is_same_v<decltype(sum(0, Width<1>())), Packet<Accumulator<DType>, 1>>,
                  "the element types differ: convert with tcast");
    lanes.ForEachPacket<n>(columns, [&](int64_t x, auto width) {
      // Source rows may be read again, as a bag's are, and so should stay in the cache.
      DType* at = dst.Row(run.row) + x;
      const auto old = LoadPacket<decltype(width)::kItems, Use::kOnce>(at);
      auto total = sum(x, width);
      total += CastPacket<Accumulator<DType>>(old);
      StorePacket<Use::kOnce>(at, CastPacket<DType>(total));
    });
  }
};

/// A bag's result, from its sum and what that is divided by.
template <typename DType, typename Acc, int n>
MSHADOW_XINLINE Packet<DType, n> Divided(Packet<Acc, n> total, uint32_t count) {
  if (count > 1) {
    MSHADOW_UNROLL
    for (int i = 0; i < n; ++i) total[i] /= count;
  }
  return CastPacket<DType>(total);
}

/// A sink that stores each total in its row, divided by `divisor(run)`.
template <typename DType, typename Divisor>
struct StoreRows {
  Matrix<DType> dst;
  Divisor divisor;

  MSHADOW_XINLINE StoreRows Ready() const { return *this; }

  template <typename Device>
  Access Bind(Binder<Device>& binder) const {
    return dst.Bind(binder);
  }

  template <int n, typename Sum>
  MSHADOW_XINLINE void Finish(const Lanes& lanes, const Columns& columns, const Run& run,
                              const Sum& sum) const {
    const uint32_t count = divisor(run);
    lanes.ForEachPacket<n>(columns, [&](int64_t x, auto width) {
      dst.Store(run.row, x, Divided<DType>(sum(x, width), count));
    });
  }
};

/// A sink that stores each total's norm at the position of its first term.
template <typename Real>
struct StoreNorms {
  Real* dst;
  const uint32_t* positions;
  Real order;  ///< Positive, or infinite.

  template <int n, typename Sum>
  MSHADOW_XINLINE void Finish(const Lanes& lanes, const Columns& columns, const Run& run,
                              const Sum& sum) const {
    const bool is_maximum = order == INFINITY;
    const auto join = [&](Real a, Real b) { return !is_maximum ? a + b : a < b || b != b ? b : a; };
    Real own = 0;
    lanes.ForEachPacket<n>(columns, [&](int64_t x, auto width) {
      const auto total = sum(x, width);
      MSHADOW_UNROLL
      for (int i = 0; i < decltype(width)::kItems; ++i)
        own = join(own, Power(std::fabs(total[i]), is_maximum ? 1 : order));
    });
    const Real all = lanes.Reduce(own, join);
    if (lanes.leader()) dst[positions[run.begin]] = Power(all, is_maximum ? 1 : 1 / order);
  }

  MSHADOW_XINLINE static Real Power(Real base, Real exponent) {
    if (exponent == 2) return base * base;
    if (exponent == Real{0.5}) return std::sqrt(base);
    return exponent == 1 ? base : std::pow(base, exponent);
  }
};

struct Undivided {
  MSHADOW_XINLINE uint32_t operator()(const Run& /*run*/) const { return 1; }
};

}  // namespace mshadow::detail
