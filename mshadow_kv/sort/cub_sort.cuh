/// \file
/// Large flat sorts, where CUB's is the faster.
#pragma once

#include <cub/device/device_radix_sort.cuh>
#include <cub/version.cuh>

#include "sort_pairs.h"

namespace mshadow::detail {

/// CUB orders NaNs by their bits. So it is given real keys as this type, which it moves as it is,
/// and whose digits it takes from Rank().
template <typename Key, bool ascending>
struct RankedReal {
  using Bits = BitsOf<Key>;
  static constexpr Bits kMantissa = (Bits{1} << (std::numeric_limits<Key>::digits - 1)) - 1;
  static constexpr Bits kNan = kSignBit<Key> - 1, kMinusInfinity = ~kMantissa;

  Bits bits;

  /// CUB pads a tile with the last key, which must have the last value of every digit.
  MSHADOW_XINLINE static Bits Rank(Bits key) {
    return KeyOrder<Key>(ascending)(BitCast<Key>(key)) + (ascending ? 0 : kMantissa);
  }
};

/// The hook below is not in CUB's manual, so it is used with the releases whose source has it.
inline constexpr bool kCubTakesRanks = CUB_MAJOR_VERSION <= 3;

}  // namespace mshadow::detail

#if CUB_MAJOR_VERSION <= 3
/// \cond
CUB_NAMESPACE_BEGIN
template <typename Key, bool ascending>
struct NumericTraits<mshadow::detail::RankedReal<Key, ascending>>
    : NumericTraits<mshadow::detail::BitsOf<Key>> {
  using Real = mshadow::detail::RankedReal<Key, ascending>;
  static constexpr auto LOWEST_KEY = ascending ? Real::kMinusInfinity : Real::kNan;
  static constexpr auto MAX_KEY = ascending ? Real::kNan : Real::kMinusInfinity;
};

template <typename Key, bool ascending>
struct BaseDigitExtractor<mshadow::detail::RankedReal<Key, ascending>> {
  using UnsignedBits = mshadow::detail::BitsOf<Key>;

  MSHADOW_XINLINE static UnsignedBits ProcessFloatMinusZero(UnsignedBits key) {
    return mshadow::detail::RankedReal<Key, ascending>::Rank(key);
  }
};
CUB_NAMESPACE_END
/// \endcond
#endif

namespace mshadow::detail {

template <bool ascending, typename Key, typename Value>
void CubSort(Call<gpu>& call, const Pairs<Key, Value>& pairs, int64_t n) {
  using Sorted = std::conditional_t<kIsReal<Key>, RankedReal<Key, ascending>, Key>;
  const auto spare = Pairs<Key, Value>::InScratch(call, n);
  cub::DoubleBuffer<Sorted> keys(reinterpret_cast<Sorted*>(pairs.keys),
                                 reinterpret_cast<Sorted*>(spare.keys));
  cub::DoubleBuffer<Value> values(pairs.values, spare.values);
  size_t bytes = 0;
  const auto sort = [&](void* scratch) {
    const auto count = static_cast<uint32_t>(n);
    constexpr int kBits = 8 * sizeof(Key);
    if constexpr (ascending || kIsReal<Key>) {
      call.Check(cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, values, count, 0, kBits,
                                                 call.cuda_stream()));
    } else {
      call.Check(cub::DeviceRadixSort::SortPairsDescending(scratch, bytes, keys, values, count, 0,
                                                           kBits, call.cuda_stream()));
    }
  };
  sort(nullptr);
  sort(call.Scratch<char>(static_cast<int64_t>(bytes)));
  if (values.Current() == pairs.values) return;
  call.Check(cudaMemcpyAsync(pairs.keys, spare.keys, n * sizeof(Key), cudaMemcpyDefault,
                             call.cuda_stream()));
  call.Check(cudaMemcpyAsync(pairs.values, spare.values, n * sizeof(Value), cudaMemcpyDefault,
                             call.cuda_stream()));
}

/// Sorts in place by the fastest method for the size.
template <typename Key, typename Value>
void SortWhole(Call<gpu>& call, const Pairs<Key, Value>& pairs, int64_t n, bool ascending) {
  // Narrow keys take two passes, which gain too little for the time that CUB takes to compile.
  if constexpr (sizeof(Key) < 4 || (kIsReal<Key> && !kCubTakesRanks)) {
    Sort(call, InPlace(pairs, n, ascending));
  } else if (!SortOnChip(call, InPlace(pairs, n, ascending))) {
    ascending ? CubSort<true>(call, pairs, n) : CubSort<false>(call, pairs, n);
  }
}

}  // namespace mshadow::detail
