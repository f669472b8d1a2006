/// \file
/// A key's rank and a tag, such as its position, as one item that orders by both.
#pragma once

#include "../core/bits.h"

namespace mshadow::detail {

/// The tag breaks ties, and so makes any sort stable. It has 32 bits, or 16 beside shorter keys.
template <size_t key_bytes>
struct Tagged {
  using Item = std::conditional_t<key_bytes == 4, uint64_t, uint32_t>;
  static constexpr int kShift = 4 * sizeof(Item);

  MSHADOW_XINLINE static Item Make(uint32_t rank, uint32_t tag) {
    return Item{rank} << kShift | tag;
  }
  MSHADOW_XINLINE static uint32_t RankOf(Item item) { return item >> kShift; }
  MSHADOW_XINLINE static uint32_t TagOf(Item item) { return item & ((Item{1} << kShift) - 1); }
};

template <>
struct Tagged<8> {
  struct Item {
    uint64_t rank;
    uint32_t tag;

    MSHADOW_XINLINE bool operator<(const Item& other) const {
      return (rank < other.rank) | ((rank == other.rank) & (tag < other.tag));
    }
#ifdef __CUDACC__
    __device__ Item Shuffle(int mask) const {
      return {__shfl_xor_sync(~0U, rank, mask), __shfl_xor_sync(~0U, tag, mask)};
    }
#endif
  };

  MSHADOW_XINLINE static Item Make(uint64_t rank, uint32_t tag) { return {rank, tag}; }
  MSHADOW_XINLINE static uint64_t RankOf(const Item& item) { return item.rank; }
  MSHADOW_XINLINE static uint32_t TagOf(const Item& item) { return item.tag; }
};

}  // namespace mshadow::detail
