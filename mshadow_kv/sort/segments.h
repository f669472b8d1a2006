/// \file
/// The ways in which a list is cut into segments.
#pragma once

#include "../core/ids.h"
#include "../exec/prefetch.h"

namespace mshadow::detail {

/// Segment `s` is items [offset(s), offset(s + 1)). There are `most` at most.
template <typename Offset>
struct OffsetSegments {
  static_assert(std::is_integral_v<Offset>, "offsets must be integers");

  const Offset* offsets;
  int64_t most;
  const uint32_t* counted = nullptr;  ///< Their number, where only the device knows it.

  MSHADOW_XINLINE int64_t count() const { return counted != nullptr ? *counted : most; }
  MSHADOW_XINLINE int64_t offset(int64_t s) const { return ToInt64(offsets[s]); }
  MSHADOW_XINLINE void Prefetch(int64_t s) const { PrefetchSector(offsets + s); }
  static int64_t longest() { return kHighest<int64_t>; }
};

/// Segments of one length.
struct EqualSegments {
  int64_t length;
  int64_t most;

  MSHADOW_XINLINE int64_t count() const { return most; }
  MSHADOW_XINLINE int64_t offset(int64_t s) const { return s * length; }
  MSHADOW_XINLINE static void Prefetch(int64_t /*s*/) {}
  int64_t longest() const { return length; }
};

/// Whether [begin, end) is a span of a list of `n` items.
MSHADOW_XINLINE bool IsSpan(int64_t begin, int64_t end, int64_t n) {
  return 0 <= begin && begin <= end && end <= n;
}

/// Whether segment `s` is a span of a list of `n` items. If not, it reports the offset at fault.
template <typename Segments>
MSHADOW_XINLINE bool CheckSegment(const Segments& segments, int64_t s, int64_t n,
                                  const FaultSink& faults) {
  const int64_t begin = segments.offset(s);
  if (IsSpan(begin, segments.offset(s + 1), n)) return true;
  faults.Report(Fault::kBadOffset, IsSpan(0, begin, n) ? s + 1 : s, n);
  return false;
}

/// The first s in [low, high) for which `reached(s)`, or `high`. Once true, it must stay true.
MSHADOW_ANY_CALLEE
template <typename Reached>
MSHADOW_XINLINE int64_t FirstReached(int64_t low, int64_t high, const Reached& reached) {
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (reached(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

}  // namespace mshadow::detail
