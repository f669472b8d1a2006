/// \file
/// The sum of *short* bags, those of a piece or less. It takes a few at once, so that their loads
/// overlap even where each has one key.
#pragma once

#include "layout.h"

namespace mshadow::detail {

/// A feature that follows one of odd width starts anywhere.
template <typename DType, int n>
MSHADOW_XINLINE void StoreAnywhere(DType* at, const Packet<DType, n>& packet) {
#ifdef __CUDA_ARCH__
  if (reinterpret_cast<uintptr_t>(at) % PacketAlignment(n, sizeof(DType)) != 0) {
    MSHADOW_UNROLL
    for (int i = 0; i < n; ++i) at[i] = packet[i];
    return;
  }
#endif
  StorePacket(at, packet);
}

/// Pools `n` columns from `x` on, of the short ones among `count` bags. `bags` has, for `kAtOnce`
/// of them, the `Length(k)`, which is 0 from `count` on, the `Row(k, i)` and `Weight(k, i)` of its
/// keys, and the `Divisor(k)` of its sum.
template <int n, typename Bags, typename Rows, typename DType>
MSHADOW_XINLINE void PoolColumns(const Bags& bags, uint32_t count, const Rows& source, uint32_t x,
                                 DType* to, int64_t stride) {
  uint32_t rounds = 0;
  MSHADOW_UNROLL
  for (int k = 0; k < Bags::kAtOnce; ++k)
    rounds = Max(rounds, bags.Length(k) <= kPieceTerms ? bags.Length(k) : 0);

  Packet<Accumulator<DType>, n> sums[Bags::kAtOnce] = {};
  Specialized(source, [&](const auto& rows) {
    const auto column = ColumnOf<n>(rows, x);
    MSHADOW_ROLLED
    for (uint32_t i = 0; i < rounds; ++i) {
      int32_t found[Bags::kAtOnce];
      decltype(column(0)) terms[Bags::kAtOnce];
      MSHADOW_UNROLL
      for (int k = 0; k < Bags::kAtOnce; ++k)
        found[k] = i < bags.Length(k) ? Max<int32_t>(bags.Row(k, i), kNoRow) : kNoRow;
      MSHADOW_UNROLL
      for (int k = 0; k < Bags::kAtOnce; ++k)
        terms[k] = PacketOrZeros(column, static_cast<uint32_t>(found[k]));
      MSHADOW_UNROLL
      for (int k = 0; k < Bags::kAtOnce; ++k) {
        const float weight = found[k] != kNoRow ? bags.Weight(k, i) : 0;
        sums[k] += CastPacket<Accumulator<DType>>(terms[k]) * weight;
      }
    }
  });
  MSHADOW_UNROLL
  for (uint32_t k = 0; k < Bags::kAtOnce; ++k) {
    if (k < count && bags.Length(k) <= kPieceTerms)
      StoreAnywhere(to + x + k * stride, Divided<DType>(sums[k], bags.Divisor(k)));
  }
}

/// PoolColumns() of one of a feature's slots, into the output's rows from `out` on.
template <int packet, typename Bags, typename Key, typename DType, typename Rows>
MSHADOW_XINLINE void PoolSlot(const Bags& bags, uint32_t count,
                              const FeatureView<Key, DType>& feature, const Rows& rows,
                              uint32_t slot, DType* out, int64_t stride) {
  const uint32_t own = feature.packet, x = slot * own;
  DType* to = out + feature.column;
  own == packet       ? PoolColumns<packet>(bags, count, rows, x, to, stride)
  : own == packet / 2 ? PoolColumns<packet / 2>(bags, count, rows, x, to, stride)
                      : PoolColumns<1>(bags, count, rows, x, to, stride);
}

}  // namespace mshadow::detail
