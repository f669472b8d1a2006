/// \file
/// The m-th lowest of a list, without sorting it.
#pragma once

#include "../exec/team.h"

namespace mshadow::detail {

/// Two words that compare as a pair.
using WideRank = __uint128_t;

MSHADOW_XINLINE WideRank Wide(uint64_t high, uint64_t low) { return WideRank{high} << 64 | low; }

/// The words of scratch that SelectLowest() needs.
inline constexpr int kSelectCounters = sizeof(WideRank) * kByteValues;

/// A bound that the `m` lowest of `n` ranks do not exceed and, ties with the m-th aside, the rest
/// do. `m` is within [1, n]. It settles one byte a pass, and skips those in which all agree. A
/// barrier must have passed since `counters` were last used.
template <typename Team, typename RankOf>
MSHADOW_XINLINE WideRank SelectLowest(Team& team, int64_t n, const RankOf& rank_of, int64_t m,
                                      uint32_t* counters) {
  WideRank bound = rank_of(0);
  team.ForEachUnsynced(kSelectCounters, [&](int64_t i) { counters[i] = 0; });
  const uint32_t varying = team.template Union<kScansInFlight / 2>(
      n, [&](int64_t i) { return NonzeroBytes(rank_of(i) ^ bound); });
  MSHADOW_ROLLED
  for (int byte = sizeof(WideRank) - 1; byte >= 0; --byte) {
    if ((varying >> byte & 1) == 0) continue;
    const int shift = 8 * byte;
    const WideRank prefix = bound >> shift & ~WideRank{kByteValues - 1};
    const Quantile bin = team.FindQuantile(n, m, counters + byte * kByteValues, [&](int64_t i) {
      return static_cast<uint32_t>(Min<WideRank>(rank_of(i) >> shift ^ prefix, kByteValues));
    });
    const WideRank lower_bits = (WideRank{1} << shift) - 1;
    bound = (prefix | bin.value) << shift | (bound & lower_bits);
    m -= bin.below;
    if (m == bin.count) return bound | lower_bits;
  }
  return bound;
}

}  // namespace mshadow::detail
